"""What is stored of each estimator. The entries' names are the format's, and never change."""

from typing import Any

import numpy as np
import xarray as xr
from sklearn.base import BaseEstimator

from nebc_bayes._reuse import Workspace, reusing
from nebc_bayes.estimators.ddd_classifier import DDDClassifier, adopt_fit
from nebc_bayes.estimators.graph_estimator import GraphClassifier, adopt_rows
from nebc_bayes.estimators.length_scale_learner import LengthScaleLearner
from nebc_bayes.estimators.multi_label import MultiLabelDDD, adopt_tags
from nebc_bayes.estimators.point_classifiers import (
    HarmonicClassifier,
    LabelIterationClassifier,
    ParametricNeBC,
)
from nebc_bayes.graph.ordering import Ordering
from nebc_bayes.graph.truncation import walk_of
from nebc_bayes.inference.exact import Exact
from nebc_bayes.inference.fit import Fit
from nebc_bayes.inference.problem import Problem
from nebc_bayes.inference.rows import Rows
from nebc_bayes.inference.trace import Memo, Trace
from nebc_bayes.samplers.schedule import Schedule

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
# The other entries of a `DDDClassifier`, by the field of its fit or of its posterior that each is.
_OF_FIT = "base base_name calibration design label_check given gamma anchors atoms_kept"
_OF_POSTERIOR = """sampler choice alpha proba_mcse stats known_problems parameters base_saw_labels
notes by_moments totals_by_moments held_out"""


def write(model: BaseEstimator) -> dict[str, Any]:
    entries = {f"param_{name}": value for name, value in model.get_params(deep=False).items()}
    entries |= {name: getattr(model, f"{name}_") for name in _ATTRIBUTES[type(model)]}
    entries["num_features"] = model.n_features_in_
    entries["feature_names"] = getattr(model, "feature_names_in_", None)
    if isinstance(model, GraphClassifier):
        entries["classes"], entries["labels"] = model.classes_, model.rows_.y
        entries |= {"proba": model.label_distributions_, **model.rows_._asdict()}
    if isinstance(model, DDDClassifier):
        entries |= _entries_of(model.record_)
    if isinstance(model, MultiLabelDDD):
        entries["estimators"] = list(map(write, model.estimators_))
    return entries


def _entries_of(fit: Fit) -> dict[str, Any]:
    trace, problem = fit.posterior, fit.posterior.problem
    return {
        **{name: getattr(fit, name) for name in _OF_FIT.split()},
        **{name: getattr(trace, name) for name in _OF_POSTERIOR.split()},
        "posterior_proba": trace.proba,
        "schedule": tuple(trace.schedule),
        "sigma": problem.base,
        "ordering": problem.ordering and tuple(problem.ordering),  # A sweep's draws depend on it.
        "walk": (problem.walk, problem.dropped_mass) if fit.atoms_kept is None else None,
        # New rows are predicted from these draws. Those of the labels are in ArviZ's group.
        "label_atoms": trace.label_atoms() if trace.by_moments else None,
        "exact_atoms": None if trace.by_moments else tuple(trace.exact()),
        "accuracy": trace.memo.accuracy,
    }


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
        rows = Rows(**{name: entries[name] for name in Rows._fields if name in entries})
        adopt_rows(model, rows, entries["proba"])
    if isinstance(model, DDDClassifier):
        adopt_fit(model, _fit(entries, model.rows_, tree))
    if isinstance(model, MultiLabelDDD):
        with reusing(Workspace()):  # They have one B.
            estimators = [read("DDDClassifier", each, None) for each in entries["estimators"]]
        adopt_tags(model, model.tags_, estimators)
    return model


def _fit(entries: dict[str, Any], rows: Rows, tree: xr.DataTree | None) -> Fit:
    labels, y = None, rows.y
    if tree is not None:  # A tag's labels are swept from its seed, when they are asked for.
        missing = tree["posterior"]["y_missing"].to_numpy()
        labels = np.broadcast_to(y.astype(missing.dtype), (*missing.shape[:2], len(y))).copy()
        labels[:, :, y < 0] = missing
    walk, dropped = entries["walk"] or walk_of(rows.graph, entries["gamma"], entries["atoms_kept"])
    exact = entries["exact_atoms"] and Exact(*entries["exact_atoms"])
    ordering = entries["ordering"] and Ordering(*entries["ordering"])
    trace = Trace(
        proba=entries["posterior_proba"],
        schedule=Schedule(*entries["schedule"]),
        problem=Problem(walk, dropped, entries["sigma"], rows.observed, ordering),
        memo=Memo(labels, exact, entries["label_atoms"], accuracy=entries["accuracy"]),
        **{name: entries[name] for name in _OF_POSTERIOR.split()},
    )
    return Fit(rows=rows, posterior=trace, **{name: entries[name] for name in _OF_FIT.split()})
