"""Small labelled clusters without randomness, and the classifiers that every test runs over."""

import numpy as np

import nebc_bayes as nb

CLASSIFIERS = [
    nb.DDDClassifier,
    nb.HarmonicClassifier,
    nb.LabelIterationClassifier,
    nb.ParametricNeBC,
]
TRUTH = np.repeat([0, 1], 20)


def disc(x, y, size=20):
    """Points that fill a disc of diameter 1 evenly, from its centre outwards."""
    order = np.arange(size)
    golden_angle = np.pi * (3 - 5**0.5)
    points = complex(x, y) + np.sqrt((order + 0.5) / size) / 2 * np.exp(1j * golden_angle * order)
    return np.column_stack([points.real, points.imag])


def features(*extra):
    return np.vstack([disc(0, 0), disc(2, 2), *extra])


def labels(first=0, second=1, unknown=-1, size=40):
    """A list with two labels for each of the two discs."""
    given = {0: first, 1: first, 20: second, 21: second}
    return [given.get(row, unknown) for row in range(size)]
