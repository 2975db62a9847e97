"""Accuracy and calibration beside the peers, with each data set left out of the priors."""

import warnings
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from tqdm import tqdm

import nebc_bayes as nb
from benchmarks import data, problems
from benchmarks.data import keep_labels, label_sets, load
from benchmarks.intervals.tune import priors_without
from benchmarks.metrics import scores
from benchmarks.peers import BY_MASS, FOREST, LOGISTIC, PEERS, peer_graph, peer_scores
from benchmarks.tuning import constants_without
from nebc_bayes.bases.draws import base_moments
from nebc_bayes.bases.stack import Stack
from nebc_bayes.calibration import priors

OURS = "DDDClassifier"
TABLE_PEERS = list(PEERS)[:4]
METRICS = ["accuracy", "log loss", "ECE"]
FORMATS = [".1f", ".3f", ".3f"]


def ours(source, graph_alone=False, **settings):
    return nb.DDDClassifier(base=Stack(constants_without(source), graph_alone), **settings)


def scores_of(model, y, rows):
    """A class that had no label gets probability 0."""
    probs = np.zeros((len(rows), y.max() + 1))
    probs[:, model.classes_] = model.label_distributions_[rows]
    return scores(probs, y[rows])


def our_scores(problem):
    """One estimator serves all trials, which keeps the graph and its spectrum."""
    alone = problem.X is None
    model = ours(problem.source, graph="precomputed" if alone else "knn")
    X, links = (problem.affinity, None) if alone else (problem.X, problem.affinity)
    for _, labelled, scored in problem.splits:
        given = keep_labels(problem.y, labelled)
        with mock.patch.object(priors, "PRIORS", priors_without(problem.source)):
            model.fit(X, given, affinity=links, prior_proba=problem.prior_proba)
        yield scores_of(model, problem.y, scored)


def run_cells(names, trials, peers):
    """Return each method's mean scores in each cell."""
    records = []
    for name in tqdm(names, disable=None):
        problem = problems.table(name, "", lambda cell: 12 if cell.isdigit() else trials)
        inputs = problem.X, peer_graph(problem.X), problem.y, problem.splits
        found = {peer: peer_scores(peer, *inputs) for peer in peers} | {OURS: our_scores(problem)}
        records += [
            {"method": method, "data": name, "cell": cell, **result}
            for method, results in found.items()
            for (cell, *_), result in zip(problem.splits, results, strict=True)
        ]
    return pd.DataFrame(records).groupby(["method", "data", "cell"], sort=False).mean()


def markdown(table, formats):
    cells = table.astype(object).where(table.notna(), None)
    return cells.to_markdown(floatfmt=("", *formats), missingval="none")


def best_of(results, peers):
    """Return the best of these peers in each cell and by each score, chosen in hindsight."""
    cells = results.loc[peers].groupby(["data", "cell"], sort=False)
    return cells.min().assign(accuracy=cells["accuracy"].max())


def overall(results):
    means = results.groupby("method", sort=False).mean()
    peers = list(means.index.drop(OURS))
    means.loc["The best peer of each cell, in hindsight"] = best_of(results, peers).mean()
    return markdown(means.loc[[*means.index.drop(OURS), OURS], METRICS], FORMATS)


def lead(results, peers):
    return (results.loc[OURS] - best_of(results, peers))["accuracy"].loc[results.loc[OURS].index]


def far_behind(results):
    three, every = lead(results, [LOGISTIC, FOREST, BY_MASS]), lead(results, TABLE_PEERS)
    return (
        f"Of the {len(every)} cells, {(every < -5).sum()} are over 5 points behind the best peer, "
        f"and {(every > 5).sum()} over 5 points ahead of it. Without gradient boosting among the "
        f"peers, {(three < -5).sum()} are that far behind."
    )


def by_data_set(results):
    """Tabulate the accuracy in each cell, and in brackets its lead over the best peer."""
    peers = list(results.index.unique("method").drop(OURS))
    own, ahead = results.loc[OURS], lead(results, peers)
    text = own["accuracy"].map("{:.1f}".format) + ahead.map(" ({:+.1f})".format)
    table = text.unstack().loc[own.index.unique("data"), own.index.unique("cell")].fillna("")
    table["log loss"] = own["log loss"].groupby("data").mean()
    table["best peer's"] = best_of(results, peers)["log loss"].groupby("data").mean()
    return table.to_markdown(floatfmt=".3f")


def tables():
    results = run_cells(data.PRACTICE, 3, TABLE_PEERS)
    return {
        "tables": f"{overall(results)}\n\n{far_behind(results)}",
        "table-cells": by_data_set(results),
    }


def unseen():
    results = run_cells(data.UNSEEN, 3, TABLE_PEERS)
    text = f"{overall(results)}\n\n{far_behind(results)}\n\n{by_data_set(results)}"
    return {"unseen": text}


def suite():
    results = run_cells(data.SUITE, 10, PEERS)
    return {"suite": f"{overall(results)}\n\n{by_data_set(results)}"}


def bci():
    results = run_cells(["bci"], 12, TABLE_PEERS).xs("100", level="cell")
    return {"bci": markdown(results.droplevel("data"), FORMATS)}


def networks(folder):
    rows, halves = {}, {}
    for name in data.NETWORKS:
        problem = problems.network(folder, name)
        _, labelled, scored = problem.splits[0]
        harmonic = nb.HarmonicClassifier(graph="precomputed")
        harmonic.fit(problem.affinity, keep_labels(problem.y, labelled))
        inputs = problem.X, None, problem.y, problem.splits
        rows[name] = {
            "Harmonic function": scores_of(harmonic, problem.y, scored),
            "Logistic regression": peer_scores(LOGISTIC, *inputs)[0],
            "The graph alone": next(our_scores(problems.without_features(problem))),
            "The graph and the features": next(our_scores(problem)),
        }
    for name in ("cora", "citeseer"):
        halves[name] = half_labelled(problems.network(folder, name))
    return {"networks": three_scores(rows), "prior": three_scores(halves)}


def three_scores(found):
    return (
        pd.DataFrame(found)
        .map(lambda s: " / ".join(map(format, s.values(), FORMATS)))
        .to_markdown()
    )


def half_labelled(problem):
    """Label half the nodes. `prior_proba` is a logistic regression on 200 further labels."""
    good, useless = (problems.with_prior(problem, 200, useful) for useful in (True, False))
    splits = problems.drawn(good.y, [f"{len(good.y) // 2}r"], lambda _: 3)
    forms = {
        "The graph alone": good._replace(prior_proba=None),
        "The graph and `prior_proba`": good,
        "The graph and a shuffled `prior_proba`": useless,
    }
    found = {"`prior_proba` alone": [scores(good.prior_proba[r], good.y[r]) for *_, r in splits]}
    found |= {name: our_scores(p._replace(X=None, splits=splits)) for name, p in forms.items()}
    return {name: pd.DataFrame(results).mean().to_dict() for name, results in found.items()}


def ablation():
    """Take the model apart, on the first trial of each cell of the suite."""
    records = []
    for name in tqdm(data.SUITE, disable=None):
        problem, model = problems.table(name, "", lambda _: 1), ours(name)
        others = ours(name, graph_alone=True), nb.DDDClassifier(base="uniform", num_samples=4)
        for _, labelled, scored in problem.splits:
            given = keep_labels(problem.y, labelled)
            posterior = model.fit(problem.X, given).posterior_
            walk, base = posterior.problem.walk, base_moments(posterior.problem.base).mean
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                graph, uniform = (m.fit(problem.X, given).label_distributions_ for m in others)
            parts = {
                "The base alone": base,
                "The base and the walk (α = ∞)": walk @ base,
                "The default": model.label_distributions_,
                "`collapsed`": walk @ posterior.exact().atom_mean,  # what that sampler averages
                '`base="graph_gp"`': graph,
                '`base="uniform"`': uniform,
            }
            records += [{"": k, **scores(p[scored], problem.y[scored])} for k, p in parts.items()]
    means = pd.DataFrame(records).groupby("", sort=False).mean()
    return {"ablation": markdown(means, FORMATS)}


def wrong_labels():
    (X, y), model = load("digits"), ours("digits")
    areas = []
    for trial, rows in enumerate(label_sets("digits", "100r")):
        rng, given = np.random.default_rng(trial), keep_labels(y, rows)
        flipped = rng.choice(rows, 10, replace=False)
        given[flipped] = (y[flipped] + rng.integers(1, 10, 10)) % 10
        doubt = model.fit(X, given).suspect_labels()["label_doubt"].reindex(rows, fill_value=0)
        areas.append(roc_auc_score(np.isin(rows, flipped), doubt))
    text = (
        f"The AUROC is {np.mean(areas):.3f} over 10 trials, and {np.min(areas):.3f} in the worst."
    )
    return {"wrong-labels": text}
