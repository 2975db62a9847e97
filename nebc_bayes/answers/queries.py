"""Which rows should be labelled next?

A prediction changes only if the margin between its two likeliest classes changes sign. So each pick
is the row whose label most reduces the variance of the margins that may, under a linear update.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int
from scipy.linalg.blas import sger

from nebc_bayes._numerics import one_blas_thread
from nebc_bayes.inference.sample import Sample, spread_evenly

_NUM_DRAWS = 256
_MIN_BASE_DRAWS = 16  # fewer say too little about how rows vary together
_MAX_CANDIDATES = 3_000
_MAX_ENTRIES = 60_000  # candidates × classes
# A label moves the base more than its Bernoulli variance would let it: the base is a regression.
_NOISE_SCALE = 0.2


class Margins(NamedTuple):
    """The lead of each row's likeliest class over the next, in probability."""

    mean: Float[np.ndarray, " R"]
    spread: Float[np.ndarray, "S R"]  # deviations, scaled so that spread.T @ spread is a covariance
    noise: Float[np.ndarray, " R"]  # the variance of a label's own margin, given the probabilities

    @property
    def sd(self) -> Float[np.ndarray, " R"]:
        return np.linalg.norm(self.spread, axis=0) + 1e-6


def rows_to_label(
    sample: Sample,
    count: int,
    rows: Int[np.ndarray, " R"] | None = None,
    fixed: Mapping[int, int] = {},
) -> Int[np.ndarray, " count"]:
    """Choose among `rows`, by default the unlabelled. `fixed` maps places in the batch to rows."""
    rows = sample.unlabelled if rows is None else rows
    if not len(rows):
        return rows
    searched, places = shortlist(sample, rows, count, fixed)
    with one_blas_thread():  # so that near ties fall alike on any number of cores
        return searched[choose_queries(margins(sample, searched), min(count, len(rows)), places)]


def num_searched(sample: Sample) -> int:
    return min(_MAX_CANDIDATES, _MAX_ENTRIES // sample.proba.shape[1])


def choose_queries(
    margins: Margins, count: int, fixed: Mapping[int, int] = {}
) -> Int[np.ndarray, " count"]:
    # The density of a margin at 0: the rate at which its variance turns into errors.
    weights = np.exp(-0.5 * np.minimum(margins.mean / margins.sd, 8) ** 2) / margins.sd
    return reduce_variance(margins.spread, margins.noise, weights, count, fixed, -margins.mean)


def reduce_variance(
    spread: Float[np.ndarray, "S R"],
    noise: Float[np.ndarray, " R"],
    weights: Float[np.ndarray, " R"],
    count: int,
    fixed: Mapping[int, int] = {},
    tie_break: Float[np.ndarray, " R"] | float = 0.0,
) -> Int[np.ndarray, " count"]:
    """Pick the noisy observations that most reduce the weighted sum of all R variances.

    The covariance is spread.T @ spread. What a pick would explain is removed before the next.
    """
    spread = np.array(spread, np.float32, order="F")
    gram = (spread * weights.astype(np.float32)) @ spread.T
    image = np.asfortranarray(gram @ spread)
    bonus = np.full(len(noise), 1e-12) * tie_break
    bonus[list(fixed.values())] = -np.inf
    chosen = []
    for place in range(count):
        variance = np.einsum("sr,sr->r", spread, spread)
        gain = np.einsum("sr,sr->r", spread, image) / (variance + noise)
        pick = fixed.get(place, int((gain + bonus).argmax()))
        chosen.append(pick)
        bonus[pick] = -np.inf
        # The square-root Kalman update, spread ← (I - c u uᵀ) spread, carried to gram @ spread.
        u = spread[:, pick] / np.sqrt(variance[pick] + 1e-30)
        c = float(1 - np.sqrt(noise[pick] / (noise[pick] + variance[pick])))
        along, pushed = u @ spread, gram @ u
        image = sger(c * c - 2 * c, pushed, along, a=image, overwrite_a=True)
        image = sger(-c, u, u @ image, a=image, overwrite_a=True)
        spread = sger(-c, u, along, a=spread, overwrite_a=True)
        gram -= c * np.outer(pushed, u)
        gram -= c * np.outer(u, u @ gram)
    return np.array(chosen, dtype=int)


def margins(sample: Sample, rows: Int[np.ndarray, " R"]) -> Margins:
    probs, base = sample.proba[rows], sample.problem.base
    pair = np.argsort(-probs, axis=1, kind="stable")[:, :2].T
    first, second = np.take_along_axis(probs.T, pair, axis=0)
    total = np.maximum(first + second - (first - second) ** 2, 0)  # a label's variance
    if base.num_draws < _MIN_BASE_DRAWS:
        spread = _spread_of_atoms(sample, rows) * np.sqrt(total)
    else:  # nearly all that one label says about distant rows passes through the base
        draws = base.at(spread_evenly(base.num_draws, _NUM_DRAWS), rows)
        leads = draws[:, pair[0], np.arange(len(rows))] - draws[:, pair[1], np.arange(len(rows))]
        spread = (leads - leads.mean(axis=0)) / np.sqrt(len(leads))
    noise = np.maximum(total - (spread**2).sum(axis=0), 0) + 0.01
    return Margins(first - second, spread, _NOISE_SCALE * noise)


def _spread_of_atoms(sample: Sample, rows: Int[np.ndarray, " R"]) -> Float[np.ndarray, "S R"]:
    """Under a fixed base, rows vary together only through the atoms that they share.

    An atom that expects n labels has 1 / (α + n + 1) of a label's variance.
    """
    problem, rng = sample.problem, np.random.default_rng(sample.seed)
    walk = problem.walk[rows]
    atoms = np.unique(walk.indices)
    occupancy = (problem.walk.T @ (problem.y >= 0))[atoms]
    walk = walk[:, atoms] @ sp.diags_array((np.median(sample.alpha) + occupancy + 1) ** -0.5)
    parts = [walk @ rng.standard_normal((len(atoms), 32)) for _ in range(_NUM_DRAWS // 32)]
    return np.hstack(parts).T / np.sqrt(_NUM_DRAWS)


def shortlist(
    sample: Sample, rows: Int[np.ndarray, " R"], count: int, fixed: Mapping[int, int]
) -> tuple[Int[np.ndarray, " searched"], dict[int, int]]:
    """Draw rows at random, the unsure ones more often. Add the fixed ones, and say where."""
    if len(rows) > (limit := max(num_searched(sample), 2 * count)):
        odds = 1.02 - sample.proba.max(axis=1)[rows]
        arrivals = np.random.default_rng(sample.seed).exponential(size=len(rows)) / odds
        rows = rows[np.argpartition(arrivals, limit)[:limit]]
    rows = np.union1d(rows, np.array(list(fixed.values()), int))
    return rows, {place: int(np.searchsorted(rows, row)) for place, row in fixed.items()}
