"""What each table is asked, and the fits that answer."""

import warnings
import zlib
from typing import NamedTuple

import numpy as np
from scipy.stats import zscore

import nebc_bayes as nb
from benchmarks import tuning
from benchmarks.data import draw_labels, keep_labels, load
from nebc_bayes.bases.stack import Stack

FEWEST_ROWS = 400
AUDITED = 80
BATCH = 500


class Study(NamedTuple):
    """Does one class differ between two groups, and what are its slopes?"""

    target: int  # the second largest class
    group: np.ndarray
    covariate: np.ndarray
    apart: np.ndarray  # the mask of the columns that do not give the group away


def study_of(name):
    """Take the two columns across whose medians the class differs most, or None without two."""
    X, truth = load(name)
    target = np.argsort(-np.bincount(truth), kind="stable")[1]
    member, sides = truth == target, np.median(X, axis=0) < X

    def gap(side):
        smallest = np.bincount(2 * side + member, minlength=4).min() / len(side)
        usable = 0.1 <= side.mean() <= 0.9 and smallest >= 0.03
        return abs(member[side].mean() - member[~side].mean()) if usable else -1

    gaps = np.array([gap(side) for side in sides.T])
    first = gaps.argmax()
    with np.errstate(invalid="ignore", divide="ignore"):  # A constant column is like no other.
        apart = ~(np.abs(np.corrcoef(X.T)[first]) > 0.9)
    second = np.where(apart, gaps, -1).argmax()
    if len(X) < FEWEST_ROWS or gaps[second] < 0 or not apart[second]:
        return None
    return Study(target, sides[:, first], zscore(X[:, second]), apart)


def seed_of(*parts):
    return zlib.crc32(repr(parts).encode()) >> 1


def fitted(name, X, truth, cell, seed):
    """Fit with the defaults, less what this table gave to the experts' priors.

    The cell "audit" has five labels of each class, and 80 more drawn at random.
    """
    rows, audit = draw_labels(truth, "5pc" if cell == "audit" else cell, seed), None
    if cell == "audit":
        others = np.setdiff1d(np.arange(len(truth)), rows)
        extra = np.random.default_rng([seed, 1]).choice(others, AUDITED, replace=False)
        rows, audit = np.append(rows, extra), np.isin(np.arange(len(truth)), extra)
    model = nb.DDDClassifier(
        base=Stack(tuning.constants_without(name)), anchors=None, random_state=seed
    )
    with warnings.catch_warnings(action="ignore"):
        model.fit(X, keep_labels(truth, rows), audit=audit)
    return model


def fit_study(name, cell, trial, with_group):
    X, truth = load(name)
    if cell.endswith("pc") and np.bincount(truth).min() < 1.5 * int(cell[:-2]):
        return None
    X = X if with_group else X[:, study_of(name).apart]
    return fitted(name, X, truth, cell, seed_of(name, cell, trial, with_group))


def halves(name, cell, trial):
    rng = np.random.default_rng(seed_of(name, cell, trial))
    return np.array_split(rng.permutation(len(load(name)[1])), 2)


def fit_half(name, cell, trial):
    (X, truth), rows = load(name), halves(name, cell, trial)[0]
    return fitted(name, X[rows], truth[rows], cell, seed_of(name, cell, trial))


def shifted_batch(truth, rows, rng):
    """Draw some of these rows, with replacement, in shares from Dirichlet(2, …, 2)."""
    counts = rng.multinomial(BATCH, rng.dirichlet(np.full(truth.max() + 1, 2.0)))
    return np.concatenate([rng.choice(rows[truth[rows] == k], n) for k, n in enumerate(counts)])
