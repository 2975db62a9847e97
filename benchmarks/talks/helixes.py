"""Label iteration on two helixes, from one label each."""

import numpy as np
import pandas as pd

from benchmarks.data import keep_labels
from benchmarks.talks.report import COLORS, mean_and_error, new_figure, print_table, save
from benchmarks.talks.splits import labels_per_class
from benchmarks.talks.synthetic import two_helixes
from nebc_bayes.graph.build import build_graph
from nebc_bayes.propagation import label_iteration

GAMMA = 0.99
SEEDS = range(10)
STEPS = (5, 20, 100, None)
GRAPHS = {"10 nearest neighbours": "knn", "the talk's step size": "dense"}
UNDECIDED = 1e-12  # a probability this near 1/2 is rounding, and is not counted as right


def run():
    rows = [row for seed in SEEDS for row in _trial(seed)]
    table = pd.DataFrame(rows).groupby("graph", sort=False).agg(mean_and_error)
    text = print_table(
        table, f"Unlabelled rows that lean to their own class, %; {len(SEEDS)} seeds"
    )
    _draw()
    return {"helixes": text}


def _problem(seed):
    X, truth = two_helixes(seed)
    return X, truth, keep_labels(truth, labels_per_class(truth, 1, np.random.default_rng(seed)))


def _trial(seed):
    X, truth, y = _problem(seed)
    for name, kind in GRAPHS.items():
        W = build_graph(X, kind).affinity
        row = {"graph": name}
        for steps in STEPS:
            own = label_iteration(W, y, GAMMA, steps=steps).proba[np.arange(len(y)), truth]
            row[_title(steps)] = 100 * np.mean(own[y < 0] > 0.5 + UNDECIDED)
        yield row


def _draw():
    X, _, y = _problem(SEEDS[0])
    W, side_view = build_graph(X).affinity, X[:, [2, 0]]
    figure, panels = new_figure(2, 2, (10, 5), sharex=True, sharey=True)
    for axes, steps in zip(panels.flat, STEPS, strict=True):
        lean = label_iteration(W, y, GAMMA, steps=steps).proba[:, 1] - 0.5
        side = np.where(np.abs(lean) > UNDECIDED, lean > 0, -1)
        for value, name, color in [
            (-1, "undecided", "#BBBBBB"),
            (0, "leans to class 0", COLORS[0]),
            (1, "leans to class 1", COLORS[1]),
        ]:
            axes.plot(*side_view[side == value].T, ".", color=color, markersize=5, label=name)
        axes.plot(*side_view[y >= 0].T, "k*", markersize=12, label="labelled")
        axes.set(title=_title(steps), xlabel="along the axis", ylabel="across the axis")
        axes.label_outer()
    save(figure, "helixes", legend_from=panels[0, 0])


def _title(steps):
    return "equation (7)" if steps is None else f"{steps} steps"
