"""The parametric NeBC on Pima, Ionosphere and WDBC: Figures 1 and 2 of its talk."""

import numpy as np
import pandas as pd

from benchmarks.data import keep_labels, load
from benchmarks.talks import comparators
from benchmarks.talks.comparators import RIDGE, WALK_STEPS
from benchmarks.talks.report import draw_curves, mean_and_error, new_figure, print_table, save
from benchmarks.talks.splits import shuffle_with_all_classes
from nebc_bayes.graph.affinity import transition_matrix
from nebc_bayes.graph.build import build_graph
from nebc_bayes.propagation import parametric_em

DATA = {"Pima": "pima", "Ionosphere": "ionosphere", "WDBC": "wdbc"}
GAMMAS = (0.4, 0.99)  # the talk gives none: the library's default, and a mean walk of 99 steps
# The talk's captions can also be read as giving it the same walk as Szummer and Jaakkola's method.
NEBC = [*(f"NeBC γ={gamma}" for gamma in GAMMAS), "NeBC lazy walk"]
TRANSDUCTIVE_TRIALS, TRANSDUCTIVE_LABELS = 20, (10, 20, 40, 60, 80)
INDUCTIVE_TRIALS, INDUCTIVE_LABELS, INDUCTIVE_UNLABELLED = 50, (10, 20, 30, 40), (20, 80, 200)
TEST_ROWS = 200


class TrainingSet:
    """Training rows with the graphs and walks on them, which do not depend on the labels."""

    def __init__(self, X):
        W = build_graph(X, "dense").affinity
        self.X, self.graph = X, build_graph(X, "knn", 10)
        self.lazy_walk = comparators.lazy_walk(W)
        self.walks = [*finite_walks(W, GAMMAS, WALK_STEPS), self.lazy_walk]

    def scores(self, y, queries=None):
        """Return each method's scores, positive for class 1, of the queries or the own rows."""
        X = self.X
        return {
            **{name: self._nebc(B, y, queries) for name, B in zip(NEBC, self.walks, strict=True)},
            "GRF": comparators.gaussian_random_field(X, y, queries, self.graph),
            "Szummer-Jaakkola": comparators.markov_walk(X, y, queries, self.lazy_walk),
            "TSVM": comparators.transductive_svm(X, y, queries),
            "Logistic GRF": comparators.logistic_random_field(X, y, queries, self.graph),
            "Logistic": comparators.logistic_regression(X, y, queries),
        }

    def _nebc(self, B, y, queries):
        # The two columns of θ share the penalty, so twice the ridge equals that on one vector.
        fit = parametric_em(B, self.X, y, ridge=2 * RIDGE, tol=1e-4)
        if not fit.converged:
            raise RuntimeError("EM did not converge, so its score would not be the method's.")
        if queries is None:
            return B @ fit.base_proba[:, 1] - 0.5
        weights = fit.theta[:, 1] - fit.theta[:, 0]
        return queries @ weights[:-1] + weights[-1]


def finite_walks(W, gammas, steps):
    """Return `walk_matrix(W, gamma, steps=steps)` for each γ, from one power of T.

    Summing the series, B = S + γ^t (I - S) T^t with S the endless walk.
    """
    T = transition_matrix(W).toarray()
    T[T < 1e-30] = 0  # beneath rounding, and slow once products of them turn subnormal
    identity, last = np.eye(len(T)), comparators.matrix_power(T, steps)
    return [
        np.maximum(
            np.linalg.solve(identity - gamma * T, (1 - gamma) * (identity - gamma**steps * last))
            + gamma**steps * last,
            0,
        )
        for gamma in gammas
    ]


def run_transductive():
    scores = _collect(_transductive_trials)
    text = _print(scores, f"{TRANSDUCTIVE_TRIALS} trials at each of {TRANSDUCTIVE_LABELS} labels")
    figure, panels = new_figure(1, len(DATA), (11, 4))
    for axes, name in zip(panels, DATA, strict=True):
        draw_curves(axes, scores.xs(name).droplevel("trial"))
        axes.set(title=name, xlabel="labelled rows")
    panels[0].set_ylabel("accuracy on the unlabelled rows, %")
    save(figure, "transductive", legend_from=panels[0])
    return {"transductive": text}


def run_inductive():
    scores = _collect(_inductive_trials)
    text = _print(
        scores, f"{INDUCTIVE_TRIALS} trials at each number of labelled and unlabelled rows"
    )
    fewest, most = min(INDUCTIVE_UNLABELLED), max(INDUCTIVE_UNLABELLED)
    gain = scores.xs(most, level="unlabelled") - scores.xs(fewest, level="unlabelled")
    print_table(_summary(gain), f"Gain in accuracy from {fewest} to {most} unlabelled rows")
    figure, grid = new_figure(len(DATA), len(INDUCTIVE_LABELS), (11, 8.5), sharey="row")
    for panels, name in zip(grid, DATA, strict=True):
        for axes, labels in zip(panels, INDUCTIVE_LABELS, strict=True):
            draw_curves(axes, scores.xs((name, labels)).droplevel("trial"))
            axes.set(title=f"{name}, {labels} labels", xlabel="unlabelled rows")
        panels[0].set_ylabel("accuracy on unseen rows, %")
    save(figure, "inductive", legend_from=grid[0, 0])
    return {"inductive": text}


def _transductive_trials(X, truth):
    training = TrainingSet(X)
    for labels in TRANSDUCTIVE_LABELS:
        for trial in range(TRANSDUCTIVE_TRIALS):
            order = shuffle_with_all_classes(truth, labels, np.random.default_rng([labels, trial]))
            scores, test = training.scores(keep_labels(truth, order[:labels])), order[labels:]
            accuracy = {name: _accuracy(s[test], truth[test]) for name, s in scores.items()}
            yield {"labels": labels, "trial": trial}, accuracy


def _inductive_trials(X, truth):
    for labels in INDUCTIVE_LABELS:
        for trial in range(INDUCTIVE_TRIALS):
            order = shuffle_with_all_classes(truth, labels, np.random.default_rng([labels, trial]))
            # One test set per trial, so that the numbers of unlabelled rows are compared in pairs.
            test = order[labels + max(INDUCTIVE_UNLABELLED) :][:TEST_ROWS]
            for unlabelled in INDUCTIVE_UNLABELLED:
                rows = order[: labels + unlabelled]
                y = keep_labels(truth[rows], np.arange(labels))
                scores = TrainingSet(X[rows]).scores(y, X[test])
                accuracy = {name: _accuracy(s, truth[test]) for name, s in scores.items()}
                yield {"labels": labels, "unlabelled": unlabelled, "trial": trial}, accuracy


def _accuracy(scores, truth):
    """Count an exact tie as half right."""
    return 100 * np.mean((1 + np.sign(scores) * (2 * truth - 1)) / 2)


def _collect(trials):
    keys, rows = [], []
    for name, source in DATA.items():
        for key, accuracy in trials(*load(source)):
            keys.append({"data": name, **key})
            rows.append(accuracy)
    return pd.DataFrame(rows, pd.MultiIndex.from_frame(pd.DataFrame(keys))).sort_index()


def _summary(scores):
    """Average over the settings within a trial number, which leaves independent values."""
    per_trial = scores.groupby(["data", "trial"]).mean()
    return per_trial.groupby("data").agg(mean_and_error).loc[list(DATA)].T


def _print(scores, setting):
    text = print_table(_summary(scores), f"Accuracy, % ± standard error; {setting}")
    for name in NEBC:
        lead = scores.drop(columns=NEBC).rsub(scores[name], axis=0)
        print_table(_summary(lead), f"Lead of {name} on the same splits")
    return text
