"""Applying the columns' rules to a table, which gives the features and their scales."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Bool, Float

from nebc_bayes._messages import warn
from nebc_bayes._types import Matrix
from nebc_bayes.tables.cells import Cells, listed
from nebc_bayes.tables.rules import Block, NumberRule, PositionRule, Rule

# Near and unrelated texts differ by about 1 in squared distance, and two values of a standardised
# number by 2. So a text or a vector counts as this many ordinary columns.
COLUMNS_PER_DIRECTION = 25
_WILD = 10  # a value this many 10%-to-90% ranges from the median does not count towards the scale


class Encoded(NamedTuple):
    rules: list[Rule]
    blocks: list[Block]  # as the rules read them, before `center` and `scale`
    index: pd.Index

    @property
    def has_value(self) -> Bool[np.ndarray, " n"]:
        return np.logical_or.reduce([block.present for block in self.blocks])

    def of_rows(self, rows: Bool[np.ndarray, " n"]) -> "Encoded":
        blocks = [Block(block.values[rows], block.present[rows]) for block in self.blocks]
        return Encoded(self.rules, blocks, self.index[rows])

    def matrix(self) -> Matrix:
        """Return the features, which are sparse if any block is."""
        parts = [
            (values - rule.center if rule.center else values) / rule.scale
            for rule, (values, _) in zip(self.rules, self.blocks, strict=True)
        ]
        if any(map(sp.issparse, parts)):
            return sp.hstack([sp.csr_array(part) for part in parts], format="csr")
        return np.hstack(parts)

    def frame(self) -> pd.DataFrame:
        matrix, names = self.matrix(), feature_names(self.rules)
        if isinstance(matrix, np.ndarray):
            return pd.DataFrame(matrix, self.index, names, copy=False)
        # pandas 3 makes NaN of the zeros of a whole matrix, but not of a single column.
        by_column = matrix.tocsc()
        columns = {
            name: pd.arrays.SparseArray.from_spmatrix(by_column[:, j : j + 1])
            for j, name in enumerate(names)
        }
        return pd.DataFrame(columns, self.index, copy=False)

    def standardized(self) -> "Encoded":
        """Return the same, under rules that put the columns on one scale.

        Two rows then differ by about as much in a number as they do in having different categories.
        """
        beside_direction = any(rule.is_direction for rule in self.rules)
        unit = COLUMNS_PER_DIRECTION**0.5 if beside_direction else 1.0
        rules = []
        for rule, (values, _) in zip(self.rules, self.blocks, strict=True):
            if isinstance(rule, NumberRule | PositionRule):
                center, spread = zip(*map(_center_and_spread, values.T), strict=True)
                rule = replace(rule, center=float(np.mean(center)), scale=unit * max(spread))
            elif not rule.is_direction:
                rule = replace(rule, scale=unit)
            rules.append(rule)
        return self._replace(rules=rules)

    def report_gaps(self) -> None:
        """Warn of the numbers that were filled in, and refuse those that cannot be."""
        gaps = {}
        for rule, (_, present) in zip(self.rules, self.blocks, strict=True):
            if isinstance(rule, NumberRule | PositionRule) and not present.all():
                if rule.fill is None:
                    raise ValueError(
                        f"Row {self.index[present.argmin()]} of column {rule.column!r} is empty, "
                        f"and this model has no value to put there. Fill it in."
                    )
                gaps[rule.column] = int((~present).sum())
        if gaps:
            warn(
                f"Missing values in {listed(gaps)} ({sum(gaps.values()):,} in all) were taken to "
                f"be the column's median. The answers do not allow for the uncertainty that this "
                f"adds."
            )


def encode(cells: Cells, rules: list[Rule], progress: bool | None = None) -> Encoded:
    return Encoded(rules, [rule.read(cells, progress) for rule in rules], cells.frame.index)


def feature_names(rules: list[Rule]) -> list[str]:
    names = [name for rule in rules for name in rule.names]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"Two columns give a feature called {listed(repeated)}. Rename one.")
    return names


def length_scales(rules: list[Rule]) -> Float[np.ndarray, " features"]:
    return np.repeat([rule.scale for rule in rules], [len(rule.names) for rule in rules])


def vector_columns(rules: list[Rule]) -> dict[str, tuple[int, int]]:
    """Return where each block of unit-length rows starts and stops."""
    edges = np.cumsum([0, *(len(rule.names) for rule in rules)]).tolist()
    return {r.column: (edges[i], edges[i + 1]) for i, r in enumerate(rules) if r.is_direction}


def _center_and_spread(values: np.ndarray) -> tuple[float, float]:
    """Return the mean and the standard deviation, without wild values."""
    low, middle, high = np.quantile(values, [0.1, 0.5, 0.9], method="nearest")
    gaps = values - middle
    usual = gaps[np.abs(gaps) <= _WILD * (high - low)] if high > low else gaps
    largest = np.abs(usual).max()
    if not largest:
        return float(middle), 1.0
    usual = usual / largest  # so that squares cannot overflow
    return float(middle + largest * usual.mean()), float(largest * usual.std())
