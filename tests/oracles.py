"""Independent answers to test against: exact rationals, enumeration and plain linear algebra."""

import itertools
import json
from pathlib import Path

import numpy as np
from hypothesis import strategies as st

SMALL = json.loads((Path(__file__).parent / "data" / "small_graph.json").read_text())
B, SIGMA, Y = (np.array(SMALL[name]) for name in ("B", "sigma", "y"))
CASES = SMALL["cases"]
COUNTS = np.array([[1, 2], [0, 0], [0, 0], [1, 0], [0, 1]])
# On five rows each sampler has one length of run, and so compiles once. A draw of NUTS costs most.
DRAWS, NUTS_DRAWS = 4000, 1000


def plain_walk(W, gamma):
    T = np.array(W, dtype=float)
    np.fill_diagonal(T, 0)
    T += np.diag(T.sum(axis=1) == 0)
    T /= T.sum(axis=1, keepdims=True)
    return np.linalg.inv(np.eye(len(T)) - np.reshape(gamma, (-1, 1)) * T) * (1 - gamma)


def row_per_label(B, counts):
    """Return B and y with a row for each label, after the N rows' own."""
    y, rows = np.where(counts.any(axis=1), counts.argmax(axis=1), -1).tolist(), list(range(len(B)))
    for (i, k), count in np.ndenumerate(counts):
        more = count - (y[i] == k)
        rows, y = rows + [i] * more, y + [k] * more
    return B[rows], np.array(y)


def enumerate_atoms(B, sigma, y, alpha):
    """Yield every z_L with p(z_L, y_L) and the urns' counts."""
    rows = np.flatnonzero(y >= 0)
    for z in itertools.product(range(len(sigma)), repeat=len(rows)):
        counts, weight = np.zeros(sigma.shape), 1.0
        for i, j in zip(rows, z, strict=True):
            weight *= (
                B[i, j] * (alpha * sigma[j, y[i]] + counts[j, y[i]]) / (alpha + counts[j].sum())
            )
            counts[j, y[i]] += 1
        yield z, weight, counts


def evidence(B, sigma, y, alpha):
    return sum(weight for _, weight, _ in enumerate_atoms(B, sigma, y, alpha))


def exact_marginals(B, sigma, y, alpha):
    """Return E[g | y_L] for every row."""
    total = sum(
        weight * (alpha * sigma + counts) / (alpha + counts.sum(axis=1, keepdims=True))
        for _, weight, counts in enumerate_atoms(B, sigma, y, alpha)
    )
    return B @ total / total[0].sum()


def z_score(draws, expected):
    """Return |mean - expected| in batch-means standard errors, for draws of (chains, n, ...)."""
    draws = np.asarray(draws, dtype=float)
    batches = draws.reshape(len(draws) * 20, -1, *draws.shape[2:]).mean(axis=1)
    error = batches.std(axis=0, ddof=1) / np.sqrt(len(batches))
    return np.abs(batches.mean(axis=0) - expected) / np.maximum(error, 1e-12)


def indicators(labels, num_classes):
    return np.asarray(labels)[..., None] == np.arange(num_classes)


@st.composite
def graphs(draw, sizes=(2, 7, 24)):
    """Random, directed, star-shaped and disconnected affinities."""
    size, rng = draw(st.sampled_from(sizes)), np.random.default_rng(draw(st.integers(0, 10**6)))
    kind = draw(st.sampled_from(["symmetric", "directed", "star", "disconnected"]))
    W = rng.exponential(size=(size, size)) * (rng.random((size, size)) < 0.4)
    if kind == "star":
        W = np.zeros((size, size))
        W[0, 1:] = 1
    if kind == "disconnected":
        part = rng.integers(0, 4, size)
        W *= part[:, None] == part
    return W if kind == "directed" else W + W.T


def blobs(size, num_classes=3, per_class=3, seed=0, spread=0.35):
    """Return points around the corners of a polygon, their classes, and a few as labels."""
    rng, truth = np.random.default_rng(seed), np.arange(size) % num_classes
    angle = 2 * np.pi * truth / num_classes
    X = np.column_stack([np.cos(angle), np.sin(angle)]) + spread * rng.standard_normal((size, 2))
    return X, truth, np.where(np.arange(size) < num_classes * per_class, truth, -1)
