"""B, ρ and λ, by the library and by plain NumPy."""

import itertools

import numpy as np

import nebc_bayes as nb
from nebc_bayes.graph.build import build_graph


def knn_graph(size):
    return build_graph(np.random.default_rng(0).standard_normal((size, 8))).affinity


def walk_system(W, gamma):
    """Return the dense (I - γT) / (1 - γ), whose inverse is B."""
    T = W.toarray() / W.sum(axis=1)[:, None]
    return (np.eye(len(T)) - gamma * T) / (1 - gamma)


def product(W, gamma, V):
    return nb.walk_operator(W, gamma, tolerance=1e-8) @ V


def rho_lambda_entry_by_entry(B, alpha):
    """Run Table 2 afresh for each term of (19) and (20), using only that λ is symmetric."""
    size = len(B)
    rho, lam, m = np.zeros_like(B), np.zeros_like(B), np.arange(size)
    for n, j in itertools.product(m, m):
        rho[n, j] = B[n, j] * _table_2(np.delete(B[:, j], n)) @ (alpha / (alpha + m))
    for (n, other), j in itertools.product(itertools.combinations(m, 2), m):
        f = _table_2(np.delete(B[:, j], [n, other]))
        lam[n, other] += B[n, j] * B[other, j] * f @ (1 / (alpha + m[1:]))
    return rho, lam + lam.T


def _table_2(p):
    f = np.ones(1)
    for p_i in p:
        f = np.convolve(f, (1 - p_i, p_i))
    return f
