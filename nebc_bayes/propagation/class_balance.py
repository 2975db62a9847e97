"""Three ways to make the harmonic function keep class proportions q among n unlabelled rows."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float
from scipy.optimize import brentq, minimize

from nebc_bayes.graph.solver import Solution, Solver
from nebc_bayes.propagation.inputs import complete_rows

_BRACKET_STEP = np.log(30)
_LOG_TINY = np.log(np.finfo(float).tiny)


class Interior(NamedTuple):
    """The rows whose values are to be found."""

    weights: sp.csr_array  # W_uu
    pull: Float[np.ndarray, "n K"]  # W_ul f_l

    @property
    def leak(self) -> Float[np.ndarray, " n"]:
        return self.pull.sum(axis=1)


def normalize_class_mass(interior: Interior, q: Float[np.ndarray, " K"], solve: Solver) -> Solution:
    """Scale column k of f by q_k / Σ_i f_ik, and then each row to sum to 1.

    The second scaling moves the columns' sums again, so this leans towards q without meeting it.
    """
    values, converged, n_iter = solve(interior.weights, interior.leak, interior.pull)
    f = complete_rows(values, q)
    scores = q * (f / np.maximum(f.sum(axis=0), np.finfo(float).tiny))
    return Solution(scores / scores.sum(axis=1, keepdims=True), converged, n_iter)


def constrain_sum(interior: Interior, q: Float[np.ndarray, " K"], solve: Solver) -> Solution:
    """Minimise the energy f'Lf subject to Σ_i f_ik = n q_k.

    With multipliers μ the minimum is the harmonic function plus (L_uu^-1 1) μ'. That can leave
    [0, 1]. If it does, each row is projected onto the simplex and μ is chosen so that the projected
    rows meet the sums, which approximates the least energy among probabilities.
    """
    degree = interior.weights.sum(axis=1) + interior.leak
    ones = np.full(len(degree), degree.min())  # at the scale of W, so that nothing overflows
    values, converged, n_iter = solve(
        interior.weights, interior.leak, np.column_stack([interior.pull, ones])
    )
    harmonic = complete_rows(values[:, :-1], q)
    response = np.maximum(values[:, -1:], 1e-100 * max(values[:, -1].max(), 1))
    response /= response.mean()

    def negative_dual(multipliers: np.ndarray) -> tuple[float, np.ndarray]:
        f = _project_on_simplex(harmonic + response * multipliers)
        surplus = f.mean(axis=0) - q
        cost = ((f - harmonic) ** 2 / response).sum(axis=1).mean() / 2
        return multipliers @ surplus - cost, surplus

    options = {"gtol": solve.tol / 10, "ftol": 0, "maxls": 100}
    start = q - harmonic.mean(axis=0)  # already the answer if nothing has to be projected
    best = minimize(negative_dual, start, jac=True, method="L-BFGS-B", options=options).x
    f = _project_on_simplex(harmonic + response * best)
    return Solution(f, converged and _meets(f, q, solve.tol), n_iter)


def add_virtual_nodes(interior: Interior, q: Float[np.ndarray, " K"], solve: Solver) -> Solution:
    """Tie every row with weight v_k to a node clamped to class k, so that Σ_i f_ik = n q_k.

    The total s = Σ v_k alone decides how many walks still end on real labels. Any s that leaves no
    class above its share will do, as v can then hand out the other walks to fill the gaps. The
    least such s changes the graph least, and gives the most overfull class a weight of 0.
    """
    solutions: list[Solution] = []

    @cache
    def on_real_labels(log_total: float) -> np.ndarray:
        solutions.append(solve(interior.weights, interior.leak + np.exp(log_total), interior.pull))
        return solutions[-1].values

    def excess(log_total: float) -> float:
        return float((on_real_labels(log_total).mean(axis=0) / q).max() - 1)

    log_total = -np.inf
    if excess(log_total) > solve.tol:
        # No row can have more than pull / s of a class, so this total is large enough.
        log_total = np.log((interior.pull / q).max())
        while excess(log_total) < 0 and log_total > _LOG_TINY:
            log_total -= _BRACKET_STEP
        if excess(log_total) > 0:
            log_total = brentq(excess, log_total, log_total + _BRACKET_STEP, xtol=solve.tol / 4)
    real = on_real_labels(log_total)
    gaps = np.maximum(q - real.mean(axis=0), 0)
    f = complete_rows(real, gaps / gaps.sum() if gaps.any() else q)
    converged = all(solution.converged for solution in solutions) and _meets(f, q, solve.tol)
    return Solution(f, converged, sum(solution.n_iter for solution in solutions))


BALANCES: dict[str, Callable[[Interior, np.ndarray, Solver], Solution]] = {
    "mass": normalize_class_mass,
    "constraint": constrain_sum,
    "virtual_nodes": add_virtual_nodes,
}


def _meets(f: np.ndarray, q: np.ndarray, tol: float) -> bool:
    return bool(np.abs(f.mean(axis=0) - q).max() <= tol)


def _project_on_simplex(rows: np.ndarray) -> np.ndarray:
    """Return the nearest distribution to each row."""
    rows = rows - rows.max(axis=1, keepdims=True)
    largest_first = -np.sort(-rows, axis=1)
    shifts = (largest_first.cumsum(axis=1) - 1) / np.arange(1, rows.shape[1] + 1)
    return np.maximum(rows - shifts.max(axis=1, keepdims=True), 0)
