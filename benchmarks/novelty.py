"""Classes with no label.

This fits the constants of `novelty` and of `unlabeled_groups`, and scores each data set with
constants that were fitted without it.
"""

import itertools
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.datasets import make_blobs, make_moons
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import nebc_bayes as nb
from benchmarks.data import draw_labels, keep_labels, load, load_network, load_pbmc
from nebc_bayes.answers.novelty import FITTED_ROW_MARGIN, remoteness
from nebc_bayes.answers.support import WalkRule, label_support
from nebc_bayes.answers.unlabeled_groups import NOTABLE, candidates

HEADLINE = ["digits", "pbmc", "penbased"]
FURTHER = ["optdigits", "segment", "satimage", "texture", "coil", "vehicle", "wine", "cora"]
# These have no class to spare, or are made up. They teach the rule when to stay quiet.
TWO_CLASSES = ["wdbc", "australian", "german", "magic", "chess", "phoneme", "moons"]
SIMULATED = ["blobs 2", "blobs 10", "many blobs"]
TRIALS = {"5pc": 3, "1pc": 1, "100r": 1}
RULES = [WalkRule(*values) for values in itertools.product([0.25, 0.5, 1.0], [1.0, 2.0])]


class Case(NamedTuple):
    name: str
    cell: str
    affinity: sp.csr_array
    y: np.ndarray
    proba: np.ndarray
    remoteness: np.ndarray | float
    hidden: np.ndarray  # the rows of the class that has no label; none if every class has some


def read(name, folder):
    if name == "cora":
        network = load_network(folder, name)
        return network.affinity, network.y
    if name == "moons":
        return make_moons(600, noise=0.1, random_state=0)
    if name == "many blobs":
        return make_blobs(1500, 10, centers=30, cluster_std=2.5, random_state=0)
    if name in SIMULATED:
        centers = 7 * (np.eye(10)[:4] if name == "blobs 10" else np.indices((2, 2)).reshape(2, 4).T)
        return make_blobs([300, 200, 100, 40], centers=centers, random_state=0)
    return load_pbmc(folder) if name == "pbmc" else load(name)


def largest_classes(y):
    return np.argsort(-np.bincount(y), kind="stable")[:4].tolist() if y.max() > 1 else []


def cases_of(name, folder):
    """Keep every class's labels, and then take away those of each of the four largest in turn."""
    X, y = read(name, folder)
    model = nb.DDDClassifier(graph="precomputed" if name == "cora" else "knn", num_samples=16)
    for cell, trials in TRIALS.items():
        for trial, k in itertools.product(range(trials), [-1, *largest_classes(y)]):
            rows = draw_labels(y, cell, trial)
            fit = model.fit(X, keep_labels(y, rows[y[rows] != k])).record_
            graph, proba = fit.rows.graph, fit.posterior.proba
            yield Case(name, cell, graph.affinity, fit.rows.y, proba, remoteness(graph), y == k)


def auroc(case, scores):
    return roc_auc_score(case.hidden[case.y < 0], scores[case.y < 0])


def fit_rule(cases):
    """Return each data set's mean AUROC under each rule."""
    lines = []
    for case in cases:
        if case.cell == "5pc" and case.hidden.any() and case.name not in SIMULATED:
            supports = (label_support(case.affinity, case.y, case.proba, rule) for rule in RULES)
            lines.append([case.name, *(auroc(case, s.deficit[s.node_of_row]) for s in supports)])
    return pd.DataFrame(lines).set_index(0).groupby(0).mean().set_axis(range(len(RULES)), axis=1)


def find_groups(case, rule):
    """Return novelty, the candidates, and the hidden class's share of each and in each."""
    support = label_support(case.affinity, case.y, case.proba, rule)
    found, node = candidates(support, case.y), support.node_of_row
    hidden, sizes = np.bincount(node, case.hidden), np.bincount(node)
    precision = np.array([hidden[nodes].sum() / sizes[nodes].sum() for nodes in found.nodes])
    recall = np.array([hidden[nodes].sum() / max(hidden.sum(), 1) for nodes in found.nodes])
    remote = case.remoteness - FITTED_ROW_MARGIN
    return np.logaddexp(support.log_odds(support.deficit[node]), remote), found, precision, recall


def fit_weights(searches):
    """A candidate is the class if the two share 60% of the rows of each."""
    evidence = np.vstack([found.evidence for _, found, _, _ in searches])
    right = np.concatenate(
        [np.minimum(precision, recall) > 0.6 for *_, precision, recall in searches]
    )
    model = LogisticRegression(C=100, max_iter=1000).fit(evidence[:, 1:], right)
    return tuple(np.append(model.intercept_, model.coef_).round(2).tolist())


def score(case, search, weights):
    novelty, found, precision, _ = search
    best = found.best(weights, 3)
    announced = max(best.values(), default=0) >= NOTABLE
    if not case.hidden.any():
        return {"announced, none missing": 100 * announced}
    return {
        "AUROC": auroc(case, novelty),
        "by confidence": auroc(case, -case.proba.max(axis=1)),
        "in the first three": 100 * (precision[list(best)] > 0.5).any(),
        "announced": 100 * announced,
    }


def absent_class_auroc(name, folder):
    """Leave a class out of the fit altogether, and rank its rows among other new rows."""
    X, y = read(name, folder)
    new, areas = np.random.default_rng(0).random(len(y)) < 0.2, []
    for k in largest_classes(y):
        fitted = ~new & (y != k)
        classes = np.unique(y[fitted], return_inverse=True)[1]
        given = keep_labels(classes, draw_labels(classes, "3pc", 0))
        answers = nb.DDDClassifier(num_samples=32).fit(X[fitted], given).results(X[new])
        areas.append(
            [roc_auc_score(y[new] == k, s) for s in (answers.novelty, -answers.confidence)]
        )
    return np.mean(areas, axis=0)


def evaluate(cases):
    """Print the constants fitted to all data sets. Return the scores with each one left out."""
    areas, searches, lines = fit_rule(cases), {}, []

    def constants(left_out):
        rule = RULES[areas[areas.index != left_out].mean().idxmax()]
        if rule not in searches:
            searches[rule] = [find_groups(case, rule) for case in cases]
        kept = [s for case, s in zip(cases, searches[rule], strict=True) if case.name != left_out]
        return rule, fit_weights(kept)

    print("WALK = {}\nWEIGHTS = {}".format(*constants(None)))
    for name in dict.fromkeys(case.name for case in cases):
        rule, weights = constants(name)
        for case, search in zip(cases, searches[rule], strict=True):
            if case.name == name:
                lines.append({"data": name, "labels": case.cell, **score(case, search, weights)})
    return pd.DataFrame(lines)


def summarize(scores):
    columns = ["AUROC", "by confidence", "in the first three", "announced"]
    groups = {name: ([name], "5pc") for name in HEADLINE}
    for title, names in [("the three", HEADLINE), (f"{len(FURTHER)} further sets", FURTHER)]:
        groups |= {f"{title}, `{cell}`": (names, cell) for cell in TRIALS}
    means = scores.groupby(["labels", "data"]).mean()[[*columns, "announced, none missing"]]
    table = {title: means.loc[cell].loc[names].mean() for title, (names, cell) in groups.items()}
    quiet = scores[scores["data"].isin(TWO_CLASSES)]["announced, none missing"]
    return (
        pd.DataFrame(table).T.to_markdown(floatfmt=["", ".3f", ".3f", ".0f", ".0f", ".0f"])
        + f"\n\nOn {len(TWO_CLASSES)} sets of two classes, both labelled, a group was announced in "
        f"{quiet.sum() / 100:.0f} of {len(quiet)} fits."
    )


def table(folder):
    names = [*HEADLINE, *FURTHER, *TWO_CLASSES, *SIMULATED]
    text = summarize(evaluate([c for name in names for c in cases_of(name, folder)]))
    ours, plain = np.mean([absent_class_auroc(name, folder) for name in HEADLINE], axis=0)
    text += (
        f"\nFor new rows of a class that the fit never saw, with 3 labels of each other class, the "
        f"AUROC on the three is {ours:.3f}, and {plain:.3f} by confidence."
    )
    return {"novelty": text}
