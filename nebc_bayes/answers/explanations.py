"""Which labels, and which columns or words, led to a row's answer?"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Float, Int
from scipy.special import softmax
from sklearn.metrics import euclidean_distances
from sklearn.preprocessing import normalize

from nebc_bayes._numerics import blocks
from nebc_bayes._progress import progress_bar
from nebc_bayes.answers.altered_rows import Columns
from nebc_bayes.answers.new_rows import own_atom_and_steps
from nebc_bayes.graph.affinity import transition_matrix
from nebc_bayes.inference.fit import Fit, once_per_fit
from nebc_bayes.inference.trace import spread_evenly

_NUM_WALKS, _MAX_STEPS = 256, 100
_FEW_MEETINGS = 20  # walks; the shares among fewer are mostly noise, and count for less
_MIN_ERROR = 0.05
_SHARPNESS = 8  # the power of the distance by which a label's nearness falls
_MAX_COLUMNS = 40  # tried for one row
_NUM_MASKS = 192
_NUM_DRAWS = 32  # of the base, behind each masked row's probability
_RARELY_SET = 0.2  # a column that is nonzero in fewer rows, such as a word, is removed to 0
_FIELDS = ["row", "predicted", "kind", "source", "value", "weight"]


def explain(
    fit: Fit, rows: Int[np.ndarray, " R"], count: int, columns: Columns | None
) -> pd.DataFrame:
    y, classes, probs = fit.rows.y, fit.rows.classes, fit.proba
    labelled, predicted = np.flatnonzero(y >= 0), fit.observed.decide(probs[rows])
    spans = blocks(len(rows), min(256, 2**25 // (len(labelled) + 1)))
    shares = (weights for span in spans for weights in label_weights(fit, rows[span]))
    profile = None if columns is None else _Profile.of(columns, probs)
    lines, each_row = list[tuple](), zip(rows, predicted, shares, strict=True)
    for row, k, weights in progress_bar("Explaining", len(rows), " rows", each_row):
        head, weights = (row, classes[k]), weights * (y[labelled] == k)
        for i in _largest(weights, count):
            lines.append((*head, "label", int(labelled[i]), classes[k], weights[i]))
        lines += [(*head, "vote", name, classes[k], w) for name, w in _voters(fit, row, k)[:count]]
        if columns is not None and profile is not None:
            tried, values, effects = _column_effects(fit, columns, profile, row, k)
            for i in _largest(effects, count):
                name = int(tried[i]) if columns.names is None else columns.names[tried[i]]
                lines.append((*head, "column", name, values[i], effects[i]))
    return pd.DataFrame(lines, columns=_FIELDS, dtype=object).astype({"row": int, "weight": float})


def _voters(fit: Fit, row: int, k: int) -> list[tuple[object, float]]:
    """Return who voted for class k here, and how often such a vote is right, best first."""
    if (votes := fit.observed.votes) is None:
        return []
    cells = votes.said[[row]].indices
    cells = cells[cells % votes.num_classes == k]
    right = normalize(votes.said[:, cells], "l1", axis=0).T @ fit.proba[:, k] if len(cells) else []
    return sorted(
        zip(votes.sources[cells // votes.num_classes], right, strict=True),
        key=lambda pair: -pair[1],
    )


def label_weights(fit: Fit, rows: Int[np.ndarray, " R"]) -> Float[np.ndarray, "R L"]:
    """Return each label's share in each row's answer.

    As in a regression, a label's influence grows with its nearness and its held-out error: one
    that the others predict anyway would not be missed.
    """
    labelled, check = np.flatnonzero(fit.rows.y >= 0), fit.label_check
    if not len(labelled):
        return np.zeros((len(rows), 0))
    error = np.ones(len(fit.rows.y))
    error[check.rows] = np.maximum(1 - check.own_probability, _MIN_ERROR)
    graph, others = fit.rows.graph, rows[:, None] != labelled
    met = _first_met(fit, rows, labelled) * others
    nearness = met / np.maximum(met.sum(axis=1, keepdims=True), _FEW_MEETINGS)
    if graph.geometry is not None:
        points = (graph.geometry.points[graph.point_of_row[some]] for some in (rows, labelled))
        distances = np.where(others, euclidean_distances(*points) + 1e-6, 1e30)
        nearness += softmax(-_SHARPNESS * np.log(distances), axis=1) * others
    return normalize(nearness * np.sqrt(error[labelled]), "l1")


def _first_met(fit: Fit, rows: np.ndarray, labelled: np.ndarray) -> Float[np.ndarray, "R L"]:
    """Follow random walks from each row, and count how many meet each label before any other."""
    step, met = _cumulative_steps(fit), np.zeros((len(rows), len(labelled)))
    rng = np.random.default_rng(fit.posterior.seed)
    walks, place = np.arange(len(rows) * _NUM_WALKS), np.repeat(rows, _NUM_WALKS)
    for _ in range(_MAX_STEPS):
        # All rows share their random numbers, so that a row's answer is the same in any batch.
        chance = rng.uniform(1e-4, 1 - 1e-4, _NUM_WALKS)[walks % _NUM_WALKS]
        place = step.indices[np.searchsorted(step.data, place + chance)]
        ends = fit.rows.y[place] >= 0
        np.add.at(met, (walks[ends] // _NUM_WALKS, np.searchsorted(labelled, place[ends])), 1)
        walks, place = walks[~ends], place[~ends]
    return met


@once_per_fit
def _cumulative_steps(fit: Fit) -> sp.csr_array:
    """Return T with a running sum over all its entries, so that row i's rise from i to i + 1."""
    step = transition_matrix(fit.rows.graph.affinity)
    step.data = step.data.cumsum()
    return step


class _Profile(NamedTuple):
    removed: Float[np.ndarray, " D"]  # the value that says nothing
    contrast: Float[np.ndarray, "K D"]  # each class's mean less that of all rows, over the variance

    @classmethod
    def of(cls, columns: Columns, probs: np.ndarray) -> "_Profile":
        rows = spread_evenly(len(probs), 5_000)
        X, probs = columns.take(rows), probs[rows]
        mean = np.asarray(X.mean(axis=0))
        variance = np.asarray((X * X).mean(axis=0)) - mean**2 if sp.issparse(X) else X.var(axis=0)
        by_class = (X.T @ (probs / np.maximum(probs.sum(axis=0), 1e-30))).T
        removed = np.where((X != 0).sum(axis=0) < _RARELY_SET * len(rows), 0, mean)
        return cls(removed, (by_class - mean) / np.where(variance > 0, variance, np.inf))


def _column_effects(
    fit: Fit, columns: Columns, profile: _Profile, row: int, k: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return some columns, their values, and what each adds to the probability of class k.

    That is its Banzhaf value: the mean effect of keeping it, when each other one is kept or removed
    at random. Removing one at a time would miss columns that can stand in for one another.
    """
    original = columns.take(np.array([row]))
    sparse, values = sp.issparse(original), sp.csr_array(original).toarray()[0]
    change = values - profile.removed
    tried = np.flatnonzero(change)
    promise = np.abs(change[tried] * profile.contrast[k, tried])
    tried = tried[np.argsort(-promise, kind="stable")[:_MAX_COLUMNS]]
    if not len(tried):
        return tried, values[tried], np.zeros(0)
    rng = np.random.default_rng(fit.posterior.seed)
    kept = rng.random((_NUM_MASKS // 2, len(tried))) < 0.5
    kept = np.vstack([kept, ~kept])  # mirrored, so that the effects of pairs cancel
    variants = sp.lil_array(original[[0] * len(kept)]) if sparse else original[[0] * len(kept)]
    variants[:, tried] = np.where(kept, values[tried], profile.removed[tried])
    new_rows = columns.attach(sp.csr_array(variants) if sparse else variants, row)
    own, stay, steps = own_atom_and_steps(fit, new_rows)
    sigma = own.at(spread_evenly(own.num_draws, _NUM_DRAWS))[:, k].mean(axis=0)
    probs = stay * sigma + steps @ fit.posterior.proba[:, k]
    return tried, values[tried], np.linalg.lstsq(kept - 0.5, probs - probs.mean())[0]


def _largest(weights: np.ndarray, count: int) -> np.ndarray:
    order = np.argsort(-weights, kind="stable")[:count]
    return order[weights[order] > 1e-6]
