"""B = (I - ΓT)⁻¹ (I - Γ) with a γ for each row, which may be 1.

A walk then runs until it meets a row where it can stop. Each column of B is the answer to a
Dirichlet problem, as the harmonic function is.
"""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from nebc_bayes._checks import check_gamma
from nebc_bayes._messages import warn
from nebc_bayes._numerics import blocks
from nebc_bayes.graph.affinity import reaches, without_diagonal
from nebc_bayes.graph.solver import Solver

_SOLVER = Solver("solve", max_iter=10_000, tol=1e-7)
_NUMBERS_AT_ONCE = 2**24


def read_gamma(gamma: ArrayLike, affinity: sp.csr_array) -> float | Float[np.ndarray, " N"]:
    """Check one γ in [0, 1), or one for each row in [0, 1] under which every walk ends."""
    if np.ndim(gamma) == 0:
        return check_gamma(gamma)  # type: ignore[arg-type]
    values, size = np.asarray(gamma, dtype=float), affinity.shape[0]
    if values.shape != (size,) or not ((values >= 0) & (values <= 1)).all():
        raise ValueError(f"gamma must be one number in [0, 1), or {size} numbers in [0, 1].")
    if (endless := np.flatnonzero(~reaches(affinity, values < 1))).size:
        raise ValueError(
            f"A walk from row {endless[0]} never ends, as gamma is 1 wherever it can go. Give each "
            f"component of the graph a row with gamma below 1."
        )
    return values


def walk_columns(affinity: sp.csr_array, gamma: Float[np.ndarray, " N"]) -> Iterator[sp.csr_array]:
    """Yield (N, N) matrices that add up to B, each with a few of its columns."""
    weights = without_diagonal(affinity)
    degree = weights.sum(axis=1)
    moves = (gamma > 0) & (degree > 0)
    stays = sp.csr_array(sp.diags_array(~moves, dtype=float))
    yield stays
    # Stopping at a row is one more edge from it, of this weight, to the outside.
    stopping = degree * (1 - gamma) / np.where(moves, gamma, 1)
    exits = sp.csr_array(weights @ stays + sp.diags_array(stopping))[moves]
    exits.eliminate_zeros()
    ends, own = np.unique(exits.indices), sp.eye_array(len(gamma), format="csr")
    for span in blocks(len(ends), _NUMBERS_AT_ONCE // len(gamma)):
        found = _SOLVER(weights[moves][:, moves], exits.sum(axis=1), exits[:, ends[span]].toarray())
        if not found.converged:
            warn("B is inexact, as some walks are very long. Lower gamma.", ConvergenceWarning)
        yield own[moves].T.tocsr() @ sp.csr_array(found.values) @ own[ends[span]]
