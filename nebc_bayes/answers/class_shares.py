"""What share of all rows has each class, and does it differ between groups?"""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nebc_bayes.answers.class_counts import count_intervals
from nebc_bayes.answers.imputation import impute, intervals
from nebc_bayes.inference.trace import Trace


def class_shares(trace: Trace, level: float) -> pd.DataFrame:
    y, size = trace.problem.y, len(trace.problem.classes)
    counts = count_intervals(trace, level).add(np.bincount(y[y >= 0], minlength=size), axis=0)
    return counts / (len(y) + trace.observed.rows_left_out)


def shares_by_group(
    trace: Trace, by: ArrayLike, versus: Hashable | None, level: float
) -> pd.DataFrame:
    """Return each group's shares, or their difference from those of the group `versus`."""
    y, size = trace.problem.y, len(trace.problem.classes)
    if np.shape(by) != y.shape:
        raise ValueError(
            f"by must name the group of each of the {len(y):,} fitted rows, in "
            f"their order; got shape {np.shape(by)}."
        )
    codes, groups = pd.factorize(pd.Series(by), sort=True, use_na_sentinel=False)
    if versus is not None and versus not in groups:
        raise ValueError(f"versus must be one of the groups {groups.tolist()}; got {versus!r}.")
    batch, weights = trace.observed.batch, trace.observed.weights
    if batch is not None and pd.Series(codes).groupby(batch).nunique().max() == 1:
        completed = iter(trace.label_draws[:, :, None])  # The fit itself tells batches apart.
    else:
        completed = impute([trace], pd.Categorical(codes))
    cells = size * len(groups)
    counts = np.array([np.bincount(size * codes + y[:, 0], weights, cells) for y in completed])
    draws = counts.reshape(len(counts), -1, size) / np.bincount(codes, weights)[:, None]
    if versus is not None:
        others = np.arange(len(groups)) != groups.get_loc(versus)
        draws, groups = draws[:, others] - draws[:, [groups.get_loc(versus)]], groups[others]
    index = pd.MultiIndex.from_product([groups, trace.problem.classes], names=["group", "class"])
    table = intervals(draws := draws.reshape(len(draws), -1), level, index)
    return table if versus is None else table.assign(p_greater=(draws > 0).mean(axis=0))
