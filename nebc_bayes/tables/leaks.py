"""Columns that give the label away, which makes a fit look far better than it is."""

import pandas as pd
from scipy.stats import chi2_contingency

from nebc_bayes._messages import Message, Setting, warn
from nebc_bayes.tables.cells import Cells
from nebc_bayes.tables.rules import Rule

_MIN_LABELS = 10
_ERRORS_LEFT = 0.25  # of those made by always answering the commonest class
_SIGNIFICANCE = 1e-3  # shared among the columns


def warn_of_label_copies(cells: Cells, rules: list[Rule], labels: pd.Series) -> None:
    """Warn of each column of categories or codes that nearly repeats the given `labels`."""
    counts = labels.value_counts()
    if len(labels) < _MIN_LABELS or len(counts) < 2:
        return
    for rule in rules:
        if rule.kind == "category":
            values = cells.text(rule.column).loc[labels.index].str.casefold()
        elif rule.kind == "number" and cells.numerals.read(rule.column).nunique() <= len(counts):
            values = cells.numerals.read(rule.column).loc[labels.index].fillna(float("inf"))
        else:
            continue
        # Many small groups could each be of one class, and still be an honest measurement.
        if not 1 < values.nunique() <= 2 * len(counts) + 1:
            continue
        table = pd.crosstab(values.to_numpy(), pd.factorize(labels)[0]).to_numpy()
        errors = len(labels) - table.max(axis=1).sum()
        if errors > min(_ERRORS_LEFT * (len(labels) - counts.max()), 0.1 * len(labels)):
            continue
        test = chi2_contingency(table, correction=False, lambda_="log-likelihood")
        if test.pvalue < _SIGNIFICANCE / len(rules):
            finding = (
                f"Column {rule.column!r} is nearly a copy of the label: it tells "
                f"{len(labels) - errors:,} of the {len(labels):,} labels. If it was filled in from "
                f"them, the expected accuracy is too high; put it under "
            )
            warn(Message(finding, Setting("ignore"), "."))
