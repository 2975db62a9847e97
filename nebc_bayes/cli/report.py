"""One self-contained HTML page about a fit."""

import base64
import io
import warnings
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nebc_bayes.answers.unlabeled_groups import notable_groups
from nebc_bayes.cli import analyses
from nebc_bayes.cli.intake import Intake
from nebc_bayes.cli.page import thumbnails
from nebc_bayes.cli.wording import as_flags, printable
from nebc_bayes.estimators.ddd_classifier import DDDClassifier
from nebc_bayes.estimators.multi_label import MultiLabelDDD
from nebc_bayes.plots import plot_class_counts, plot_groups, plot_shares, plot_source_quality

_NUM_ROWS = 10
_NUM_CONTEXT_COLUMNS = 3
_MAX_PLOTTED_CLASSES = 30
_LABELS_PER_BIN = 10
_MAX_BINS = 5
_THUMBNAIL, _THUMBNAILS_BYTES = 192, 300_000
_SUSPECT = 0.1  # the chance of being wrong from which a label is listed


def write_report(
    path: Path,
    title: str,
    data: Intake,
    model: DDDClassifier | MultiLabelDDD,
    answers: pd.DataFrame,
    level: float,
    warned: list[str],
) -> None:
    answers, unlabelled = answers.assign(given=data.labels), answers[data.labels.isna()]
    chances = answers["label_doubt"].dropna().sort_values(ascending=False, kind="stable")
    suspects = chances[chances > _SUSPECT]
    columns = [rule.column for rule in sorted(data.rules, key=lambda rule: not rule.is_direction)]
    hidden = data.table.layout.hidden or ()
    context = [name for name in columns if name not in hidden][:_NUM_CONTEXT_COLUMNS]
    parts, tagged = getattr(model, "estimators_", [model]), isinstance(model, MultiLabelDDD)
    weights = pd.DataFrame(part.base_weights_ for part in parts).fillna(0).mean()

    def rows(numbers: pd.Index) -> list[dict[str, object]]:
        cells = data.table.take(numbers[:_NUM_ROWS]).texts(context)
        pictures = thumbnails(data, cells.index, _THUMBNAIL, _THUMBNAILS_BYTES)
        return [
            {"number": n, "cells": cells.loc[n], "pictures": pictures, **answers.loc[n]}
            for n in cells.index
        ]

    if isinstance(model, MultiLabelDDD):
        shares = [analyses.shares(model, data, level)]
        if (by := analyses.groups(data)) is not None:
            shares.append(analyses.shares(model, data, level, by=by.agg(" · ".join, axis=1)))
        own = {"shares": [table.to_dict("index") for table in shares]}
    else:
        own = _of_classes(data, model, level, rows)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"percent": _percent, "count": "{:,.0f}".format}
    template = files("nebc_bayes.cli").joinpath("report.html").read_text(encoding="utf-8")
    page = environment.from_string(template).render(
        title=title,
        level=f"{100 * level:g}%",
        num_rows=len(answers),
        num_unlabelled=len(unlabelled),
        num_sure=(unlabelled["confidence"] >= level).sum(),
        num_far=answers["far"].sum(),
        num_unreached=answers["unreached"].sum(),
        reliability=_reliability(parts).to_dict("records"),
        experts=weights[weights > 0].sort_values(ascending=False).to_dict(),
        context=context,
        queries=rows(answers["query_rank"].dropna().sort_values().index),
        suspects=rows(suspects.index),
        num_suspects=len(suspects),
        num_checked=len(chances),
        chains_agree=not any(part.posterior_.trouble for part in parts),
        summary=as_flags(model.summary(not tagged, level=level)).splitlines(),
        account=data.account(50),
        warned=warned,
        named=data.named,
        **own,
    )
    path.write_text(printable(page), encoding="utf-8")


def _of_classes(data: Intake, model: DDDClassifier, level: float, rows: Callable) -> dict[str, Any]:
    posterior, unlabelled = model.posterior_, model.posterior_.unlabelled
    counts, y = posterior.class_count_intervals(level), model.rows_.y
    counts["labelled"] = posterior.observed.covers @ np.bincount(
        y[y >= 0], minlength=len(model.classes_)
    )
    groups, plane = notable_groups(model.record_), _own_plane(data, model)
    typical = rows(data.labels.index[groups["row"]])
    count_plot = source_plot = share_plot = None
    if {"by", "weights"} & {*data.named} and len(counts) <= _MAX_PLOTTED_CLASSES:
        shares = analyses.shares(model, data, level, by=(by := analyses.groups(data)))
        if by is not None:
            largest = by.value_counts().index[: 3 * _MAX_PLOTTED_CLASSES // len(counts)]
            shares = shares[
                pd.MultiIndex.from_frame(shares.index.to_frame().iloc[:, :-1]).isin(largest)
            ]
        share_plot = _image(lambda ax: plot_shares(shares, level=level, ax=ax), 1 + len(shares) / 5)
    if (votes := model.rows_.observed.votes) is not None:
        height = 1 + 0.3 * min(len(votes.sources), 30)
        source_plot = _image(lambda ax: plot_source_quality(model, level=level, ax=ax), height)
    if len(unlabelled) and len(counts) <= _MAX_PLOTTED_CLASSES:
        height = 1 + 0.3 * len(counts)
        count_plot = _image(lambda ax: plot_class_counts(posterior, level=level, ax=ax), height)
    return {
        "accuracy": dict(posterior.expected_accuracy(level)) if len(unlabelled) else None,
        "map": _image(lambda ax: plot_groups(model, plane, ax=ax), 5),
        "laid_out": plane is None,
        "drawn_in": plane is not None and "map" not in data.named,
        "groups": list(zip(groups.to_dict("records"), typical, strict=True)),
        "design": as_flags(model.design_note()),
        "count_plot": count_plot,
        "source_plot": source_plot,
        "share_plot": share_plot,
        "counts": counts.to_dict("index"),
    }


def _own_plane(data: Intake, model: DDDClassifier) -> pd.DataFrame | None:
    """Return the columns that were named, or the only features, with far rows drawn in."""
    if "map" in data.named:
        return data.numbers("map")
    if data.features.shape[1] > 2 or any(rule.kind != "number" for rule in data.rules):
        return None
    usual = data.features[~model.far_]
    return data.features.clip(usual.min(), usual.max(), axis=1)


def _reliability(models: list[DDDClassifier]) -> pd.DataFrame:
    """Set held-out labels' confidence beside their hits, in groups of equally many."""
    checks = [(m.record_.label_check, m.rows_.y) for m in models]
    checked = [(check.probs, y[check.rows]) for check, y in checks if check.probs is not None]
    if sum(len(given) for _, given in checked) < _LABELS_PER_BIN:
        return pd.DataFrame()
    probs, given = map(np.concatenate, zip(*checked, strict=True))
    confidence, hits = probs.max(axis=1), probs.argmax(axis=1) == given
    count = min(len(hits) // _LABELS_PER_BIN, _MAX_BINS)
    bins = np.array_split(np.argsort(confidence, kind="stable"), count)
    lines = [(len(b), hits[b].sum(), confidence[b].mean()) for b in bins]
    table = pd.DataFrame(lines, columns=["labels", "right", "confidence"])
    return table.assign(share=table["right"] / table["labels"])


def _image(draw: Callable[[Axes], Axes], height: float) -> str:
    """Return a plot as a data address. Its text stays text, so the browser finds the glyphs."""
    style = matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "nebc-bayes"})
    with style, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|.*constrained_layout")
        figure, buffer = Figure((8, height), layout="constrained"), io.StringIO()
        for points in draw(figure.subplots()).collections:
            points.set_rasterized(np.shape(points.get_offsets())[0] > 200)
        figure.savefig(buffer, format="svg", dpi=200, metadata={"Date": None, "Creator": None})
    image = printable(buffer.getvalue()).encode()
    return "data:image/svg+xml;base64," + base64.b64encode(image).decode()


def _percent(share: float) -> str:
    """Round, but never to a certainty."""
    return ">99%" if 0.995 <= share < 1 else "<1%" if 0 < share < 0.005 else f"{share:.0%}"
