"""Which experts suit the data. The choice rests on the form of X, never on the labels."""

import numpy as np

from nebc_bayes.bases.axes import sample_of
from nebc_bayes.bases.experts import outside
from nebc_bayes.bases.experts.degree import degree_expert
from nebc_bayes.bases.experts.diffused import diffused_expert
from nebc_bayes.bases.experts.expert import Expert, Task
from nebc_bayes.bases.experts.linear import features_of, linear_expert
from nebc_bayes.bases.experts.links import links_expert
from nebc_bayes.bases.experts.neighbor_mean import neighbors_expert
from nebc_bayes.bases.experts.projections import (
    Coordinates,
    components,
    rank_for,
    topics,
)
from nebc_bayes.bases.experts.relevance import relevance_expert
from nebc_bayes.graph.affinity import normalize_rows
from nebc_bayes.graph.topics import word_columns


def further_experts(task: Task) -> dict[str, Expert]:
    """Return, by name, the experts that stand beside the graph's."""
    data, experts = task.data, {}
    if data.points is not None:
        plain = np.ones(data.points.shape[1], dtype=bool)
        views, sample = {}, data.points[sample_of(np.arange(len(task.y)))]
        for name, span in data.vector_columns.items():
            plain[span] = False
            words = data.points[:, span].min() >= 0
            views[f"text: {name}"] = _coordinates(task, np.arange(len(plain))[span], words, False)
        if len(columns := np.flatnonzero(plain)):
            cells = sample if plain.all() else sample[:, columns]
            words = cells.min() >= 0 and word_columns(cells) is not None
            views["topics" if words else "linear"] = view = _coordinates(task, columns, words, True)
            if view is not None:
                experts["relevance"] = relevance_expert(task, view.columns)
        for name, view in views.items():
            if view is not None:
                experts[name] = linear_expert(task, "linear" if name == "linear" else "text", view)
                if data.graph.geometry is None:
                    experts |= _averaged(task, view, f" ({name})" if len(views) > 1 else "")
    if data.graph.geometry is None:
        step = normalize_rows(data.graph.affinity)
        if (links := links_expert(task, step)) is not None:
            experts |= {"links": links, "degree": degree_expert(task, step)}
    if data.prior_proba is not None:
        experts[outside.KIND] = outside.outside_expert(data.prior_proba)
    return experts


def _coordinates(task: Task, columns: np.ndarray, words: bool, scale: bool) -> Coordinates | None:
    if words:
        return topics(task.points, columns, task.constants.topic_power, rank_for(len(task.y)))
    return components(task.points, columns, standardize=scale)


def _averaged(task: Task, view: Coordinates, suffix: str) -> dict[str, Expert]:
    own = features_of(task.points, view)(np.arange(len(task.y)))[:, :-1]
    step = normalize_rows(task.data.graph.affinity).astype(np.float32)
    return {
        f"diffused{suffix}": diffused_expert(task, view, own, step),
        f"neighbors{suffix}": neighbors_expert(task, view, own, step),
    }
