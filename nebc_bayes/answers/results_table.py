"""Every answer about single rows, in one table."""

from itertools import pairwise

import numpy as np
import pandas as pd

from nebc_bayes._numerics import blocks
from nebc_bayes._progress import progress_bar
from nebc_bayes.answers import novelty
from nebc_bayes.answers.new_rows import new_moments, new_proba, own_atom_and_steps, some
from nebc_bayes.answers.prediction_sets import prediction_sets
from nebc_bayes.answers.unlabeled_groups import unlabeled_groups
from nebc_bayes.bases.protocol import NewRows
from nebc_bayes.calibration import wrong_labels
from nebc_bayes.inference.atom_moments import beta_uncertainty
from nebc_bayes.inference.fit import Fit
from nebc_bayes.inference.probability_draws import RowUncertainty, in_row_blocks, row_uncertainty
from nebc_bayes.labelling.next_rows import rows_to_label
from nebc_bayes.observations.record import Observations

_NUM_QUERIES = 10
_MEDIAN = "median", "median_lower", "median_upper"
_ROWS_AT_ONCE = 32_768
_UNCERTAINTY = list(RowUncertainty._fields)


def of_fitted_rows(fit: Fit, level: float, exact: bool | None) -> pd.DataFrame:
    probs, observed = fit.proba, fit.observed
    table = fit.rows.table(probs)
    given = pd.Categorical.from_codes(observed.named, pd.Index(observed.names), observed.ordered)
    table.insert(0, "given", given)
    _add_sets(table, fit, probs, level)
    predicted = fit.observed.decide(probs)
    uncertainty = np.transpose(fit.posterior.row_uncertainty(predicted, level, exact))
    _add_uncertainty(table, uncertainty, fit.rows.y < 0)
    add_advice(table, probability_wrong(fit), next_rows(fit, _NUM_QUERIES))
    table["novelty"] = novelty.of_fitted_rows(fit)
    return table


def _add_uncertainty(
    table: pd.DataFrame, uncertainty: np.ndarray, unlabelled: np.ndarray | bool
) -> None:
    """The mean of a very skewed law lies in a tail, so the bounds are widened to take it in.

    A labelled row's confidence is no such mean, as its bounds are about a second label.
    """
    table[_UNCERTAINTY] = uncertainty
    table["lower"] = np.minimum(table["lower"], np.where(unlabelled, table["confidence"], 1))
    table["upper"] = np.maximum(table["upper"], table["confidence"] * unlabelled)


def add_advice(table: pd.DataFrame, doubts: pd.Series, queries: np.ndarray) -> None:
    rank = pd.Series(1 + np.arange(len(queries)), queries, dtype="Int64")
    table["label_doubt"] = doubts.astype("Float64").reindex(range(len(table))).array
    table["query_rank"] = rank.reindex(range(len(table))).array


def next_rows(fit: Fit, count: int) -> np.ndarray:
    """Return the rows to label next. With votes, rows that are equal in X still differ."""
    graph = fit.rows.graph if fit.observed.votes is None else None
    return rows_to_label(fit.posterior, count, graph, unlabeled_groups(fit))


def of_new_rows(fit: Fit, new_rows: NewRows, level: float, exact: bool | None) -> pd.DataFrame:
    answer = _by_draws if fit.posterior.is_exact(exact) else _by_moments
    probs, uncertainty = answer(fit, new_rows, level)
    table = fit.rows.table(probs, new_rows)
    _add_sets(table, fit, probs, level)
    _add_uncertainty(table, uncertainty, True)
    table["novelty"] = novelty.of_new_rows(fit, new_rows.attachment)
    return table


def _by_moments(fit: Fit, new_rows: NewRows, level: float) -> tuple[np.ndarray, np.ndarray]:
    def summarize(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        probs, g = new_moments(fit, some(new_rows, rows))
        return probs, np.transpose(beta_uncertainty(g, fit.observed.decide(probs), level))

    spans = blocks(new_rows.X.shape[0], _ROWS_AT_ONCE)
    parts = map(summarize, progress_bar("Predicting", len(spans), " blocks", spans))
    probs, uncertainty = map(np.concatenate, zip(*parts, strict=True))
    return probs, uncertainty


def _by_draws(fit: Fit, new_rows: NewRows, level: float) -> tuple[np.ndarray, np.ndarray]:
    probs, atoms = new_proba(fit, new_rows, exact=True), fit.posterior.atoms()

    def summarize(rows: slice) -> np.ndarray:
        own, stay, steps = own_atom_and_steps(fit, some(new_rows, rows))
        draws = atoms.of_new_rows(steps @ fit.posterior.problem.walk, stay, own)
        predicted = fit.observed.decide(probs[rows])
        return np.transpose(row_uncertainty(draws, len(atoms.z), predicted, level))

    return probs, in_row_blocks(len(probs), 4 * len(atoms.z) * probs.shape[1], summarize)


def _add_sets(table: pd.DataFrame, fit: Fit, probs: np.ndarray, level: float) -> None:
    """A prediction set lists the most probable class first, or the lowest of ordered ones."""
    classes, ordered = fit.rows.classes, fit.observed.ordered
    sets = prediction_sets(probs, level, ordered)
    sizes, ranked = sets.sum(axis=1), np.argsort(~sets if ordered else -probs, 1, kind="stable")
    members = np.array(classes.tolist(), object)[ranked[np.arange(len(classes)) < sizes[:, None]]]
    names, ends = tuple(members), np.cumsum(sizes).tolist()
    table["prediction_set"] = [names[start:end] for start, end in pairwise([0, *ends])]
    if fit.observed.hierarchy is not None:
        table["sure_label"] = _sure_labels(fit.observed, probs, level)
    if ordered:
        median, lowest = (probs.cumsum(axis=1)[:, :-1] < 0.5).sum(axis=1), ranked[:, 0]
        # Only at a level under a half can the range miss the median.
        bounds = np.minimum(lowest, median), np.maximum(lowest + sizes - 1, median)
        for name, codes in zip(_MEDIAN, (median, *bounds), strict=True):
            table[name] = pd.Categorical.from_codes(codes, pd.Index(classes), ordered=True)


def _sure_labels(observed: Observations, probs: np.ndarray, level: float) -> pd.Categorical:
    """Return the name with the fewest classes that has the chance `level`, if any has."""
    chances = probs @ observed.covers.T
    breadth = np.where(chances >= level, observed.covers.sum(axis=1) - chances / 2, np.inf)
    codes = np.where(np.isinf(breadth.min(axis=1)), -1, breadth.argmin(axis=1))
    return pd.Categorical.from_codes(codes, pd.Index(observed.names))


def probability_wrong(fit: Fit) -> pd.Series:
    """Return the chance that a label is wrong, if wrong ones name any other class at random."""
    check, rows = fit.label_check, fit.rows
    return pd.Series(wrong_labels.probability_wrong(check, rows.y, len(rows.classes)), check.rows)


def suspect_labels(fit: Fit) -> pd.DataFrame:
    rows, names = fit.label_check.rows, fit.rows.names
    given = fit.rows.classes[fit.rows.y[rows]]
    return pd.DataFrame(
        {"given": given, "label_doubt": probability_wrong(fit).to_numpy()},
        rows if names is None else names[rows],
    )
