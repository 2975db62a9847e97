"""Which rows should be labelled next, given a posterior?

What it does not know is the margin between each row's two likeliest classes. A prediction changes
only if that margin changes sign, so a row's variance is weighted by the density of its margin at 0.
That is the rate at which variance turns into errors.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Float, Int

from nebc_bayes.graph.build import Graph
from nebc_bayes.inference.trace import Trace, spread_evenly
from nebc_bayes.labelling.optimal_design import Unknown, best_rows
from nebc_bayes.labelling.regressions import on_topics

NOTABLE = 0.5  # a group with this chance of being a class is visited before any other row
_MAX_CANDIDATES = 3_000
_MAX_ENTRIES = 60_000  # candidates × classes
_IMPORTANCE_OF_TOPICS = 3.0  # the margins still count, as the answer may lie in other columns
_NUM_DRAWS = 256
_MIN_BASE_DRAWS = 16  # fewer say too little about how rows vary together
# A label moves the base more than its Bernoulli variance would let it: the base is a regression.
_NOISE_SCALE = 0.2


def rows_to_label(
    trace: Trace,
    count: int,
    graph: Graph | None = None,
    groups: pd.DataFrame | None = None,
    others: Sequence[Trace] = (),
) -> Int[np.ndarray, " count"]:
    """Return at most one row of each set of equal ones, and those equal to a labelled row last.

    The posterior knows only the classes that it has seen, so it cannot value a visit to one of the
    unlabelled `groups`. Each group's typical row therefore gets a bonus. `others` are the
    posteriors of further tags, which the same labels would teach.
    """
    traces = [trace, *others]
    points = np.arange(len(trace.proba)) if graph is None else graph.point_of_row
    labelled, bonus = points[trace.problem.y >= 0], np.zeros(len(points))
    if groups is not None:
        np.maximum.at(bonus, points[groups["row"]], np.sqrt(groups["chance"].to_numpy() / NOTABLE))

    def choose(rows: np.ndarray, count: int) -> np.ndarray:
        if not count or not len(rows):
            return rows[:0]
        rows = _shortlist(traces, rows, count, bonus[points[rows]])
        second, first = np.sort([s.proba[rows] for s in traces])[:, :, -2:].T
        doubt, unknowns = ((1 - first + second) ** 2).mean(1), [margins(s, rows) for s in traces]
        geometry = graph and graph.geometry
        if geometry and (subjects := on_topics(geometry.points, points[rows], labelled)):
            unknowns.append(
                subjects._replace(weights=doubt, importance=_IMPORTANCE_OF_TOPICS * len(unknowns))
            )
        return rows[best_rows(unknowns, count, bonus[points[rows]] + 1e-9 * doubt)]

    rows = np.sort(trace.unlabelled[np.unique(points[trace.unlabelled], return_index=True)[1]])
    known = np.isin(points[rows], labelled)
    fresh = choose(rows[~known], count)
    return np.append(fresh, choose(rows[known], count - len(fresh)))


def _shortlist(
    traces: list[Trace], rows: Int[np.ndarray, " R"], count: int, bonus: Float[np.ndarray, " R"]
) -> Int[np.ndarray, " searched"]:
    """Keep the rows that have a bonus, and draw others at random, the unsure ones more often."""
    limit = max(min(_MAX_CANDIDATES, _MAX_ENTRIES // traces[0].proba[0].size), 2 * count)
    odds = 1.02 - np.mean([trace.proba.max(axis=1)[rows] for trace in traces], axis=0)
    arrivals = np.random.default_rng(traces[0].seed).exponential(size=len(rows)) / odds
    return np.sort(rows[np.argsort(arrivals * (bonus == 0))[:limit]])


def margins(trace: Trace, rows: Int[np.ndarray, " R"]) -> Unknown:
    probs, base = trace.proba[rows], trace.problem.base
    pair = np.argsort(-probs, axis=1, kind="stable")[:, :2].T
    first, second = np.take_along_axis(probs.T, pair, axis=0)
    total = np.maximum(first + second - (first - second) ** 2, 0)  # a label's variance
    if base.num_draws < _MIN_BASE_DRAWS:
        spread = _spread_of_atoms(trace, rows) * np.sqrt(total)
    else:  # nearly all that one label says about distant rows passes through the base
        draws = base.at(spread_evenly(base.num_draws, _NUM_DRAWS), rows)
        leads = draws[:, pair[0], np.arange(len(rows))] - draws[:, pair[1], np.arange(len(rows))]
        spread = (leads - leads.mean(axis=0)) / np.sqrt(len(leads))
    sd = np.linalg.norm(spread, axis=0) + 1e-6
    noise = _NOISE_SCALE * (np.maximum(total - sd**2, 0) + 0.01)
    return Unknown(spread, noise, np.exp(-0.5 * np.minimum((first - second) / sd, 8) ** 2) / sd)


def _spread_of_atoms(trace: Trace, rows: Int[np.ndarray, " R"]) -> Float[np.ndarray, "S R"]:
    """Under a fixed base, rows vary together only through the atoms that they share.

    An atom that expects n labels has 1 / (α + n + 1) of a label's variance.
    """
    problem, rng = trace.problem, np.random.default_rng(trace.seed)
    walk = problem.walk[rows]
    atoms = np.unique(walk.indices)
    occupancy = (problem.walk.T @ (problem.y >= 0))[atoms]
    walk = walk[:, atoms] @ sp.diags_array((np.median(trace.alpha) + occupancy + 1) ** -0.5)
    parts = [walk @ rng.standard_normal((len(atoms), 32)) for _ in range(_NUM_DRAWS // 32)]
    return np.hstack(parts).T / np.sqrt(_NUM_DRAWS)
