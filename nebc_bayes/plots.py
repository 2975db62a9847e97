"""Plots of a posterior. Each draws on `ax`, or on a new figure, and returns the axes.

Classes differ in marker as well as in colour, and the colours suit colour-blind readers.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.decomposition import PCA
from sklearn.utils.validation import check_is_fitted

from nebc_bayes._alignment import align_rows, index_of
from nebc_bayes._checks import check_base_probs, check_count, check_label_codes
from nebc_bayes._types import MatrixLike
from nebc_bayes.answers.class_shares import NO_GROUP
from nebc_bayes.answers.novelty import support_of
from nebc_bayes.answers.posterior import Posterior
from nebc_bayes.answers.unlabeled_groups import notable_groups
from nebc_bayes.graph.layout import layout

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes

    from nebc_bayes.answers.cross_check import CrossCheck
    from nebc_bayes.estimators.ddd_classifier import DDDClassifier

__all__ = [
    "plot_alpha_path",
    "plot_class_counts",
    "plot_cross_check",
    "plot_groups",
    "plot_map",
    "plot_reliability",
    "plot_shares",
    "plot_source_quality",
]

# Paul Tol's "muted" colours, reordered so that the first few differ most, and a dark grey.
_COLORS = (
    "#332288", "#CC6677", "#117733", "#DDCC77", "#88CCEE",
    "#882255", "#44AA99", "#999933", "#AA4499", "#555555",
)  # fmt: skip
_MARKERS = "os^Dv<>PXph"  # one more than the colours, so that 110 classes all differ
_BESIDE: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "frameon": False}
_MAX_LEGEND, _MAX_SOURCES = 20, 30
_MAX_POINTS = 20_000
_MAX_LAID_OUT = 2_000


def plot_map(X: MatrixLike, posterior: Posterior | np.ndarray, *, ax: Axes | None = None) -> Axes:
    """Map the rows by predicted class. Uncertain rows are hollow, and given labels are ringed.

    Args:
        X: (N, 2) coordinates. With more columns, their first two principal components are used.
        posterior: a `Posterior`, or (N, K) probabilities from any classifier.
    """
    ax = _axes(ax, (7, 5))
    index = posterior.index if isinstance(posterior, Posterior) else index_of(posterior)
    points, names = _plane(align_rows(X, index, "X"))
    if isinstance(posterior, Posterior):
        probs, classes, given = posterior.proba, posterior.classes, posterior.problem.y >= 0
    else:
        probs = check_base_probs(posterior, len(points))
        classes, given = np.arange(probs.shape[1]), np.zeros(len(probs), dtype=bool)
    _draw_rows(ax, points, probs, classes, given)
    ax.set(xlabel=names[0], ylabel=names[1])
    return ax


def plot_groups(
    model: DDDClassifier, embedding: MatrixLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """Map a `model` so that its graph's groups stand apart, and number those with no label.

    Args:
        embedding: (N, 2) coordinates of your own, such as a UMAP. By default up to 2,000 rows are
            placed by t-SNE on the graph's spectrum, where distances between groups mean little.
    """
    check_is_fitted(model)
    fit, ax = model.record_, _axes(ax, (7, 5))
    groups, size = notable_groups(fit), len(fit.rows.y)
    if embedding is None:
        support, order = support_of(fit), np.random.default_rng(0).permutation(size)
        labels = order[fit.rows.y[order] >= 0][: _MAX_LAID_OUT // 5]
        rows = pd.unique(np.concatenate([groups["row"], labels, order]))[:_MAX_LAID_OUT]
        points = np.full((size, 2), np.nan)
        points[rows] = layout(support.weights, support.node_of_row[rows])
        ax.set(xticks=[], yticks=[])
        ax.spines[["left", "bottom"]].set_visible(False)
    else:
        points, names = _plane(align_rows(embedding, fit.observed.index, "embedding"))
        ax.set(xlabel=names[0], ylabel=names[1])
    _draw_rows(ax, points, fit.proba, fit.rows.classes, fit.rows.y >= 0)
    for number, group in groups.iterrows():
        members = points[group["members"]]
        x, y = members[:_MAX_POINTS].T
        ax.scatter(x, y, 150, "#FFE3A3", linewidths=0, zorder=0)
        box = {"boxstyle": "round", "fc": "white", "ec": "#C98A00"}
        if np.isfinite(members).any():
            place = tuple(np.nanmedian(members, axis=0))
            ax.annotate(f"group {number + 1}: no label", place, ha="center", bbox=box, zorder=4)
    return ax


def plot_reliability(
    proba: ArrayLike,
    y_true: ArrayLike,
    *,
    label: str = "model",
    bins: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """Plot how often predictions are right against how sure they were. Call again to add a model.

    Args:
        proba: (n, K) probabilities of rows whose labels were hidden.
        y_true: (n,) their true classes, as column numbers. Rows marked -1 are skipped.
        bins: groups of equally many rows.
        label: the model's name in the legend.
    """
    ax = _axes(ax, (5, 4.5))
    y_true = align_rows(y_true, index_of(proba), "y_true")
    probs = check_base_probs(proba, np.size(y_true))
    truth = check_label_codes(y_true, *probs.shape)
    probs, truth = probs[truth >= 0], truth[truth >= 0]
    confidence, right = probs.max(axis=1), probs.argmax(axis=1) == truth
    groups = np.array_split(np.argsort(confidence), min(check_count(bins, "bins"), len(truth)))
    if not ax.lines:
        ax.plot([0, 1], [0, 1], "--", color="grey", lw=1, label="calibrated")
    style = _style(len(ax.lines) - 1)
    means = [(confidence[group].mean(), right[group].mean()) for group in groups]
    ax.plot(*np.transpose(means), label=_literal(label), **style)
    ax.set(xlabel="confidence", ylabel="share that is right", xlim=(0, 1.02), ylim=(0, 1.02))
    ax.legend(frameon=False, loc="lower right")
    return ax


def plot_class_counts(
    posterior: Posterior,
    *,
    level: float = 0.9,
    truth: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the `posterior` of each class's count among unlabelled rows, and any `truth`."""
    table = posterior.class_count_intervals(level)
    ax = _intervals(_axes(ax, (6, 1.5 + 0.3 * len(table))), table, "mean", level)
    if truth is not None:
        ax.plot(truth, np.arange(len(table)), "x", color=_COLORS[5], mew=2, label="true")
    ax.set(xlabel="unlabelled rows", ylabel="class")
    ax.legend(**_BESIDE)
    return ax


def plot_shares(shares: pd.DataFrame, *, level: float = 0.9, ax: Axes | None = None) -> Axes:
    """Plot `shares` from `class_shares` or `class_shares_of`, whose intervals have this level.

    One class's groups stand side by side.
    """
    parts = shares.index.to_frame(index=False).astype(object)
    if parts.columns[-1] == "class":
        parts = parts.iloc[
            np.argsort(pd.factorize(parts["class"])[0], kind="stable"),
            np.roll(range(parts.shape[1]), 1),
        ]
    names = parts.where(parts.notna(), NO_GROUP).map(str).agg(" · ".join, axis=1)
    shares = shares.iloc[parts.index]
    ax = _intervals(_axes(ax, (6, 1.5 + 0.3 * len(shares))), shares.set_axis(names), "mean", level)
    ax.set(xlabel="difference of the shares" if "p_greater" in shares else "share of the rows")
    ax.legend(**_BESIDE)
    return ax


def plot_source_quality(
    model: DDDClassifier, *, level: float = 0.9, ax: Axes | None = None
) -> Axes:
    """Plot the accuracy of a `model`'s 30 busiest sources, and each one's likeliest mistake."""
    table = model.source_quality(level).nlargest(_MAX_SOURCES, "votes")
    table = table.sort_values("accuracy", ascending=False)
    ax = _intervals(_axes(ax, (8, 1.5 + 0.3 * len(table))), table, "accuracy", level)
    rates = model.source_quality(confusions=True).query("`class` != vote")["mean"]
    worst = [(rates[name].idxmax(), rates[name].max()) for name in table.index]
    notes = [_literal(f"takes {rate:.0%} of {k} for {vote}") for (k, vote), rate in worst]
    side = ax.secondary_yaxis("right")
    side.set_yticks(range(len(table)), notes, color=_COLORS[-1])
    side.tick_params(length=0)
    side.spines[:].set_visible(False)
    ax.set(xlabel=f"share of its votes that are right, with a {level:.0%} interval", xlim=(0, 1))
    return ax


def plot_alpha_path(sweep: xr.Dataset, *, row: int | None = None, ax: Axes | None = None) -> Axes:
    """Plot a `sweep` from `sweep_alpha`: its distances, or the class probabilities of one row."""
    ax = _axes(ax, (6.5, 4))
    path = sweep.sel(alpha=(sweep["alpha"] > 0) & np.isfinite(sweep["alpha"]))
    if row is None:
        curves = {
            "distance_to_zero": "exact to the limit α = 0",
            "distance_to_infinity": "exact to the limit α = ∞",
            "gap": "ρ/λ to exact",
        }
        for number, (name, label) in enumerate(curves.items()):
            ax.plot(path["alpha"], path[name].where(path[name] > 0), label=label, **_style(number))
        ax.set(yscale="log", ylabel="largest difference in probability")
    else:
        probs = path["proba"].sel(row=row)
        for k, name in enumerate(path["class"].values):
            exact, approximate = (probs.sel(sampler=s)[:, k] for s in ("collapsed", "rho_lambda"))
            ax.plot(path["alpha"], exact, label=f"class {_literal(name)}", **_style(k))
            ax.plot(path["alpha"], approximate, ":", color=_style(k)["color"])
        ax.plot([], [], ":", color="grey", label="the same by ρ/λ")
        ax.set(ylabel=f"class probability of row {row}")
    ax.set(xscale="log", xlabel="α")
    ax.legend(**_BESIDE)
    return ax


def plot_cross_check(check: CrossCheck, *, ax: Axes | None = None) -> Axes:
    """Plot each sampler's difference from the collapsed one in a `check`, by row and class."""
    ax = _axes(ax, (6.5, 4))
    exact = check.posteriors["collapsed"]
    rows = exact.unlabelled
    reference = exact.proba[rows].ravel()
    ax.axhline(0, color="grey", lw=1)
    others = [name for name in check.posteriors if name != "collapsed"]
    for number, name in enumerate(others):
        pair = f"{name} vs collapsed" if name == "rho_lambda" else f"collapsed vs {name}"
        gaps = check.posteriors[name].proba[rows].ravel() - reference
        label = f"{name} ({check.table.loc[pair, 'verdict']})"
        ax.plot(reference, gaps, ls="", ms=3.5, alpha=0.6, mew=0, label=label, **_style(number))
    ax.set(xlabel="probability by the collapsed sampler", ylabel="difference from it")
    ax.legend(frameon=False, markerscale=2)
    return ax


def _intervals(ax: Axes, table: pd.DataFrame, middle: str, level: float) -> Axes:
    positions = np.arange(len(table))
    interval = {"color": _COLORS[4], "lw": 6, "label": f"{level:.0%} interval"}
    ax.hlines(positions, table["lower"], table["upper"], **interval)  # type: ignore[arg-type]
    ax.plot(table[middle], positions, "o", color=_COLORS[0], label="expected")
    ax.set_yticks(positions, [_literal(name) for name in table.index])
    ax.set_ylim(len(table) - 0.5, -0.5)
    return ax


def _draw_rows(
    ax: Axes, points: np.ndarray, probs: np.ndarray, classes: np.ndarray, given: np.ndarray
) -> None:
    if len(points) != len(probs):
        raise ValueError(f"X has {len(points)} rows, but the posterior has {len(probs)}.")
    shown = given | (np.random.default_rng(0).random(len(probs)) < _MAX_POINTS / len(probs))
    shown &= np.isfinite(points).all(axis=1)
    predicted, uncertain = probs.argmax(axis=1), probs.max(axis=1) < 0.7
    x, y = points.T
    size = float(np.clip(20_000 / max(shown.sum(), 1), 3, 22))
    ring = 55 if given.sum() <= 60 else 1.3 * size
    for k, name in enumerate(classes):
        color, marker = _style(k).values()
        rows = shown & (predicted == k)
        sure, unsure, known = rows & ~uncertain & ~given, rows & uncertain, rows & given
        opacity = probs[sure, k] ** 3 * 0.85 if sure.any() else None
        ax.scatter(x[sure], y[sure], size, color, marker=marker, alpha=opacity, linewidths=0)
        ax.scatter(x[unsure], y[unsure], 1.6 * size, "none", marker=marker, ec=color, lw=0.7)
        ax.scatter(x[known], y[known], ring, color, marker=marker, edgecolors="k", zorder=3)
        if len(classes) <= _MAX_LEGEND:
            ax.scatter([], [], 30, color, marker=marker, label=_literal(name))
    ax.scatter([], [], 30, "none", edgecolors="grey", label="under 70% sure")
    if given.any():
        ax.scatter([], [], 55, "lightgrey", edgecolors="k", label="given label")
    title = "predicted class" + ("" if shown.all() else f"\n({shown.sum():,} rows shown)")
    ax.legend(title=title, **_BESIDE)


def _axes(ax: Axes | None, size: tuple[float, float]) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _style(number: int) -> dict[str, Any]:
    return {"color": _COLORS[number % len(_COLORS)], "marker": _MARKERS[number % len(_MARKERS)]}


def _literal(name: object) -> str:
    """Matplotlib reads $ as mathematics, and hides a label that starts with an underscore."""
    text = str(name).replace("$", r"\$")
    return " " + text if text.startswith("_") else text


def _plane(X: MatrixLike) -> tuple[np.ndarray, list[str]]:
    if np.ndim(X) != 2 or np.shape(X)[1] == 0:
        raise ValueError(f"X must have one row per point, got shape {np.shape(X)}.")
    width = np.shape(X)[1]
    if width > 2:
        points = np.asarray(PCA(2, random_state=0).fit_transform(X))
        return points, ["principal component 1", "principal component 2"]
    names = [_literal(name) for name in getattr(X, "columns", ["column 0", "column 1"][:width])]
    points = np.asarray(X.toarray() if hasattr(X, "toarray") else X, dtype=float)
    if width == 1:
        return np.column_stack([points, np.arange(len(points))]), [*names, "row number"]
    return points, names
