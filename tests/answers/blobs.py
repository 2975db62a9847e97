"""Three groups that touch, and fits to them that the tests share."""

from functools import cache

import numpy as np

import nebc_bayes as nb

TRUTH = np.repeat([0, 1, 2], [80, 60, 60])
X = 4 * np.eye(5)[TRUTH] + np.random.default_rng(0).normal(size=(200, 5))
UNIFORM = {"base": "uniform", "gamma": 0.9, "alpha": 0.1}


def labels(classes=(0, 1, 2)):
    return np.where(np.isin(TRUTH, classes) & (np.arange(200) % 10 == 5), TRUTH, -1)


@cache
def fitted(classes=(0, 1, 2), **settings):
    return nb.DDDClassifier(**settings).fit(X, labels(classes))
