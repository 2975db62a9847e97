"""The one rule by which rows are chosen for labelling: a greedy V-optimal design.

Each candidate row has unknown values, which are jointly Gaussian over the rows, and its label
measures them with noise. Each pick is the row whose label most reduces the weighted sum of all
rows' variances. What it would explain is removed before the next, so a batch is not redundant.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.linalg.blas import dger

from nebc_bayes._numerics import one_blas_thread
from nebc_bayes._progress import progress_bar


class Unknown(NamedTuple):
    """One unknown value at each of R candidate rows."""

    spread: Float[np.ndarray, "S R"]  # the values' covariance is spread.T @ spread
    noise: Float[np.ndarray, " R"]  # the variance with which a label measures its row's value
    weights: Float[np.ndarray, " R"]  # how much each row's variance matters
    importance: float = 1.0  # beside the other unknowns


@one_blas_thread()  # so that near ties fall alike on any number of cores
def best_rows(
    unknowns: Sequence[Unknown], count: int, bonus: Float[np.ndarray, " R"] | float = 0.0
) -> Int[np.ndarray, " count"]:
    """Return the positions of up to `count` candidates, best first.

    A row's score is its `bonus`, plus a weighted mean of its gains on the unknowns. Each gain is
    relative to the largest that the first pick could have, so that mean is at most 1.
    """
    states, size = [_Remaining(unknown) for unknown in unknowns], len(unknowns[0].noise)
    importance = np.array([unknown.importance for unknown in unknowns])
    scales = importance / importance.sum() / [state.gains().max() + 1e-9 for state in states]
    chosen: list[int] = []
    for _ in progress_bar("Choosing rows", None, " rows", range(min(count, size))):
        scores = bonus + scales @ [state.gains() for state in states]
        scores[chosen] = -np.inf
        chosen.append(int(scores.argmax()))
        for state in states:
            state.observe(chosen[-1])
    return np.array(chosen, dtype=int)


class _Remaining:
    """The covariance C that the picks so far leave, in S × R numbers."""

    def __init__(self, unknown: Unknown) -> None:
        self.spread = spread = np.array(unknown.spread, float, order="F")
        self.noise, self.weights = unknown.noise, unknown.weights
        self.variance = (spread**2).sum(axis=0)
        # For each row r, this is Σ_s w_s C_sr².
        self.squares = (spread * ((spread * self.weights) @ spread.T @ spread)).sum(axis=0)

    def gains(self) -> Float[np.ndarray, " R"]:
        return self.squares / (self.variance + self.noise)

    def observe(self, row: int) -> None:
        """Condition on a label: C ← C - c cᵀ, by Potter's square-root form of Kalman's update."""
        total = self.variance[row] + self.noise[row]
        direction = self.spread[:, row] / np.sqrt(total)
        c = direction @ self.spread
        pushed = self.spread @ (self.weights * c) @ self.spread
        self.squares += c * (c * (self.weights @ c**2) - 2 * pushed)
        self.variance -= c**2
        shrink = -1 / (1 + np.sqrt(self.noise[row] / total))
        self.spread = dger(shrink, direction, c, a=self.spread, overwrite_a=True)
