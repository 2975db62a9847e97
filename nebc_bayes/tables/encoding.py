"""Applying the columns' rules to a table, which gives the features and their scales.

The graph can follow either a text or the ordinary columns well, and not both. The scales choose
one, and the other still has its own expert in the base.
"""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Float, Int
from sklearn.metrics.pairwise import euclidean_distances

from nebc_bayes._messages import warn
from nebc_bayes._types import Matrix
from nebc_bayes.tables.blocks import mark_blocks
from nebc_bayes.tables.cells import listed
from nebc_bayes.tables.columns import Columns
from nebc_bayes.tables.rules import NumberRule, PositionRule, Rule

_WILD = 10  # a value this many 10%-to-90% ranges from the median does not count towards the scale
# Near and unrelated texts differ by about 1 in squared distance, and two values of a standardised
# number by 2. So a text has to count as many columns to pick the neighbours.
WHEN_LEADING, WHEN_FOLLOWING = 25.0, 1.0
MAX_LABELS = 1_000


class Encoded(NamedTuple):
    rules: list[Rule]
    blocks: list[Matrix]  # as the rules read them, before `center` and `scale`
    rows: pd.Index

    def matrix(self) -> Matrix:
        """Return the features, which are sparse if any block is."""
        parts = [
            (values - rule.center if rule.center else values) / rule.scale
            for rule, values in zip(self.rules, self.blocks, strict=True)
        ]
        if any(map(sp.issparse, parts)):
            return sp.hstack([sp.csr_array(part) for part in parts], format="csr")
        return np.concatenate([part.T for part in parts]).T  # Each column stays in one piece.

    def frame(self) -> pd.DataFrame:
        matrix, names, bounds = self.matrix(), feature_names(self.rules), vector_columns(self.rules)
        if isinstance(matrix, np.ndarray):
            return mark_blocks(pd.DataFrame(matrix, self.rows, names, copy=False), bounds)
        # pandas 3 makes NaN of the zeros of a whole matrix, but not of a single column.
        by_column, sparse = matrix.tocsc(), pd.arrays.SparseArray.from_spmatrix
        columns = {name: sparse(by_column[:, j : j + 1]) for j, name in enumerate(names)}
        return mark_blocks(pd.DataFrame(columns, self.rows, copy=False), bounds)

    def standardized(self, labels: pd.Series) -> "Encoded":
        """Return the same, under rules that put the columns on one scale.

        Two rows then differ by about as much in a number as they do in having different categories.
        The known `labels`, under their rows' index, balance these against texts and vectors.
        """
        rules = list(map(_standardized, self.rules, self.blocks))
        is_direction = _by_feature(rules, [rule.is_direction for rule in rules])
        if is_direction.any() and not is_direction.all():
            labels = labels.iloc[:: 1 + len(labels) // MAX_LABELS]
            rows = self.rows.get_indexer(labels.index)
            known = Encoded(rules, [block[rows] for block in self.blocks], labels.index).matrix()
            parts = known[:, ~is_direction], known[:, is_direction]
            unit = columns_per_direction(*parts, pd.factorize(labels)[0]) ** 0.5
            rules = [r if r.is_direction else replace(r, scale=unit * r.scale) for r in rules]
        return self._replace(rules=rules)


def encode(table: Columns, rules: list[Rule], keep_empty: bool = False) -> Encoded:
    """Read the rows that have a value in any column, or all, and warn of gaps that were filled."""
    blocks, empty = [rule.read(table) for rule in rules], [rule.empty(table) for rule in rules]
    kept = keep_empty | ~np.logical_and.reduce(empty)
    if not kept.all():
        warn(
            f"Row {listed(table.index[~kept].tolist())} has no value in any feature. It is kept "
            f"in the output, with no answer."
        )
    for rule, block in zip(rules, blocks, strict=True):
        kept &= keep_empty | np.logical_not(rule.unreadable(block, table))
    if not kept.all():
        blocks = [block[kept] for block in blocks]
    gaps = {}
    for rule, rows in zip(rules, empty, strict=True):
        if isinstance(rule, NumberRule | PositionRule) and (rows := rows & kept).any():
            if rule.fill is None:
                remedy = "is empty, and this model has no value to put there. Fill it in."
                table[rule.column].refuse(pd.Series(rows, table.index), remedy)
            gaps[rule.column] = int(rows.sum())
    if gaps:
        warn(
            f"Missing values in {listed(gaps)} ({sum(gaps.values()):,} in all) were taken to be "
            f"the column's median. The answers do not allow for the uncertainty that this adds."
        )
    return Encoded(rules, blocks, table.index[kept])


def feature_names(rules: list[Rule]) -> list[str]:
    names = [name for rule in rules for name in rule.names]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"Two columns give a feature called {listed(repeated)}. Rename one.")
    return names


def length_scales(rules: list[Rule]) -> Float[np.ndarray, " features"]:
    return _by_feature(rules, [rule.scale for rule in rules])


def vector_columns(rules: list[Rule]) -> dict[str, tuple[int, int]]:
    """Return where each block of unit-length rows starts and stops."""
    edges = np.cumsum([0, *(len(rule.names) for rule in rules)]).tolist()
    return {r.column: (edges[i], edges[i + 1]) for i, r in enumerate(rules) if r.is_direction}


def _by_feature(rules: list[Rule], values: list) -> np.ndarray:
    return np.repeat(values, [len(rule.names) for rule in rules])


def _standardized(rule: Rule, values: Matrix) -> Rule:
    if not isinstance(rule, NumberRule | PositionRule):
        return rule
    centers, spreads = zip(*map(_center_and_spread, values.T), strict=True)
    return replace(rule, center=float(np.mean(centers)), scale=max(spreads))


def _center_and_spread(values: np.ndarray) -> tuple[float, float]:
    """Return the mean and the standard deviation, without wild values."""
    low, middle, high = np.quantile(values, [0.1, 0.5, 0.9], method="nearest")
    gaps = values - middle
    usual = gaps[np.abs(gaps) <= _WILD * (high - low)] if high > low else gaps
    if not (largest := np.abs(usual).max()):
        return float(middle), 1.0
    usual = usual / largest  # so that squares cannot overflow
    return float(middle + largest * usual.mean()), float(largest * usual.std())


def columns_per_direction(columns: Matrix, directions: Matrix, y: Int[np.ndarray, " L"]) -> float:
    """Directions lead, unless labelled rows that are near in the columns agree clearly more often.

    The matrices hold the labelled rows. The margin, √L, is at least two standard errors of a count.
    """
    if len(y) < 2:
        return WHEN_LEADING
    by_chance = (np.bincount(y) ** 2).sum() / len(y)
    margin = _agreements(columns, y) - max(_agreements(directions, y), by_chance)
    return WHEN_FOLLOWING if margin > np.sqrt(len(y)) else WHEN_LEADING


def _agreements(points: Matrix, y: Int[np.ndarray, " L"]) -> float:
    """Count the rows whose nearest other row has their label. Ties share the vote."""
    distances = euclidean_distances(points)
    np.fill_diagonal(distances, np.inf)
    nearest = distances <= distances.min(axis=1, keepdims=True) + 1e-6
    return float(((nearest & (y[:, None] == y)).sum(axis=1) / nearest.sum(axis=1)).sum())
