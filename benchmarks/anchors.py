"""A fixed base with few labels, under the talk's B and with anchors."""

from unittest import mock

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import nebc_bayes as nb
from benchmarks.data import keep_labels, load, load_pbmc
from nebc_bayes.estimators import ddd_classifier
from nebc_bayes.inference.plan import plan_fit

TRIALS = 3, 4, 5  # the constants of the anchors were chosen on trials 0 to 2


def cases(X, truth, trial):
    """Yield each kind of base's name, its σ, the labels, and which rows are scored."""
    rng, size = np.random.default_rng(trial), truth.max() + 1
    members = [rng.permutation(np.flatnonzero(truth == k)) for k in range(size)]
    each = 15 if size == 2 else 5
    y = keep_labels(truth, np.concatenate([rows[:each] for rows in members]))
    for name, count in {"Weak": 1, "Good": 30}.items():
        seen = np.concatenate([rows[each:][: min(count, len(rows) // 2)] for rows in members])
        sigma = LogisticRegression(max_iter=1000).fit(X[seen], truth[seen]).predict_proba(X)
        yield name, 0.9 * sigma + 0.1 / size, y, (y < 0) & ~np.isin(np.arange(len(y)), seen)
    yield "Uniform", np.full((len(y), size), 1 / size), y, y < 0
    yield "The default", "auto", y, y < 0


def scores(X, truth):
    models = {
        "The talk's B": nb.DDDClassifier(anchors=None),
        '`anchors="auto"`': nb.DDDClassifier(),
    }
    for trial in TRIALS:
        for name, base, y, scored in cases(X, truth, trial):
            found = {} if isinstance(base, str) else {"The base": base}
            for method, model in models.items():
                found[method] = model.set_params(base=base).fit(X, y).label_distributions_
            if name == "Weak":
                shares = np.bincount(y[y >= 0]) / np.sum(y >= 0)
                harmonic = nb.HarmonicClassifier(class_proportions=shares).fit(X, y)
                found["The harmonic function"] = harmonic.label_distributions_
            for method, proba in found.items():
                right = np.mean(proba[scored].argmax(axis=1) == truth[scored])
                loss = log_loss(truth[scored], proba[scored], labels=np.unique(truth))
                yield name, method, 100 * right, loss


def trying_anchors(settings, *arguments):
    """Plan a fit in which the default base gets to try anchors, as the other bases do."""
    return plan_fit(settings, *arguments)._replace(anchors=settings.anchors)


@mock.patch.object(ddd_classifier, "plan_fit", trying_anchors)
def table(folder):
    cells, kinds = load_pbmc(folder)
    tables = [*map(load, ["digits", "wdbc", "coil", "usps"]), (cells[:, :30], kinds)]
    lines = [line for each in tables for line in scores(*each)]
    means = pd.DataFrame(lines).groupby([0, 1], sort=False).mean()
    text = means.apply(lambda mean: f"{mean[2]:.1f} / {mean[3]:.2f}", axis=1)
    return {"anchors": text.unstack(sort=False, fill_value="").rename_axis("Base").to_markdown()}
