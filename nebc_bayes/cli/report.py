"""One self-contained HTML page about a fit."""

import base64
import io
import warnings
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

import jinja2
import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.decomposition import TruncatedSVD

from nebc_bayes.cli.intake import Intake
from nebc_bayes.cli.wording import as_flags
from nebc_bayes.estimators.ddd import DDDClassifier
from nebc_bayes.plots import plot_class_counts, plot_map

_NUM_ROWS = 10
_NUM_CONTEXT_COLUMNS = 3
_MAX_PLOTTED_CLASSES = 30
_SUSPECT = 0.1  # twice the prior chance that a label is wrong


def write_report(
    path: Path,
    title: str,
    data: Intake,
    model: DDDClassifier,
    answers: pd.DataFrame,
    level: float,
    warned: list[str],
) -> None:
    posterior, unlabelled = model.posterior_, answers[answers["given"].isna()]
    counts = posterior.class_count_intervals(level)
    counts["labelled"] = answers["given"].value_counts()
    chances = answers["label_doubt"].dropna().sort_values(ascending=False, kind="stable")
    suspects = chances[chances > _SUSPECT]
    identifiers = [name for name, why in data.left_out.items() if why == "identifier"]
    context = [*identifiers, *(rule.column for rule in data.rules)][:_NUM_CONTEXT_COLUMNS]

    def rows(numbers: pd.Index) -> list[dict[str, object]]:
        return [
            {"number": n, "cells": data.table.text.loc[n, context].tolist(), **answers.loc[n]}
            for n in numbers[:_NUM_ROWS]
        ]

    count_plot = None
    if len(unlabelled) and len(counts) <= _MAX_PLOTTED_CLASSES:
        height = 1 + 0.3 * len(counts)
        count_plot = _image(lambda ax: plot_class_counts(posterior, level=level, ax=ax), height)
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
        accuracy=dict(posterior.expected_accuracy(level)) if len(unlabelled) else None,
        map=_image(lambda ax: plot_map(_coordinates(data, model), posterior, ax=ax), 5),
        count_plot=count_plot,
        counts=counts.to_dict("index"),
        context=context,
        queries=rows(answers["query_rank"].dropna().sort_values().index),
        suspects=rows(suspects.index),
        num_suspects=len(suspects),
        num_checked=len(chances),
        chains_agree=posterior.diagnostics.ok,
        summary=as_flags(model.summary()).splitlines(),
        account=data.account(limit=50),
        warned=warned,
    )
    path.write_text(page, encoding="utf-8")


def _coordinates(data: Intake, model: DDDClassifier) -> pd.DataFrame:
    """Return the features as the graph sees them, with far rows drawn in to the others' edge."""
    if any(rule.is_direction for rule in data.rules):
        return pd.DataFrame(TruncatedSVD(2, random_state=0).fit_transform(data.points()))
    features, usual = data.features, data.features[~model.far_]
    features = features.clip(usual.min(), usual.max(), axis=1) if model.far_.any() else features
    if features.shape[1] <= 2 or model.length_scales is None:
        return features
    return (features - features.median()) / np.asarray(model.length_scales)


def _image(draw: Callable[[Axes], Axes], height: float) -> str:
    """Return a plot as a data address. Its text stays text, so the browser finds the glyphs."""
    style = matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "nebc-bayes"})
    with style, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|.*constrained_layout")
        figure, buffer = Figure((8.5, height), layout="constrained"), io.BytesIO()
        for points in draw(figure.subplots()).collections:
            points.set_rasterized(np.shape(points.get_offsets())[0] > 200)
        figure.savefig(buffer, format="svg", dpi=200, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def _percent(share: float) -> str:
    """Round, but never to a certainty."""
    return ">99%" if 0.995 <= share < 1 else "<1%" if 0 < share < 0.005 else f"{share:.0%}"
