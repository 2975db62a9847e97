"""Fits without offsets, on which any constants can be tried in milliseconds."""

import warnings
from typing import NamedTuple

import joblib
import numpy as np

import nebc_bayes as nb
from benchmarks.data import draw_labels, keep_labels, load
from benchmarks.intervals.scores import binomial_width, interval_scores
from benchmarks.metrics import scores
from nebc_bayes.answers.accuracy import hit_rates
from nebc_bayes.bases.draws import OffsetBase, TabulatedBase
from nebc_bayes.calibration.held_out_labels import held_out_labels
from nebc_bayes.calibration.offsets import design_offsets
from nebc_bayes.calibration.sources import sources

DRAWS = 200


class Case(NamedTuple):
    name: str
    law: str
    truth: np.ndarray
    y: np.ndarray
    walk: object
    check: object
    sources: object


def choose_labels(model, X, truth, trial):
    """Return 3 rows of each class, and 45 more from three rounds of `rows_to_label`."""
    rows = draw_labels(truth, "3pc", trial)
    for _ in range(3):
        rows = np.append(rows, model.fit(X, keep_labels(truth, rows)).rows_to_label(15))
    return rows


def skewed(truth, trial):
    """Return the rows that are left when each class is thinned by a log-normal factor."""
    rng = np.random.default_rng(trial)
    factors = rng.lognormal(0, 1, truth.max() + 1)
    members = (rng.permutation(np.flatnonzero(truth == k)) for k in range(len(factors)))
    parts = zip(members, factors / factors.max(), strict=True)
    return np.sort(np.concatenate([rows[: max(int(f * len(rows)), 15)] for rows, f in parts]))


def prepare(name, cell, trial):
    X, truth = load(name)
    if cell == "skewed":
        if np.bincount(truth).max() > 1.5 * np.bincount(truth).min():
            return None
        kept, cell = skewed(truth, trial), "5pc"
        X, truth = X[kept], truth[kept]
    if cell.endswith("pc") and np.bincount(truth).min() < 1.5 * int(cell[:-2]):
        return None
    if cell.endswith("r") and int(cell[:-1]) < 2 * len(set(truth)):
        return None
    law = "chosen" if cell == "chosen" else "per_class" if cell.endswith("pc") else "random"
    with warnings.catch_warnings(action="ignore"):
        model = nb.DDDClassifier(label_design=law, num_samples=DRAWS // 4, random_state=trial)
        rows = (
            choose_labels(model, X, truth, trial)
            if law == "chosen"
            else draw_labels(truth, cell, trial)
        )
        y = keep_labels(truth, rows)
        fit = model.fit(X, y).record_
    base = TabulatedBase(fit.base.draws.at(np.arange(DRAWS)).astype(np.float32).swapaxes(1, 2))
    walk = fit.posterior.problem.walk
    return Case(name, law, truth, y, walk, fit.label_check, sources(base, walk, y, fit.alpha))


def cases(names, cell, trials, cache=None):
    remembered = joblib.Memory(cache, verbose=0).cache(prepare)
    found = (remembered(name, cell, trial) for name in names for trial in range(trials))
    return [case for case in found if case is not None]


def try_constants(case, constants):
    """Score the offsets. Normal noise stands in for the draws of the labels."""
    _, law, truth, y, walk, check, pull = case
    seed = int(np.flatnonzero(y >= 0).sum())  # one seed for all cases would not average out
    offsets = design_offsets(law, pull, y, check, y < -1, DRAWS, seed, constants)
    draws, hidden = OffsetBase(pull.base, offsets).at(np.arange(DRAWS)), y < 0
    probs, rng = (walk @ draws.mean(axis=0).T)[hidden], np.random.default_rng(seed)
    size = probs.shape[1]

    def with_noise(means, chances):
        spread = np.sqrt((chances * (1 - chances)).sum(axis=0).clip(0)) / len(probs)
        return means + spread * rng.standard_normal(means.shape)

    shares = with_noise(draws @ pull.weights + pull.copied, probs).clip(0, 1)
    true_shares = np.bincount(truth[hidden], minlength=size) / len(probs)
    row = scores(probs, truth[hidden])
    row |= interval_scores("count", *np.quantile(shares, [0.05, 0.95], axis=0), true_shares)
    row["binomial"] = binomial_width(y[~hidden], size, len(y))

    predicted = walk[hidden].T @ np.eye(size, dtype=np.float32)[probs.argmax(axis=1)] / len(probs)
    own = with_noise(np.einsum("skr,rk->s", draws, predicted.astype(np.float32)), probs.max(axis=1))
    held = np.zeros((0, size)) if check.probs is None else check.probs
    labels = held_out_labels(y[check.rows], held, offsets, law, constants)
    rates = hit_rates(labels, shares, own.mean(), rng)
    both = np.append(own, rng.binomial(len(probs), rates) / len(probs)).clip(0, 1)
    return row | interval_scores("hit", *np.quantile(both, [0.05, 0.95]), row["accuracy"] / 100)
