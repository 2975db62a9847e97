"""γ and α from counts, by a normal approximation to the rows' shares.

A row's shares scatter about (Bσ)_i as one label would, times 1 / n_i from its own counts and
(BBᵀ)_ii / (α + 1) from the atoms. Two rows covary by (BBᵀ)_il / (α + 1).
"""

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int
from scipy.special import logit, logsumexp, softmax

from nebc_bayes._numerics import even_uniforms
from nebc_bayes.bases.held_out import GAMMA_PRIOR, GAMMAS, Smoothing
from nebc_bayes.bases.protocol import FittedBase
from nebc_bayes.ddd.urn import ALPHA_PRIOR
from nebc_bayes.graph.affinity import normalize_rows
from nebc_bayes.graph.truncation import walk_rows

_ALPHAS = np.geomspace(0.03, 1e6, 151)  # with counts, a large α differs from a larger one
_MAX_ROWS, _MAX_ATOMS = 300, 32


def smoothing_of_counts(
    transition: sp.csr_array,
    counts: Int[np.ndarray, "N K"],
    base: FittedBase,
    gamma: float | None,
    alpha: float | None,
    count: int,
) -> tuple[Smoothing, Float[np.ndarray, " count"]]:
    """Fill in γ, if it is None, by its likeliest value, and α by its median. Draw α too."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(counts.any(axis=1)))[:_MAX_ROWS]
    held_out = base.held_out or (lambda _, atoms: base.draws.at(np.zeros(1, int), atoms)[0].T)
    totals, found = counts[rows].sum(axis=1, keepdims=True), {}
    alphas = _ALPHAS if alpha is None else np.array([alpha])
    for tried in GAMMAS if gamma is None else [gamma]:
        walk = normalize_rows(walk_rows(transition, tried, rows, _MAX_ATOMS))
        terms = walk.data[:, None] * held_out(np.repeat(rows, np.diff(walk.indptr)), walk.indices)
        expected = totals * np.add.reduceat(terms, walk.indptr[:-1])
        residuals = (counts[rows] - expected) / np.sqrt(expected + 0.1)  # Pearson's
        scaled = sp.diags_array(np.sqrt(totals[:, 0])) @ walk
        values, vectors = np.linalg.eigh((scaled @ scaled.T).toarray())
        variances = 1 + values.clip(0) / (alphas[:, None] + 1)
        squares = ((vectors.T @ residuals) ** 2).sum(axis=1)
        deviance = (squares / variances + (counts.shape[1] - 1) * np.log(variances)).sum(axis=1)
        deviance += np.log(expected + 0.1).sum()
        if gamma is None:
            deviance += ((logit(tried) - logit(GAMMA_PRIOR[0])) / GAMMA_PRIOR[1]) ** 2
        if alpha is None:
            deviance += (np.log(alphas / ALPHA_PRIOR[0]) / ALPHA_PRIOR[1]) ** 2
        found[float(tried)] = -deviance / 2
    gamma = max(found, key=lambda tried: logsumexp(found[tried]))
    steps = even_uniforms(count, np.random.default_rng(0))
    drawn = alphas[np.searchsorted(softmax(found[gamma]).cumsum()[:-1], steps)]
    return Smoothing(gamma, float(np.median(drawn))), drawn
