"""What should be labelled next? The posterior's queries, with what only the graph knows."""

import itertools

import numpy as np
from jaxtyping import Int

from nebc_bayes.answers import queries
from nebc_bayes.answers.text_queries import telling_texts, word_columns
from nebc_bayes.answers.unlabeled_groups import NOTABLE, unlabeled_groups
from nebc_bayes.inference.fit import Fit

_EXPLORE_EVERY = 5  # picks
_BY_POSTERIOR_EVERY = 4  # picks among texts, as the answer may lie in the other columns
_WORTH_A_LABEL = 0.02  # the chance that a group is a class


def rows_to_label(fit: Fit, count: int) -> Int[np.ndarray, " count"]:
    """Return at most one row of each set of equal ones, and those equal to a labelled row last."""
    points, unlabelled = fit.rows.graph.point_of_row, fit.posterior.unlabelled
    rows = np.sort(unlabelled[np.unique(points[unlabelled], return_index=True)[1]])
    known = np.isin(points[rows], points[fit.rows.y >= 0])
    fresh, size = rows[~known], min(count, int((~known).sum()))
    fixed = _with_texts(fit, fresh, size, _visits(fit, fresh, size))
    chosen = queries.rows_to_label(fit.posterior, count, fresh, fixed)
    if len(chosen) == count:
        return chosen
    return np.append(chosen, queries.rows_to_label(fit.posterior, count - len(chosen), rows[known]))


def _visits(fit: Fit, rows: Int[np.ndarray, " R"], count: int) -> dict[int, int]:
    """Give the first places to notable groups, and every fifth after them to the other groups.

    The posterior knows only the classes that it has seen, so it cannot value such a visit.
    """
    points, groups = fit.rows.graph.point_of_row, unlabeled_groups(fit)
    stand_in = np.full(len(points), -1)
    stand_in[points[rows]] = rows
    groups["row"] = stand_in[points[groups["row"]]]
    groups = groups[(groups["row"] >= 0) & (groups["chance"] >= _WORTH_A_LABEL)]
    groups = groups.drop_duplicates("row")
    notable = int((groups["chance"] >= NOTABLE).sum())
    later = itertools.count(notable + _EXPLORE_EVERY - 1, _EXPLORE_EVERY)
    places = zip(itertools.chain(range(notable), later), groups["row"], strict=False)
    return {place: row for place, row in places if place < count}


def _with_texts(
    fit: Fit, rows: Int[np.ndarray, " R"], count: int, fixed: dict[int, int]
) -> dict[int, int]:
    """If the rows are mostly words, fill most of the other places by their topics."""
    graph, posterior = fit.rows.graph, fit.posterior
    if not count or graph.geometry is None:
        return fixed
    if (words := word_columns(graph.geometry.points)) is None:
        return fixed
    rows, taken = queries.shortlist(posterior, rows, count, fixed)
    second, first = np.sort(posterior.proba[rows], axis=1)[:, -2:].T
    places = [p for p in range(count) if p in fixed or (p + 1) % _BY_POSTERIOR_EVERY]
    picks = telling_texts(
        graph.geometry.points,
        words,
        graph.point_of_row[rows],
        graph.point_of_row[fit.rows.y >= 0],
        (1 - first + second) ** 2,
        len(places),
        {places.index(place): row for place, row in taken.items()},
    )
    return dict(zip(places, rows[picks].tolist(), strict=True))
