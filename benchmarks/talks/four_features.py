"""Learning W from 4 labels, where two of four features are clustered but irrelevant."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.special import entr

from benchmarks.data import keep_labels
from benchmarks.talks.report import COLORS, MARKERS, mean_and_error, new_figure, print_table, save
from benchmarks.talks.splits import labels_per_class
from benchmarks.talks.synthetic import four_features
from nebc_bayes.graph.build import build_graph
from nebc_bayes.propagation import harmonic_function, label_entropy, learn_length_scales

SEEDS = range(10)
SMOOTHINGS = (0, 1e-3, 1e-2)
SHOWN_SMOOTHING = 1e-3  # the library's default
NARROW = 0.08  # about the least shared scale at which the clusters' weights do not underflow
SCALES = ["σ1", "σ2", "σ3", "σ4"]
# The talk's result holds in a trial if both irrelevant scales are this many times both relevant
# ones, and the accuracy is at least this. Its own ratio is 70.
LEAST_RATIO, LEAST_ACCURACY = 5, 90


def labels_at_random(seed):
    X, truth, _ = four_features(seed, clusters=4)
    return X, truth, keep_labels(truth, labels_per_class(truth, 2, np.random.default_rng(seed)))


def labels_in_each_cluster(seed):
    """The favourable layout: each irrelevant cluster has labels of both classes."""
    X, truth, cluster = four_features(seed, clusters=2)
    rows = labels_per_class(2 * cluster + truth, 1, np.random.default_rng(seed))
    return X, truth, keep_labels(truth, rows)


LAYOUTS = {
    "Four clusters, labels at random": labels_at_random,
    "Two clusters, both classes labelled in each": labels_in_each_cluster,
}


def run():
    texts, markers = {}, dict(zip(LAYOUTS, ["neutral", "favourable"], strict=True))
    figure, panels = new_figure(len(LAYOUTS), 4, (13, 7))
    for row, (name, problem) in zip(panels, LAYOUTS.items(), strict=True):
        trials = pd.DataFrame(trial for seed in SEEDS for trial in _trials(seed, *problem(seed)))
        texts[markers[name]] = print_table(
            _summary(trials), f"{name}: means over {len(SEEDS)} seeds"
        )
        for smoothing, part in trials.groupby("ε"):
            text = print_table(_by_seed(part), f"{name}: ε = {smoothing:g}")
            if smoothing == SHOWN_SMOOTHING:
                texts[f"{markers[name]}-seeds"] = text
        print_table(_narrow_entropies(problem), f"{name}: mean entropy at a shared σ of {NARROW}")
        _draw_problem(row[:3], *problem(SEEDS[0]))
        _draw_scales(row[3], trials.query("scales == 'per feature' and ε == @SHOWN_SMOOTHING"))
        row[0].set_ylabel(f"{name}\nfeature 2")
    save(figure, "four-features", legend_from=panels[0, 3])
    return texts


def _trials(seed, X, truth, y):
    def accuracy(proba):
        return 100 * np.mean((proba.argmax(axis=1) == truth)[y < 0])

    # The last is told which features matter. It shows the entropy of the answer that is wanted.
    settings = [("per feature", X, False), ("shared", X, True), ("1 and 2 only", X[:, :2], True)]
    for smoothing in SMOOTHINGS:
        for name, points, shared in settings:
            fit = learn_length_scales(points, y, smoothing=smoothing, shared=shared)
            scales = np.append(fit.length_scales, [np.inf] * (4 - points.shape[1]))
            own = accuracy(label_entropy(points, y, fit.length_scales, smoothing=smoothing).proba)
            sparse = harmonic_function(build_graph(points / fit.length_scales).affinity, y)
            yield {
                "seed": seed,
                "scales": name,
                "ε": smoothing,
                **dict(zip(SCALES, scales, strict=True)),
                "entropy": fit.entropy,
                "accuracy": own,
                "on 10-NN": accuracy(sparse.proba),
                "held": min(scales[2:]) >= LEAST_RATIO * max(scales[:2]) and own >= LEAST_ACCURACY,
                "converged": fit.converged,
            }


def _entropy(X, y, scale, smoothing):
    """`label_entropy` only approximates ε = 0, which shows at narrow scales. This is exact."""
    if smoothing > 0:
        return label_entropy(X, y, scale, smoothing=smoothing).value
    f = harmonic_function(np.exp(-cdist(X, X, "sqeuclidean") / scale**2), y).proba
    return entr(f[y < 0]).sum(axis=1).mean()


def _narrow_entropies(problem):
    problems = [problem(seed) for seed in SEEDS]
    means = {
        smoothing: f"{np.mean([_entropy(X, y, NARROW, smoothing) for X, _, y in problems]):.3f}"
        for smoothing in SMOOTHINGS
    }
    return pd.Series(means, name="entropy").rename_axis("ε").to_frame()


def _summary(trials):
    columns = {
        "entropy": lambda values: f"{values.mean():.3f}",
        "accuracy": mean_and_error,
        "on 10-NN": mean_and_error,
        "held": "sum",
        "converged": "sum",
    }
    return trials.groupby(["ε", "scales"], sort=False).agg(columns).reset_index("scales")


def _by_seed(trials):
    parts = {name: part.set_index("seed") for name, part in trials.groupby("scales")}
    each = parts["per feature"]
    shared = parts["shared"][["σ1", "entropy", "accuracy"]].rename(columns={"σ1": "σ"})
    table = each[[*SCALES, "entropy", "accuracy"]].join(shared.add_prefix("shared "))
    table["entropy, 1 and 2 only"] = parts["1 and 2 only"]["entropy"]
    digits = table.map(lambda value: f"{value:.0f}" if value >= 100 else f"{value:.3g}")
    return digits.assign(held=np.where(each["held"], "yes", "no"))


def _draw_problem(panels, X, truth, y):
    for axes, columns, title in [
        (panels[0], [0, 1], "relevant"),
        (panels[1], [2, 3], "irrelevant"),
    ]:
        for k in (0, 1):
            points = X[truth == k][:, columns].T
            axes.plot(*points, MARKERS[k], color=COLORS[k], markersize=3, label=f"class {k}")
        axes.plot(*X[y >= 0][:, columns].T, "k*", markersize=11, label="labelled")
        names = [f"feature {column + 1}" for column in columns]
        axes.set(title=f"Seed {SEEDS[0]}: {title} features", xlabel=names[0], ylabel=names[1])
    panels[1].legend(loc="center", fontsize=8)

    scales = np.geomspace(NARROW, 5, 30)
    for smoothing, color, style in zip(SMOOTHINGS, COLORS[2:], ["-", "--", ":"], strict=False):
        entropy = [_entropy(X, y, scale, smoothing) for scale in scales]
        panels[2].plot(scales, entropy, style, color=color, label=f"ε = {smoothing}")
    panels[2].set(title=f"Seed {SEEDS[0]}: one shared scale", xscale="log", ylim=(0, 0.72))
    panels[2].set(xlabel="σ", ylabel="entropy per row, nats")
    panels[2].legend(loc="lower right", fontsize=8)


def _draw_scales(axes, trials):
    for name, marker in zip(SCALES, "os^v", strict=True):
        kind, color = ("relevant", COLORS[2]) if name in SCALES[:2] else ("irrelevant", "black")
        style = {"color": color, "fillstyle": "none", "label": f"{name}, {kind}"}
        axes.plot(trials["seed"], trials[name], marker, **style)
    axes.set(title=f"ε = {SHOWN_SMOOTHING:g}: held in {trials['held'].sum()} of {len(trials)}")
    axes.set(xlabel="seed", ylabel="learned scale", xticks=list(SEEDS), yscale="log")
