"""Applying the columns' rules to a table, which gives the features and their scales."""

from collections import Counter
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Bool, Float

from nebc_bayes._messages import warn
from nebc_bayes._types import Matrix
from nebc_bayes.tables import balance
from nebc_bayes.tables.blocks import mark_blocks
from nebc_bayes.tables.cells import listed
from nebc_bayes.tables.columns import Columns
from nebc_bayes.tables.rules import Block, NumberRule, PositionRule, Rule

_WILD = 10  # a value this many 10%-to-90% ranges from the median does not count towards the scale


class Encoded(NamedTuple):
    rules: list[Rule]
    blocks: list[Block]  # as the rules read them, before `center` and `scale`
    index: pd.Index

    def usable(self) -> "Encoded":
        """Return the rows that have a value in at least one column, and report their gaps."""
        if (has_value := np.logical_or.reduce([block.present for block in self.blocks])).all():
            return self.with_gaps_reported()
        warn(
            f"Row {listed(self.index[~has_value].tolist())} has no value in any feature. It is "
            f"kept in the output, with no answer."
        )
        return self.of_rows(has_value).with_gaps_reported()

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
        matrix, names, bounds = self.matrix(), feature_names(self.rules), vector_columns(self.rules)
        if isinstance(matrix, np.ndarray):
            return mark_blocks(pd.DataFrame(matrix, self.index, names, copy=False), bounds)
        # pandas 3 makes NaN of the zeros of a whole matrix, but not of a single column.
        by_column = matrix.tocsc()
        columns = {
            name: pd.arrays.SparseArray.from_spmatrix(by_column[:, j : j + 1])
            for j, name in enumerate(names)
        }
        return mark_blocks(pd.DataFrame(columns, self.index, copy=False), bounds)

    def standardized(self, labels: pd.Series) -> "Encoded":
        """Return the same, under rules that put the columns on one scale.

        Two rows then differ by about as much in a number as they do in having different categories.
        The known `labels`, under their rows' index, balance these against texts and vectors.
        """
        rules = list(map(_standardized, self.rules, self.blocks))
        alike, directions = self._replace(rules=rules), [rule.is_direction for rule in rules]
        if all(directions) or not any(directions):
            return alike
        labels = labels.iloc[:: 1 + len(labels) // balance.MAX_LABELS]
        known = alike.of_rows(self.index.isin(labels.index))
        columns, vectors = (_of_kind(known, kind).matrix() for kind in (False, True))
        unit = balance.columns_per_direction(columns, vectors, pd.factorize(labels)[0]) ** 0.5
        rules = [r if r.is_direction else replace(r, scale=unit * r.scale) for r in rules]
        return self._replace(rules=rules)

    def with_gaps_reported(self) -> "Encoded":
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
        return self


def encode(table: Columns, rules: list[Rule]) -> Encoded:
    return Encoded(rules, [rule.read(table) for rule in rules], table.index)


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


def _of_kind(encoded: Encoded, is_direction: bool) -> Encoded:
    kept = [rule.is_direction == is_direction for rule in encoded.rules]
    return Encoded(
        [*compress(encoded.rules, kept)], [*compress(encoded.blocks, kept)], encoded.index
    )


def _standardized(rule: Rule, block: Block) -> Rule:
    if not isinstance(rule, NumberRule | PositionRule):
        return rule
    centers, spreads = zip(*map(_center_and_spread, block.values.T), strict=True)
    return replace(rule, center=float(np.mean(centers)), scale=max(spreads))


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
