"""The README's picture."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.manifold import TSNE

import nebc_bayes as nb
from benchmarks.data import keep_labels, label_sets, load


def draw():
    X, truth = load("digits")
    y = keep_labels(truth, next(label_sets("digits", "5pc")))
    posterior = nb.DDDClassifier().fit(X, y).posterior_

    figure, axes = plt.subplots(1, 2, figsize=(11, 4), width_ratios=[3, 2], layout="constrained")
    nb.plots.plot_map(TSNE(random_state=0).fit_transform(X), posterior, ax=axes[0])
    axes[0].set(title="1,797 digits, 50 labels", xlabel="t-SNE", ylabel="", xticks=[], yticks=[])
    nb.plots.plot_class_counts(posterior, truth=np.bincount(truth[y < 0]), ax=axes[1])
    axes[1].set_title("How many of each?")
    figure.savefig(Path(__file__).parents[1] / "docs" / "figures" / "cover.png", dpi=110)
    return {}
