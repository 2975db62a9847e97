"""Small graphs and label sets for the tests of the propagation methods."""

import numpy as np
import scipy.sparse as sp
from hypothesis import settings
from hypothesis import strategies as st

quick = settings(derandomize=True, deadline=None, max_examples=40)


def path(size):
    return sp.diags_array([np.ones(size - 1)] * 2, offsets=[-1, 1], format="csr")


def ends(size):
    y = np.full(size, -1)
    y[0], y[-1] = 0, 1
    return y


def first_labels(size, labels):
    return np.concatenate([labels, np.full(size - len(labels), -1)])


def connected_graph(size, seed=0, directed=False):
    """Return a ring with random chords and random weights, as a dense array."""
    rng = np.random.default_rng(seed)
    edges = (rng.random((size, size)) < 3 / size) | np.roll(np.eye(size, dtype=bool), 1, axis=1)
    W = edges * rng.uniform(0.2, 2, (size, size)) * (1 - np.eye(size))
    return W if directed else W + W.T


def expander(size, seed=0, directed=False):
    """Return a sparse random graph, which no ordering makes narrow."""
    rng = np.random.default_rng(seed)
    rows = np.repeat(np.arange(size), 4)
    columns = (rows + rng.integers(1, size, len(rows))) % size
    W = sp.csr_array((rng.uniform(0.2, 2, len(rows)), (rows, columns)), (size, size))
    return W if directed else W + W.T


def row_normalized(W):
    return W / W.sum(axis=1, keepdims=True)


def blobs(size=20, classes=2, gap=3.0, seed=0):
    """Return clusters along a diagonal, their classes, and two labels in each."""
    truth = np.repeat(np.arange(classes), size)
    X = gap * truth[:, None] + np.random.default_rng(seed).uniform(-1, 1, (len(truth), 2))
    return X, truth, np.where(np.arange(len(truth)) % size < 2, truth, -1)


@st.composite
def labelled_graphs(draw):
    """Draw any small graph, perhaps directed or in pieces, with labels of 3 classes."""
    size = draw(st.integers(2, 12))
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    W = 10 ** rng.uniform(-2, 2, (size, size)) * (rng.random((size, size)) < draw(st.floats(0, 1)))
    y = np.where(rng.random(size) < 0.3, rng.integers(3, size=size), -1)
    y[0] = rng.integers(3)
    return W if draw(st.booleans()) else W + W.T, y


def assert_distributions(proba):
    assert proba.min() >= 0
    assert proba.max() <= 1
    np.testing.assert_allclose(proba.sum(axis=1), 1, atol=1e-9)
