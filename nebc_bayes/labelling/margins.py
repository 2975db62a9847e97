"""What the posterior does not know: the margin between each row's two likeliest classes.

A prediction changes only if that margin changes sign, so a row's variance is weighted by the
density of its margin at 0. That is the rate at which variance turns into errors.
"""

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int

from nebc_bayes.inference.trace import Trace, spread_evenly
from nebc_bayes.labelling.optimal_design import Unknown

_NUM_DRAWS = 256
_MIN_BASE_DRAWS = 16  # fewer say too little about how rows vary together
# A label moves the base more than its Bernoulli variance would let it: the base is a regression.
_NOISE_SCALE = 0.2


def margins(trace: Trace, rows: Int[np.ndarray, " R"]) -> Unknown:
    probs, base = trace.proba[rows], trace.problem.base
    pair = np.argsort(-probs, axis=1, kind="stable")[:, :2].T
    first, second = np.take_along_axis(probs.T, pair, axis=0)
    total = np.maximum(first + second - (first - second) ** 2, 0)  # a label's variance
    if base.num_draws < _MIN_BASE_DRAWS:
        spread = _spread_of_atoms(trace, rows) * np.sqrt(total)
    else:  # nearly all that one label says about distant rows passes through the base
        draws = base.at(spread_evenly(base.num_draws, _NUM_DRAWS), rows)
        leads = draws[:, pair[0], np.arange(len(rows))] - draws[:, pair[1], np.arange(len(rows))]
        spread = (leads - leads.mean(axis=0)) / np.sqrt(len(leads))
    sd = np.linalg.norm(spread, axis=0) + 1e-6
    noise = _NOISE_SCALE * (np.maximum(total - sd**2, 0) + 0.01)
    return Unknown(spread, noise, np.exp(-0.5 * np.minimum((first - second) / sd, 8) ** 2) / sd)


def _spread_of_atoms(trace: Trace, rows: Int[np.ndarray, " R"]) -> Float[np.ndarray, "S R"]:
    """Under a fixed base, rows vary together only through the atoms that they share.

    An atom that expects n labels has 1 / (α + n + 1) of a label's variance.
    """
    problem, rng = trace.problem, np.random.default_rng(trace.seed)
    walk = problem.walk[rows]
    atoms = np.unique(walk.indices)
    occupancy = (problem.walk.T @ (problem.y >= 0))[atoms]
    walk = walk[:, atoms] @ sp.diags_array((np.median(trace.alpha) + occupancy + 1) ** -0.5)
    parts = [walk @ rng.standard_normal((len(atoms), 32)) for _ in range(_NUM_DRAWS // 32)]
    return np.hstack(parts).T / np.sqrt(_NUM_DRAWS)
