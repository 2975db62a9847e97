"""The harmonic function on handwritten 1s, 2s and 3s, with and without rebalancing."""

import numpy as np
import pandas as pd

from benchmarks.data import keep_labels, load
from benchmarks.talks.report import draw_curves, mean_and_error, new_figure, print_table, save
from benchmarks.talks.splits import shuffle_with_all_classes
from nebc_bayes.graph.build import build_graph
from nebc_bayes.propagation import harmonic_function

DATA = {"MNIST": "mnist5k", "UCI digits": "digits"}
LABELS = (3, 6, 12, 24, 48)
TRIALS = 20
BALANCES = {"mass": "mass", "constraint": "constraint", "virtual nodes": "virtual_nodes"}


def run():
    texts = {}
    figure, panels = new_figure(1, len(DATA), (10, 4.4), sharey=True)
    for axes, (name, source) in zip(panels, DATA.items(), strict=True):
        X, digit = load(source)
        chosen = np.isin(digit, [1, 2, 3])
        scores = pd.DataFrame(_trials(X[chosen], digit[chosen] - 1)).set_index("labels")
        texts[source] = print_table(
            scores.groupby("labels").agg(mean_and_error).T,
            f"{name}, {chosen.sum()} images. Accuracy by number of labels, %; {TRIALS} trials",
        )
        axes.set(title=f"{name}: 1, 2 and 3", xlabel="labelled images", xscale="log")
        axes.minorticks_off()
        draw_curves(axes, scores)
    panels[0].set_ylabel("accuracy on the unlabelled images, %")
    save(figure, "digits", legend_from=panels[0])
    return texts


def _trials(X, truth):
    W = build_graph(X).affinity
    known = np.bincount(truth) / len(truth)
    settings = {
        "no rebalancing": {},
        "mass, q from labels": {"balance": "mass"},  # the talk's rule
        **{
            f"{name}, q known": {"balance": balance, "class_proportions": known}
            for name, balance in BALANCES.items()
        },
    }
    for labels in LABELS:
        for trial in range(TRIALS):
            order = shuffle_with_all_classes(truth, labels, np.random.default_rng([labels, trial]))
            y = keep_labels(truth, order[:labels])
            row = {"labels": labels}
            for name, options in settings.items():
                result = harmonic_function(W, y, **options)
                if not result.converged:
                    raise RuntimeError(f"{name} did not converge with {labels} labels.")
                row[name] = 100 * np.mean((result.proba.argmax(axis=1) == truth)[y < 0])
            yield row
