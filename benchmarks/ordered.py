"""Ordered classes: the ranked probability score, and the harm of a false order.

Each trial labels 100 random rows and scores the others.
"""

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.preprocessing import scale
from statsmodels.datasets import anes96, fair
from statsmodels.miscmodels.ordinal_model import OrderedModel

import nebc_bayes as nb
from benchmarks import data
from benchmarks.kept import kept

TRIALS = 10
TABLES = ["diabetes", "anes96", "marketing", "linear", "friedman", "marriage"]


def load(name):
    """Return z-scores and grades from 0."""
    rng = np.random.default_rng(0)
    if name == "marketing":
        return data.load(name)
    if name in ("anes96", "marriage"):
        source, column = (anes96, "PID") if name == "anes96" else (fair, "rate_marriage")
        table = source.load_pandas().data.sample(frac=1, random_state=0)[: data.MAX_TABLE_ROWS]
        return scale(table.drop(columns=column)), pd.factorize(table[column], sort=True)[0]
    if name == "diabetes":
        (X, measure), grades = datasets.load_diabetes(return_X_y=True), 5
    elif name == "friedman":
        (X, measure), grades = datasets.make_friedman1(1_000, noise=1, random_state=0), 6
    else:  # a linear rule on 10 columns that correlate by 0.9
        X = 3 * rng.normal(size=(1_000, 1)) + rng.normal(size=(1_000, 10))
        weights = rng.normal(size=10)
        measure, grades = scale(X @ (weights - weights.mean())) + rng.normal(0, 0.3, 1_000), 8
    return scale(X), pd.qcut(measure, grades, labels=False)


def ranked_probability_score(probs, y):
    below = y[:, None] <= np.arange(probs.shape[1])
    return np.mean((probs.cumsum(axis=1) - below)[:, :-1] ** 2)


@kept("statsmodels")
def ordered_logit(X, y):
    """statsmodels' default optimiser, Nelder-Mead, stops far from the maximum. BFGS does not."""
    varies = np.ptp(X[y >= 0], axis=0) > 0
    X = X[:, varies]
    return OrderedModel(y[y >= 0], X[y >= 0], distr="logit").fit(method="bfgs", disp=0).predict(X)


def trial_scores(name, trial):
    X, truth = load(name)
    y = data.keep_labels(truth, data.draw_labels(truth, "100r", trial))
    hidden, grades, model = y < 0, np.arange(truth.max() + 1), nb.DDDClassifier()

    def fitted(order):
        model.fit(X, y if order is None else pd.Categorical(y, order, ordered=True))
        return model.label_distributions_[hidden][:, np.argsort(model.classes_)]

    probs = {"ordered logit": ordered_logit(X, y)[hidden], "unordered": fitted(None)}
    probs["shuffled"] = fitted(np.random.default_rng(trial).permutation(grades))
    probs["ordered"] = fitted(grades)
    truth, sets = truth[hidden], model.posterior_.prediction_sets()[hidden]
    return {
        **{("RPS", n): ranked_probability_score(p, truth) for n, p in probs.items()},
        **{("% right", n): 100 * np.mean(p.argmax(axis=1) == truth) for n, p in probs.items()},
        ("90% ranges", "% covered"): 100 * sets[np.arange(len(truth)), truth].mean(),
    }


def table():
    trials = {
        name: pd.DataFrame(trial_scores(name, trial) for trial in range(TRIALS)) for name in TABLES
    }
    means = pd.DataFrame({name: scores.mean() for name, scores in trials.items()})
    means = means.assign(mean=means.mean(axis=1)).set_axis(list(map(": ".join, means.index)))
    return {"ordered": means.map("{:#.3g}".format).to_markdown(disable_numparse=True)}
