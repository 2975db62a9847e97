"""What share of all rows has each class, and does it differ between groups?

A survey's weights belong to the question, and not to the fit. Their logarithm is one more column
of the imputations. The sampling variance of a share is that of a ratio, by linearisation.
"""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from nebc_bayes._messages import Message, Setting
from nebc_bayes.answers.estimates import by_rubins_rules
from nebc_bayes.answers.imputation import impute, intervals
from nebc_bayes.answers.totals import count_intervals
from nebc_bayes.inference.trace import Trace
from nebc_bayes.observations.reading import log_weights, read_weights

NO_GROUP = "(missing)"  # its name, where one is written
_VARIANCES = 20  # imputations over which the sampling variance is averaged


def class_shares(trace: Trace, level: float) -> pd.DataFrame:
    y, size = trace.problem.y, len(trace.problem.classes)
    given = trace.observed.covers @ np.bincount(y[y >= 0], minlength=size)
    counts = count_intervals(trace, level).add(given, axis=0)
    return counts / (len(y) + trace.observed.rows_left_out)


def shares_by_group(
    trace: Trace,
    level: float,
    by: ArrayLike | None,
    versus: Hashable | None,
    weights: ArrayLike | None,
    population: bool,
    clusters: ArrayLike | None,
) -> pd.DataFrame:
    """Return each group's shares, or their difference from those of the group `versus`."""
    rows, size = trace.proba.shape
    classes = pd.Index(trace.observed.names, name="class")
    if clusters is not None and not population:
        raise ValueError("clusters tell how the table was sampled, so they need population=True.")
    given, group, groups = _groups(np.zeros(rows) if by is None else by, rows)
    contrast = sp.eye_array(len(groups), format="csr")
    if versus is not None:
        if by is None or versus not in groups.to_flat_index():
            raise ValueError(
                f"versus must be one of the groups of by, {groups.tolist()}; got {versus!r}."
            )
        others = np.arange(len(groups)) != (own := groups.to_flat_index().get_loc(versus))
        contrast, groups = contrast[others] - contrast[[own] * others.sum()], groups[others]
    batch, counted = trace.observed.batch, trace.observed.weights
    if weights is not None:
        if not np.bincount(group, weights := read_weights(weights, rows)).all():
            raise ValueError(
                Message(Setting("weights"), " are all 0 in a group. Merge or drop it.")
            )
        given["weight"] = log_weights(weights)
        counted = counted * weights
    if (
        by is not None
        and batch is not None
        and len(np.unique([batch, group], axis=1).T) == len({*batch})
    ):
        completed = iter(trace.label_draws[:, :, None])  # The fit itself tells batches apart.
    else:
        completed = impute([trace], given)
    contrast = sp.kron(contrast, 1.0 * trace.observed.covers, "csr")
    counted = counted / np.bincount(group, counted)[group]
    cluster = _read_clusters(clusters, rows)
    draws = []
    variances: list[np.ndarray] = []
    for y in completed:
        shares = np.bincount(size * group + y[:, 0], counted, contrast.shape[1])
        draws.append(contrast @ shares)
        if population and len(variances) < _VARIANCES:
            variances.append(_variances(y[:, 0], shares, group, counted, cluster, contrast))
    names = groups.to_frame(index=False).merge(classes.to_frame(index=False), "cross")
    index = classes if by is None else pd.MultiIndex.from_frame(names)
    if population:
        table = by_rubins_rules(np.array(draws), np.mean(variances, 0), cluster.max(), level, index)
        table = table.clip(0 if versus is None else -1, 1)
    else:
        table = intervals(np.array(draws), level, index).assign(
            p_greater=np.mean(np.greater(draws, 0), 0)
        )
    return table if versus is not None else table.drop(columns="p_greater")


def _groups(by: ArrayLike, rows: int) -> tuple[pd.DataFrame, Int[np.ndarray, " N"], pd.Index]:
    """Return the columns for the imputations, each row's group, and the groups' names."""
    table = pd.DataFrame(by).reset_index(drop=True)
    if len(table) != rows or table.columns.empty:
        raise ValueError(
            f"by must name the group of each of the {rows:,} fitted rows, in their order; got "
            f"shape {np.shape(by)}."
        )
    codes, names = zip(*(pd.factorize(c, True, False) for _, c in table.items()), strict=True)
    cells, group = np.unique(np.transpose(codes), axis=0, return_inverse=True)
    given = pd.DataFrame(dict(enumerate([*codes, *[group] * (len(codes) > 1)])), dtype="category")
    levels = [each.take(cell) for each, cell in zip(names, cells.T, strict=True)]
    several = pd.MultiIndex.from_arrays(levels, names=table.columns)
    return given, group, several if len(levels) > 1 else levels[0].rename("group")


def _read_clusters(given: ArrayLike | None, rows: int) -> Int[np.ndarray, " N"]:
    codes = np.arange(rows) if given is None else pd.factorize(pd.Series(np.ravel(given)))[0]
    if len(codes) != rows or codes.min() < 0 or not codes.any():
        raise ValueError(
            f"clusters must name the cluster of each of the {rows:,} rows, of two or more."
        )
    return codes


def _variances(
    y: np.ndarray,
    shares: Float[np.ndarray, " cells"],
    group: np.ndarray,
    weights: np.ndarray,
    cluster: np.ndarray,
    contrast: sp.csr_array,
) -> Float[np.ndarray, " contrasts"]:
    """Sum each cluster's influence on the shares. The clusters count as drawn with replacement."""
    size, count = len(shares) // (group.max() + 1), cluster.max() + 1
    cells = size * group[:, None] + np.arange(size)
    influence = weights[:, None] * ((y[:, None] == np.arange(size)) - shares[cells])
    sums = sp.csr_array((influence.ravel(), (cluster.repeat(size), cells.ravel()))) @ contrast.T
    return (sums * sums).sum(axis=0) * count / (count - 1)
