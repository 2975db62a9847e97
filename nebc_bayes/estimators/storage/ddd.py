"""What is stored of a `DDDClassifier`'s posterior, beyond the groups that ArviZ reads."""

import numpy as np
import xarray as xr

from nebc_bayes.bases.held_out import LabelCheck
from nebc_bayes.estimators.ddd import DDDClassifier
from nebc_bayes.estimators.storage import base
from nebc_bayes.estimators.storage.record import Record
from nebc_bayes.graph.spectrum import Spectrum
from nebc_bayes.posterior.exact import Exact
from nebc_bayes.posterior.problem import Problem
from nebc_bayes.posterior.result import Posterior


def write(model: DDDClassifier, record: Record) -> None:
    posterior, check = model.posterior_, model._label_check
    base.write(model, record)
    record["walk"], record["dropped_mass"] = posterior._problem.walk, posterior.dropped_mass
    record["sampler"], record["seed"] = posterior.sampler, posterior._seed
    record["posterior_alpha"] = posterior.alpha
    record["posterior_proba"], record["posterior_mcse"] = posterior.proba, posterior.proba_mcse
    record["parameter_names"] = list(posterior.parameters)
    record["problems"] = posterior._known_problems
    record["base_saw_labels"] = posterior._base_saw_labels
    exact = posterior._exact_atoms()
    record["atoms"], record["atom_mean"] = exact.z, exact.atom_mean
    record["checked_rows"], record["checked_proba"] = check.rows, check.own_probability
    record["graph_gain"] = check.graph_gain
    record["eigenvector_residual"] = None if model._spectrum is None else model._spectrum.residual


def read(model: DDDClassifier, record: Record, tree: xr.DataTree) -> None:
    draws, y = tree["posterior"], model._codes
    missing = draws["y_missing"].to_numpy()
    labels = np.broadcast_to(y.astype(missing.dtype), (*missing.shape[:2], len(y))).copy()
    labels[:, :, y < 0] = missing
    stats = tree["sample_stats"].data_vars if "sample_stats" in tree else {}
    base_draws, model._extension = base.read(record, model.classes_)
    model.posterior_ = Posterior(
        sampler=record["sampler"],
        alpha=record["posterior_alpha"],
        proba=record["posterior_proba"],
        proba_mcse=record["posterior_mcse"],
        labels=labels,
        parameters={name: draws[name].to_numpy() for name in record["parameter_names"]},
        _problem=Problem(record["walk"], record["dropped_mass"], base_draws, y, model.classes_),
        _seed=record["seed"],
        _stats={"log_joint" if n == "lp" else str(n): v.to_numpy() for n, v in stats.items()},
        _known_problems=record["problems"],
        _exact=Exact(record["atoms"], record["atom_mean"]),
        _base_saw_labels=record["base_saw_labels"],
    )
    check = LabelCheck(record["checked_rows"], record["checked_proba"], record["graph_gain"])
    model._label_check, model.graph_helped_ = check, check.graph_helped
    # The eigenvectors only speed up a second fit, which computes them again when it finds none.
    residual = record["eigenvector_residual"]
    model._spectrum = (
        None if residual is None else Spectrum(np.zeros(0), np.zeros((0, 0)), residual)
    )
