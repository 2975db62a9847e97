"""Columns that were filled in with the labels, which make a fit look far better than it is."""

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency, hypergeom

from nebc_bayes._messages import Message, Setting, warn
from nebc_bayes.tables.columns import Column, Columns
from nebc_bayes.tables.rules import Rule

_MIN_LABELS = 10
_ERRORS_LEFT = 0.25  # of those made by always answering the commonest class
_SIGNIFICANCE = 1e-3  # shared among the columns
_COMPARED_ROWS = 2_000  # of the labelled rows, and of the others


def filled_in_by_labelling(column: Column, is_labelled: np.ndarray) -> bool:
    """Whether the column has values on labelled rows alone, more clearly than chance would give.

    A labelling tool adds such columns: a time stamp, a remark, a count that is otherwise 0. It may
    fill them on skipped rows too, so a few others are allowed: more, if nearly all labelled rows
    have a value.
    """
    missing = column.missing.to_numpy(bool)
    if missing[~is_labelled].all():
        return is_labelled.mean() ** (~missing).sum() < 0.05
    if column.plain is not None:
        cells = np.where(missing, np.inf, column.plain.to_numpy())
    else:
        cells = missing if column.is_nested else column.text.array
    known, others = (np.asarray(cells[_some(rows)]) for rows in (is_labelled, ~is_labelled))
    codes, values = pd.factorize(others)
    usual = values[np.bincount(codes).argmax()]
    filled, strays = np.sum(known != usual), np.sum(others != usual)
    all_strays = strays * np.sum(~is_labelled) / len(others)
    allowed = is_labelled.sum() * (0.5 if filled >= 0.9 * len(known) else 0.1 * filled / len(known))
    if all_strays > allowed or strays > 0.1 * len(others):
        return False
    return hypergeom.sf(filled - 1, len(known) + len(others), filled + strays, len(known)) < 1e-6


def _some(rows: np.ndarray) -> np.ndarray:
    return np.flatnonzero(rows)[:: 1 + rows.sum() // _COMPARED_ROWS]


def warn_of_label_copies(table: Columns, rules: list[Rule], labels: pd.Series) -> None:
    """Warn of each column of categories or codes that nearly repeats the given `labels`."""
    counts = labels.value_counts()
    if len(labels) < _MIN_LABELS or len(counts) < 2:
        return
    for rule in rules:
        if rule.kind == "category":
            values = table[rule.column].text.loc[labels.index].str.casefold()
        elif rule.kind == "number":
            values = table.numbers(rule.column).loc[labels.index].fillna(float("inf"))
        else:
            continue
        # Many small groups could each be of one class, and still be an honest measurement.
        if not 1 < values.nunique() <= 2 * len(counts) + 1:
            continue
        if rule.kind == "number" and table.numbers(rule.column).nunique() > len(counts):
            continue
        pairs = pd.crosstab(values.to_numpy(), pd.factorize(labels)[0]).to_numpy()
        errors = len(labels) - pairs.max(axis=1).sum()
        if errors > min(_ERRORS_LEFT * (len(labels) - counts.max()), 0.1 * len(labels)):
            continue
        test = chi2_contingency(pairs, correction=False, lambda_="log-likelihood")
        if test.pvalue < _SIGNIFICANCE / len(rules):
            finding = (
                f"Column {rule.column!r} is nearly a copy of the label: it tells "
                f"{len(labels) - errors:,} of the {len(labels):,} labels. If it was filled in from "
                f"them, the expected accuracy is too high; put it under "
            )
            warn(Message(finding, Setting("ignore"), "."))
