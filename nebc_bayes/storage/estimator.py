"""What is stored of each estimator. The entries' names are the format's, and never change."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
import xarray as xr
from sklearn.base import BaseEstimator

from nebc_bayes._reuse import reusing
from nebc_bayes.estimators.ddd_classifier import DDDClassifier
from nebc_bayes.estimators.graph_classifier import GraphClassifier
from nebc_bayes.estimators.length_scale_learner import LengthScaleLearner
from nebc_bayes.estimators.multi_label import MultiLabelDDD
from nebc_bayes.estimators.point_classifiers import (
    HarmonicClassifier,
    LabelIterationClassifier,
    ParametricNeBC,
)
from nebc_bayes.estimators.workspace import Workspace
from nebc_bayes.graph.sparse_walk import walk_of
from nebc_bayes.inference.sample import Memo
from nebc_bayes.storage.entries import Entries

_SOLVER = ("converged", "n_iter")
# An entry is its attribute, less the final underscore.
_ATTRIBUTES: dict[type, tuple[str, ...]] = {
    DDDClassifier: (),
    MultiLabelDDD: ("tags",),
    HarmonicClassifier: (*_SOLVER, "class_prior"),
    LabelIterationClassifier: (*_SOLVER, "walked"),
    ParametricNeBC: (*_SOLVER, "walked", "theta", "objective"),
    LengthScaleLearner: (*_SOLVER, "length_scales", "entropy", "initial_entropy"),
}
ESTIMATORS = {kind.__name__: kind for kind in _ATTRIBUTES}


def write(model: BaseEstimator, entries: Entries | dict[str, Any]) -> Entries | dict[str, Any]:
    for name, value in model.get_params(deep=False).items():
        entries[f"param_{name}"] = value
    for name in _ATTRIBUTES[type(model)]:
        entries[name] = getattr(model, f"{name}_")
    entries["num_features"] = model.n_features_in_
    entries["feature_names"] = getattr(model, "feature_names_in_", None)
    if isinstance(model, GraphClassifier):
        entries["classes"], entries["labels"] = model.classes_, model.rows_.y
        entries["proba"], entries["rows"] = model.label_distributions_, model.rows_
    if isinstance(model, DDDClassifier):
        posterior = model.record_.posterior
        # New rows are predicted from these draws. Those of the labels are in ArviZ's group.
        if posterior.by_moments:
            memo = Memo(label_atoms=posterior.label_atoms())
        else:
            memo = Memo(exact=posterior.exact())
        problem = posterior.problem._replace(ordering=None)
        if model.record_.atoms_kept is not None:
            problem = problem._replace(walk=sp.csr_array((1, 1)), dropped_mass=np.zeros(0))
        entries["fit"] = replace(
            model.record_, posterior=replace(posterior, memo=memo, problem=problem)
        )
    if isinstance(model, MultiLabelDDD):
        entries["estimators"] = [write(each, {}) for each in model.estimators_]
    return entries


def read(kind: str, entries: dict[str, Any], tree: xr.DataTree | None) -> BaseEstimator:
    model = ESTIMATORS[kind]()
    # A parameter that came after the file keeps its default.
    model.set_params(
        **{n: entries[f"param_{n}"] for n in model.get_params() if f"param_{n}" in entries}
    )
    for name in _ATTRIBUTES[type(model)]:
        setattr(model, f"{name}_", entries[name])
    model.n_features_in_ = entries["num_features"]
    if entries["feature_names"] is not None:
        model.feature_names_in_ = entries["feature_names"]
    if isinstance(model, GraphClassifier):
        model.keep_answers(entries["rows"], entries["proba"])
    if isinstance(model, DDDClassifier):
        fit, y = entries["fit"], model.rows_.y
        if tree is not None:  # A tag's labels are swept from its seed, when they are asked for.
            missing = tree["posterior"]["y_missing"].to_numpy()
            labels = np.broadcast_to(y.astype(missing.dtype), (*missing.shape[:2], len(y))).copy()
            labels[:, :, y < 0] = missing
            fit.posterior.memo.labels = labels
        problem = fit.posterior.problem
        if fit.atoms_kept is not None:
            walk, dropped = walk_of(model.rows_.graph, fit.gamma, fit.atoms_kept)
            problem = problem._replace(walk=walk, dropped_mass=dropped)
        posterior = replace(fit.posterior, problem=problem)
        model.keep_record(replace(fit, rows=model.rows_, posterior=posterior))
    if isinstance(model, MultiLabelDDD):
        with reusing(Workspace()):  # They have one B.
            estimators = [read("DDDClassifier", each, None) for each in entries["estimators"]]
        model.keep_records(model.tags_, estimators)
    return model
