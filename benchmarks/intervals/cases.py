"""Fits that stop before the label model, on which any priors can be tried in a moment."""

import warnings
from typing import NamedTuple
from unittest import mock

import joblib
import numpy as np
import scipy.sparse as sp

import nebc_bayes as nb
from benchmarks import tuning
from benchmarks.data import draw_labels, keep_labels, load
from benchmarks.intervals.designs import DESIGNS, pick
from benchmarks.intervals.scores import interval_scores
from benchmarks.metrics import scores
from nebc_bayes.bases.draws import Calibration, calibrated
from nebc_bayes.bases.pooled import PooledBase
from nebc_bayes.bases.protocol import Panel
from nebc_bayes.bases.softmax import Normal
from nebc_bayes.bases.stack import Stack
from nebc_bayes.calibration import calibrate
from nebc_bayes.calibration.calibrate import Population, draw_calibration
from nebc_bayes.calibration.design import Design
from nebc_bayes.calibration.groups import HeldOutLabels
from nebc_bayes.observations.record import Observations

DRAWS = 200
AUDITED = 80


class Case(NamedTuple):
    name: str
    cell: str
    design: Design
    truth: np.ndarray
    observed: Observations
    columns: dict  # by which rows may have been picked
    base: PooledBase
    prior: Normal
    gain: float
    evidence: HeldOutLabels
    held_out: np.ndarray  # the experts' scores on the evidence's rows
    walk: sp.csr_array  # the unlabelled rows' probabilities are about walk @ σ + copied
    copied: np.ndarray


def choose_labels(model, X, truth, trial):
    """Return 3 rows of each class, and 45 more from three rounds of `rows_to_label`."""
    rows = draw_labels(truth, "3pc", trial)
    for _ in range(3):
        rows = np.append(rows, model.fit(X, keep_labels(truth, rows)).rows_to_label(15))
    return rows


def prepare(name, cell, trial):
    X, truth = load(name)
    if cell.endswith("pc") and np.bincount(truth).min() < 1.5 * int(cell[:-2]):
        return None
    design, audit = "chosen" if cell in ("chosen", "audit") else "auto", None
    model = nb.DDDClassifier(base=Stack(tuning.constants_without(name)), label_design=design)
    model.set_params(random_state=trial, num_samples=DRAWS // 4, sampler="rho_lambda")
    model.set_params(classes=np.unique(truth))
    with (
        warnings.catch_warnings(action="ignore"),
        mock.patch.object(calibrate, "draw_calibration", wraps=draw_calibration) as called,
    ):
        if design == "chosen":
            rows = choose_labels(model, X, truth, trial)
        else:
            rows = (
                pick(X, truth, cell, trial)[0]
                if cell in DESIGNS
                else draw_labels(truth, cell, trial)
            )
        if cell == "audit":
            extra = model.fit(X, keep_labels(truth, rows)).rows_to_audit(AUDITED)
            rows, audit = np.append(rows, extra), np.isin(np.arange(len(truth)), extra)
        if len(rows) + 20 > len(truth):
            return None
        fit = model.fit(X, keep_labels(truth, rows), audit=audit).record_
    panel, evidence, design, population = called.call_args.args[:4]
    hidden, draws = fit.rows.y < 0, fit.posterior.problem.base.at(np.arange(DRAWS))
    labels = fit.posterior.problem.walk[rows]
    # An atom keeps α / (α + n) of its base, where n is the number of labels on it.
    kept = 1 - labels.sum(axis=0).clip(0, 1) / (fit.alpha + 1)
    walk = sp.csr_array(fit.posterior.problem.walk[hidden] * kept)
    copied = (fit.posterior.proba[hidden] - walk @ draws.mean(axis=0).T).clip(0)
    held_out, columns = (
        panel.held_out(evidence.rows, evidence.rows),
        population.columns(np.arange(len(X))),
    )
    parts = fit.base.draws, panel.prior, panel.gain, evidence, held_out, walk, copied
    return Case(name, cell, design, truth, fit.observed, columns, *parts)


def cases(names, cell, trials, cache=None):
    remembered = joblib.Memory(cache, verbose=0).cache(prepare)
    found = (remembered(name, cell, trial) for name in names for trial in trials)
    return [case for case in found if case is not None]


def try_priors(case, priors):
    """Score the label model. Normal noise stands in for the draws of the labels."""
    base, rng = case.base, np.random.default_rng(case.evidence.rows.sum())
    panel = Panel(
        lambda rows: base.scores[:, :, rows].swapaxes(1, 2),
        lambda *_: case.held_out,
        case.prior,
        prior_is_fitted=True,
    )
    seed, hidden = int(rng.integers(2**31)), case.observed.y < 0
    population = Population(
        hidden, case.observed, lambda rows: {name: v[rows] for name, v in case.columns.items()}
    )
    calibration, design, _, acceptance = draw_calibration(
        panel, case.evidence, case.design, population, priors, DRAWS, seed
    )
    draws = calibrated(base, Calibration(*(case.gain * part for part in calibration[:2]))).at(
        np.arange(DRAWS)
    )
    probs, truth = case.walk @ draws.mean(axis=0).T + case.copied, case.truth[hidden]
    probs /= probs.sum(axis=1, keepdims=True)

    def bounds(means, chances):
        spread = np.sqrt((chances * (1 - chances)).sum(axis=0).clip(0)) / len(probs)
        noisy = means + spread * rng.standard_normal((10, *means.shape))
        return np.quantile(noisy.clip(0, 1), [0.05, 0.95], axis=(0, 1))

    row, best = scores(probs, truth), np.eye(probs.shape[1], dtype="f4")[probs.argmax(axis=1)]
    row |= design.by_name | {"acceptance": acceptance}
    shares = draws @ case.walk.mean(axis=0).astype("f4") + case.copied.mean(axis=0)
    true_shares = np.bincount(truth, minlength=probs.shape[1]) / len(probs)
    row |= interval_scores("count", *bounds(shares, probs), true_shares)
    hits = draws.reshape(DRAWS, -1) @ (case.walk.T @ best).T.ravel() + np.sum(case.copied * best)
    accuracy = bounds(hits / len(probs), probs.max(axis=1))
    return row | interval_scores("hit", *accuracy, row["accuracy"] / 100)
