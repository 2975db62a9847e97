"""Dask DataFrames. Dask is imported only when one is passed."""

import copy
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nebc_bayes._alignment import as_pandas, is_lazy
from nebc_bayes._numerics import blocks
from nebc_bayes.io.row_sample import sample_pieces
from nebc_bayes.observations.record import LeftOut
from nebc_bayes.observations.vote_tables import long_columns

if TYPE_CHECKING:
    import dask.dataframe as dd

Answer = Callable[..., pd.DataFrame]
Piece = dict[str, Any]  # one partition of X and of each argument beside it, by the argument's name
_REMEDY = 'Take both from one table, as in fit(table.drop(columns="kind"), table["kind"]).'
_ROWS_AT_ONCE = 20_000  # bounds a task's memory, whatever the partition's size


def answering(model: Any, **options: object) -> Answer:
    """Return a model's `results` as a function to send to workers."""
    snapshot = copy.copy(model)  # A later fit must not change what is yet to be computed.
    snapshot.__dict__.pop("_workspace", None)
    return partial(snapshot.results, **options)


def lazy_answers(
    X: "dd.DataFrame", answer: Answer, first_batch: object = None, **beside: Any
) -> "dd.DataFrame":
    """Map `answer` over the partitions of X and of its other arguments, none of which is read yet.

    It is one task of the graph and not scattered data, so a lost worker loses nothing.
    """
    import dask
    import dask.dataframe as dd
    from dask.dataframe.utils import make_meta, meta_nonempty

    pieces = _partitions({"X": X} | beside)
    # Made-up rows give the columns' types, refuse wrong columns now, and fill the model's caches.
    rows, probs = meta_nonempty(make_meta(X)).fillna(0), {}
    if (given := beside.get("prior_proba")) is not None:
        probs["prior_proba"] = pd.DataFrame(1 / len(given.columns), rows.index, given.columns)
    if beside.get("batches") is not None:
        probs["batches"] = first_batch
    empty = answer(rows, **probs).iloc[:0]
    shared = dask.delayed(_Task(answer, empty), name=f"model-{uuid.uuid4().hex}", traverse=False)
    answers = [dask.delayed(_answer_piece)(piece, shared) for piece in pieces]
    with dask.config.set({"dataframe.convert-string": False}):  # Classes keep their own type.
        return dd.from_delayed(answers, empty, X.divisions, verify_meta=False)


@dataclass(frozen=True)
class _Task:
    answer: Answer
    empty: pd.DataFrame


def _answer_piece(piece: Piece, task: _Task) -> pd.DataFrame:
    spans = blocks(len(piece["X"]), _ROWS_AT_ONCE)
    return pd.concat([task.answer(**_take(piece, span)) for span in spans] or [task.empty])


def sample_frames(
    frames: dict[str, Any], is_labelled: Callable[[Any], np.ndarray] | None, size: int, seed: int
) -> tuple[dict[str, Any], LeftOut]:
    """Return the rows to fit of X, y and `fit`'s other arguments, and what was left out.

    Votes with a line for each are read whole, since they name their rows by X's index. Without
    `is_labelled`, every row has the same chance.
    """
    import dask

    names = long_columns(frames["votes"])
    lines = as_pandas(frames["votes"]) if names else None
    pieces = _partitions(frames if lines is None else frames | {"votes": None})

    def over_pieces(function: Callable, *more: list) -> tuple:
        return dask.compute(*map(dask.delayed(function), pieces, *more))

    def marks(piece: Piece) -> tuple[np.ndarray, np.ndarray]:
        index = _take(piece, slice(None))["X"].index
        none = np.zeros(len(index), bool)
        if is_labelled is None:
            return none, none
        labelled, voted = (is_labelled(piece[n]) if n in piece else none for n in ("y", "votes"))
        return labelled, voted if lines is None else index.isin(lines[names[0]])

    taken, left_out = sample_pieces(over_pieces, marks, _take, size, seed)
    held = {name: pd.concat([piece[name] for piece in taken]) for name in taken[0]}
    if lines is not None and left_out.rows and not left_out.has_all_votes:
        lines = lines[lines[names[0]].isin(held["X"].index)]
    return frames | {"votes": lines} | held, left_out


def _partitions(frames: dict[str, Any]) -> list[Piece]:
    parts = {}
    for name, frame in frames.items():
        if frame is None:
            continue
        if name == "batches" and pd.api.types.is_scalar(frame):
            frame = frames["X"].assign(batches=frame)["batches"]
        if not is_lazy(frame):
            raise ValueError(f"With a Dask DataFrame as X, {name} must be Dask's too. {_REMEDY}")
        # Dask's optimiser merges the partitions of a narrow selection of columns, and not those of
        # a wide one, after which it would pair up the wrong partitions. So none is optimised.
        parts[name] = frame.to_delayed(optimize_graph=False)
        if len(parts[name]) != len(parts["X"]):
            sizes = f"X has {len(parts['X']):,} partitions and {name} has {len(parts[name]):,}"
            raise ValueError(f"{sizes}. {_REMEDY}")
    return [dict(zip(parts, each, strict=True)) for each in zip(*parts.values(), strict=True)]


def _take(piece: Piece, rows: np.ndarray | slice) -> Piece:
    for name, part in piece.items():
        if not part.index.equals(piece["X"].index):
            raise ValueError(f"X and {name} must have the same rows in each partition. {_REMEDY}")
    return {name: part.iloc[rows] for name, part in piece.items()}
