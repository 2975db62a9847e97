"""Dask DataFrames. Dask is imported only when one is passed."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeGuard

import numpy as np
import pandas as pd

from nebc_bayes._numerics import blocks
from nebc_bayes.streaming.sampling import deal_sample, kept_rows

if TYPE_CHECKING:
    import dask.dataframe as dd

Answer = Callable[[pd.DataFrame], pd.DataFrame]
_LABEL = "nebc-bayes label"
ROWS_AT_ONCE = 20_000  # bounds a task's memory, whatever the partition's size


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
    parts = [task.answer(rows.iloc[span]) for span in blocks(len(rows), ROWS_AT_ONCE)]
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

    if not is_lazy(labels) or labels.ndim != 1 or labels.npartitions != frame.npartitions:
        raise ValueError(
            "With a Dask DataFrame as X, y must be a Dask Series with the same partitions, as in "
            'fit(table.drop(columns="kind"), table["kind"]).'
        )

    def count(rows: pd.DataFrame) -> int:
        return int((~is_labelled(rows[_LABEL])).sum())

    def take(rows: pd.DataFrame, chosen: np.ndarray) -> pd.DataFrame:
        return rows.iloc[kept_rows(is_labelled(rows[_LABEL]), chosen)]

    # As one collection, for Dask's optimiser would merge the narrower one's partitions.
    pieces = frame.assign(**{_LABEL: labels}).to_delayed()
    unlabelled = dask.compute(*map(dask.delayed(count), pieces))
    taken = pd.concat(
        dask.compute(*map(dask.delayed(take), pieces, deal_sample(unlabelled, size, seed)))
    )
    left_out = max(sum(unlabelled) - size, 0)
    return taken[list(frame.columns)], taken[_LABEL].rename(labels.name), left_out
