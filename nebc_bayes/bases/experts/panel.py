"""Which experts suit the data. The choice rests on the form of X, never on the labels."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from nebc_bayes.bases.axes import sample_of
from nebc_bayes.bases.experts.expert import Expert, LogLink, Task
from nebc_bayes.bases.experts.linear import (
    Coordinates,
    components,
    linear_expert,
    rank_for,
    topics,
    word_columns,
)
from nebc_bayes.bases.experts.network import feature_experts, link_experts
from nebc_bayes.bases.experts.relevance import relevance_expert
from nebc_bayes.bases.protocol import NewRows

OUTSIDE = "prior_proba"
_FLOOR = 0.01  # of the uniform probability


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
                    suffix = f" ({name})" if len(views) > 1 else ""
                    experts |= {k + suffix: e for k, e in feature_experts(task, view).items()}
    if data.graph.geometry is None:
        experts |= link_experts(task)
    if data.prior_proba is not None:
        experts[OUTSIDE] = outside_expert(data.prior_proba)
    return experts


def _coordinates(task: Task, columns: np.ndarray, words: bool, scale: bool) -> Coordinates | None:
    if words:
        return topics(task.points, columns, task.constants.topic_power, rank_for(len(task.y)))
    found = components(task.points, columns, standardize=scale)
    return found and found._replace(reach=task.constants.reach)


class GivenProbabilities(NamedTuple):
    def __call__(self, new_rows: NewRows) -> Float[np.ndarray, "n K"]:
        assert new_rows.prior_proba is not None  # the estimator has checked
        return new_rows.prior_proba


def outside_expert(proba: Float[np.ndarray, "N K"]) -> Expert:
    """Another model has not seen the labels, so none is held out of its probabilities."""
    outputs, log_link = proba.astype(np.float32), LogLink(1e-6, _FLOOR / proba.shape[1])
    return Expert(OUTSIDE, outputs, lambda _, j: outputs[j], log_link, GivenProbabilities(), None)
