"""Is this row unlike everything that has a label?

Its deficit of support is compared with that of labelled rows whose own label was held out. Novelty
is about the share of those that are better supported, by a logistic law fitted to them. Its
odds are raised by those of lying so far from its neighbours.
"""

import numpy as np
from jaxtyping import Float
from scipy.special import expit

from nebc_bayes.answers.record import Fit
from nebc_bayes.answers.support import Support, label_support
from nebc_bayes.graph.build import Attachment, Graph

_MIN_SPREAD = 0.02  # of log radii; evenly spaced rows have none


def support_of(fit: Fit) -> Support:
    cache, rows = fit.posterior.cache, fit.rows
    if "support" not in cache:
        graph, probs, rule = rows.graph, fit.posterior.proba, fit.constants.walk
        cache["support"] = label_support(graph.affinity, rows.y, probs, rule, graph.ordering)
    return cache["support"]


def of_fitted_rows(fit: Fit) -> Float[np.ndarray, " N"]:
    cache = fit.posterior.cache
    if "novelty" not in cache:
        remote = remoteness(fit.rows.graph) - fit.constants.fitted_row_margin
        cache["novelty"] = expit(np.logaddexp(_log_odds(fit), remote))
    return cache["novelty"]


def of_new_rows(fit: Fit, attachment: Attachment) -> Float[np.ndarray, " n"]:
    """A new row takes after its neighbours, and a copy of a fitted row is that row."""
    step, copy_of = attachment.transition, attachment.duplicate
    remote = remoteness(fit.rows.graph, attachment) - fit.constants.new_row_margin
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
