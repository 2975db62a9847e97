"""Is this row unlike everything that has a label?

Its deficit of support is compared with that of labelled rows whose own label was held out. Novelty
is about the share of those that are better supported, by a logistic law fitted to them. A row
that lies unusually far from its neighbours has its odds of being novel raised further.
"""

import numpy as np
from jaxtyping import Float
from scipy.special import expit

from nebc_bayes.answers.support import Support, WalkRule, label_support
from nebc_bayes.graph.build import Attachment, Graph
from nebc_bayes.inference.fit import Fit, once_per_fit

WALK = WalkRule(edge_power=0.5, patience=2.0)  # fitted in `benchmarks/novelty.py`
# Set by judgement: the log odds of remoteness at which a row's novelty is at least a half. The
# margin is lower for new rows, as only distance can reveal a class that the fit never saw.
FITTED_ROW_MARGIN, NEW_ROW_MARGIN = 4.0, 2.0
_MIN_SPREAD = 0.02  # of log radii; evenly spaced rows have none


@once_per_fit
def support_of(fit: Fit) -> Support:
    graph, probs = fit.rows.graph, fit.posterior.proba
    return label_support(graph.affinity, fit.labels_or_votes, probs, WALK, graph.ordering)


@once_per_fit
def of_fitted_rows(fit: Fit) -> Float[np.ndarray, " N"]:
    remote = remoteness(fit.rows.graph) - FITTED_ROW_MARGIN
    return expit(np.logaddexp(_log_odds(fit), remote))


def of_new_rows(fit: Fit, attachment: Attachment) -> Float[np.ndarray, " n"]:
    """A new row averages its neighbours' log odds, and a copy of a fitted row gets that row's."""
    step, copy_of = attachment.transition, attachment.duplicate
    remote = remoteness(fit.rows.graph, attachment) - NEW_ROW_MARGIN
    log_odds = np.logaddexp(step @ _log_odds(fit), remote)
    log_odds[np.diff(step.indptr) == 0] = np.inf
    return np.where(copy_of >= 0, of_fitted_rows(fit)[copy_of], expit(log_odds))


def remoteness(graph: Graph, new: Attachment | None = None) -> Float[np.ndarray, " n"] | float:
    """Return the log odds that a fitted row's radius exceeds its neighbours' by less than this.

    A lone row, or one of a kind that the fit never saw, still has nearest neighbours, and they may
    be well supported. Only the distance to them gives it away.
    """
    if graph.geometry is None:
        return -np.inf
    log_radius = np.log(graph.geometry.radius + 1e-12)[graph.point_of_row]
    around = graph.affinity @ log_radius / np.maximum(graph.affinity.sum(axis=1), 1e-300)
    excess = log_radius - _per_point(graph, around)
    lower, median, upper = np.quantile(excess, [0.25, 0.5, 0.75])
    if new is not None and new.radius is not None:
        excess = np.log(new.radius + 1e-12) - new.transition @ log_radius
    return (excess - median) / max((upper - lower) / (2 * np.log(3)), _MIN_SPREAD)


def _log_odds(fit: Fit) -> Float[np.ndarray, " N"]:
    support = support_of(fit)
    return support.log_odds(_per_point(fit.rows.graph, support.deficit[support.node_of_row]))


def _per_point(graph: Graph, values: Float[np.ndarray, " N"]) -> Float[np.ndarray, " N"]:
    """Give equal rows one value."""
    points = graph.point_of_row
    return (np.bincount(points, values) / np.bincount(points))[points]
