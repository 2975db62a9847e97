"""Applying the columns' rules to a table, which gives the features and their scales."""

import numpy as np
import pandas as pd

from nebc_bayes._messages import warn
from nebc_bayes.cli.columns import Rule, days
from nebc_bayes.cli.numerals import Numerals
from nebc_bayes.cli.table import Table, listed

_WILD = 10  # a value this many 10%-to-90% ranges from the median does not count towards the scale


def encode(table: Table, numerals: Numerals, rules: list[Rule]) -> pd.DataFrame:
    """Return the features of the rows that have a value in at least one of the rules' columns."""
    names = [table.find(rule.column) for rule in rules]
    columns = [_read(table, numerals, r, name) for r, name in zip(rules, names, strict=True)]
    usable = np.logical_or.reduce([column.notna().to_numpy() for column in columns])
    if not usable.any():
        raise ValueError(f"No row has a value in {listed(names)}. Check that this is the table.")
    if not usable.all():
        warn(
            f"Row {listed(table.text.index[~usable].tolist())} has no value in any feature. It is "
            f"kept in the output, with no answer."
        )
    features: dict[str, pd.Series] = {}
    gaps = {}
    for rule, column in zip(rules, columns, strict=True):
        column = column[usable]
        if rule.kind == "category":
            features |= _indicators(rule, column.fillna(""))
            continue
        if column.isna().any():
            if rule.fill is None:
                raise ValueError(
                    f"Row {column.isna().idxmax()} of column {rule.column!r} is empty, and this "
                    f"model has no value to put there. Fill it in."
                )
            gaps[rule.column] = int(column.isna().sum())
        features[rule.column] = column.fillna(rule.fill or 0.0)
    if gaps:
        warn(
            f"Missing values in {listed(gaps)} ({sum(gaps.values()):,} in all) were taken to be "
            f"the column's median. The answers do not allow for the uncertainty that this adds."
        )
    return pd.DataFrame(features)


def length_scales(features: pd.DataFrame, rules: list[Rule]) -> np.ndarray:
    """Return each feature's standard deviation without its wild values, and 1 for a category.

    Two rows then differ by about as much in a number as they do in having different categories.
    """
    numeric = {rule.column for rule in rules if rule.kind != "category"}
    return np.array([_scale(v.to_numpy()) if n in numeric else 1.0 for n, v in features.items()])


def _scale(values: np.ndarray) -> float:
    low, middle, high = np.quantile(values, [0.1, 0.5, 0.9], method="nearest")
    gaps = values - middle
    usual = gaps[np.abs(gaps) <= _WILD * (high - low)] if high > low else gaps
    largest = np.abs(usual).max()
    return float(largest * (usual / largest).std()) if largest else 1.0  # squares cannot overflow


def _read(table: Table, numerals: Numerals, rule: Rule, name: str) -> pd.Series:
    text = table.text[name]
    if rule.kind == "category":
        return text.str.casefold().mask(text == "")
    return numerals.read(name) if rule.kind == "number" else days(text)


def _indicators(rule: Rule, text: pd.Series) -> dict[str, pd.Series]:
    if unseen := sorted(set(text.unique()) - set(rule.categories)):
        warn(
            f"Column {rule.column!r} has {listed(unseen)}, which the model has not seen. Such "
            f"rows count as equally far from every known category."
        )
    return {f"{rule.column}={value}": (text == value).astype(float) for value in rule.categories}
