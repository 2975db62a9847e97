"""Every answer about single rows, in one table."""

import numpy as np
import pandas as pd

from nebc_bayes.answers.new_rows import new_proba, own_atom_and_steps, some
from nebc_bayes.answers.record import Fit
from nebc_bayes.answers.suspects import probability_wrong
from nebc_bayes.bases.protocol import NewRows
from nebc_bayes.posterior.beliefs import RowUncertainty, in_row_blocks, row_uncertainty
from nebc_bayes.posterior.sets import prediction_sets

_NUM_QUERIES = 10
_UNCERTAINTY = list(RowUncertainty._fields)


def of_fitted_rows(fit: Fit, level: float) -> pd.DataFrame:
    probs, classes, atoms = fit.proba, fit.rows.classes, fit.posterior.atoms()
    table = fit.rows.table(probs)
    table.insert(0, "given", pd.Categorical.from_codes(fit.rows.y, pd.Index(classes)))
    table["prediction_set"] = _sets(probs, classes, level)
    draws = atoms.of_rows(fit.posterior.problem.walk)
    table[_UNCERTAINTY] = np.transpose(row_uncertainty(draws, len(atoms.z), probs.argmax(1), level))
    queries = fit.posterior.rows_to_label(_NUM_QUERIES)
    rank = pd.Series(1 + np.arange(len(queries)), queries, dtype="Int64")
    table["label_doubt"] = probability_wrong(fit).astype("Float64").reindex(range(len(table))).array
    table["query_rank"] = rank.reindex(range(len(table))).array
    return table


def of_new_rows(fit: Fit, new_rows: NewRows, level: float) -> pd.DataFrame:
    probs, atoms = new_proba(fit, new_rows), fit.posterior.atoms()

    def summarize(rows: slice) -> np.ndarray:
        own, stay, steps = own_atom_and_steps(fit, some(new_rows, rows))
        draws = atoms.of_new_rows(steps @ fit.posterior.problem.walk, stay, own)
        return np.transpose(row_uncertainty(draws, len(atoms.z), probs[rows].argmax(1), level))

    table = fit.rows.table(probs, new_rows)
    table["prediction_set"] = _sets(probs, fit.rows.classes, level)
    table[_UNCERTAINTY] = in_row_blocks(len(table), 4 * len(atoms.z) * probs.shape[1], summarize)
    return table


def _sets(probs: np.ndarray, classes: np.ndarray, level: float) -> list[tuple]:
    """Return each row's prediction set, the most probable class first."""
    sizes, ranked = prediction_sets(probs, level).sum(axis=1), np.argsort(-probs, 1, kind="stable")
    return [tuple(classes[row[:size]].tolist()) for row, size in zip(ranked, sizes, strict=True)]
