"""Dask DataFrames. Dask is imported only when one is passed."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeGuard

import numpy as np
import pandas as pd

from nebc_bayes._numerics import blocks
from nebc_bayes.io.row_sample import deal_sample, kept_rows

if TYPE_CHECKING:
    import dask.dataframe as dd

Answer = Callable[..., pd.DataFrame]
_REMEDY = 'Take both from one table, as in fit(table.drop(columns="kind"), table["kind"]).'
_ROWS_AT_ONCE = 20_000  # bounds a task's memory, whatever the partition's size


def is_lazy(X: object) -> TypeGuard["dd.DataFrame"]:
    return hasattr(X, "__dask_graph__") and hasattr(X, "map_partitions")


def lazy_answers(frame: "dd.DataFrame", answer: Answer) -> "dd.DataFrame":
    """Map `answer` over the partitions, none of which is read yet.

    It is one task of the graph and not scattered data, so a lost worker loses nothing.
    """
    import dask
    from dask.dataframe.utils import make_meta, meta_nonempty

    # Made-up rows give the columns' types, refuse wrong columns now, and fill the model's caches.
    empty = answer(meta_nonempty(make_meta(frame)).fillna(0)).iloc[:0]
    shared = dask.delayed(_Task(answer, empty), name=f"model-{uuid.uuid4().hex}", traverse=False)
    return frame.map_partitions(_answer_partition, shared, meta=empty)


@dataclass(frozen=True)
class _Task:
    answer: Answer
    empty: pd.DataFrame


def _answer_partition(rows: pd.DataFrame, task: _Task) -> pd.DataFrame:
    parts = [task.answer(rows.iloc[span]) for span in blocks(len(rows), _ROWS_AT_ONCE)]
    return pd.concat(parts) if parts else task.empty


def labelled_and_sample(
    frame: "dd.DataFrame",
    labels: "dd.Series",
    is_labelled: Callable[[pd.Series], np.ndarray],
    size: int,
    seed: int,
) -> tuple[pd.DataFrame, pd.Series, int]:
    """Return the rows to fit, their labels, and how many rows were left out.

    The table is read twice, a partition at a time.
    """
    import dask

    if not is_lazy(labels) or labels.ndim != 1:
        raise ValueError(f"With a Dask DataFrame as X, y must be a Dask Series. {_REMEDY}")

    def count(y: pd.Series) -> int:
        return int((~is_labelled(y)).sum())

    def take(X: pd.DataFrame, y: pd.Series, chosen: np.ndarray) -> tuple[pd.DataFrame, pd.Series]:
        if not X.index.equals(y.index):
            raise ValueError(f"X and y must have the same rows in each partition. {_REMEDY}")
        rows = kept_rows(is_labelled(y), chosen)
        return X.iloc[rows], y.iloc[rows]

    # Dask's optimiser merges the partitions of a narrow selection of columns, and not those of a
    # wide one, after which it would pair up the wrong partitions. So neither is optimised.
    Xs, ys = (each.to_delayed(optimize_graph=False) for each in (frame, labels))
    if len(Xs) != len(ys):
        raise ValueError(f"X has {len(Xs):,} partitions and y has {len(ys):,}. {_REMEDY}")
    unlabelled = dask.compute(*map(dask.delayed(count), ys))
    taken = dask.compute(*map(dask.delayed(take), Xs, ys, deal_sample(unlabelled, size, seed)))
    X, y = map(pd.concat, zip(*taken, strict=True))
    return X, y, max(sum(unlabelled) - size, 0)
