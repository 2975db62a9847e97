"""`--out`: the input's rows, the labels from --answers and the model's answers, piece by piece."""

import re
import threading
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from nebc_bayes._messages import warn
from nebc_bayes._progress import progress_bar, showing_progress
from nebc_bayes.cli import intake
from nebc_bayes.cli.wording import as_flags
from nebc_bayes.io.cluster import map_on_cluster
from nebc_bayes.io.dask_frames import Answer
from nebc_bayes.io.reader import Source
from nebc_bayes.io.table import Table
from nebc_bayes.io.writer import write_table
from nebc_bayes.tables.cells import as_text, listed
from nebc_bayes.tables.earlier_answers import EARLIER_ANSWER, PREFIX
from nebc_bayes.tables.encoding import feature_names
from nebc_bayes.tables.rules import NumberRule, Rule
from nebc_bayes.tables.spelling import TEXT

_MORE_THAN_A_NUMBER = r"[-+]?(?:0[0-9].*|[0-9]{16,})"  # As a float it would lose digits.
_RECORDING = threading.Lock()  # All threads of a worker share the filters of warnings.


class _Answered(NamedTuple):
    frame: pd.DataFrame
    flagged: Counter[str]  # how many `rows` were answered, and how many are `far` or `unreached`
    decimal: str | None  # the mark that the piece shows
    warnings: list[str]


@dataclass(frozen=True)
class Job:
    """Turns a piece of the input into a piece of the output, here or on a worker."""

    rules: list[Rule]
    left_out: dict[str, str]
    decimal: str | None
    answer: Answer
    fitted: pd.DataFrame | None = None  # the answers of the rows that were in the fit
    replies: pd.Series | None = None  # labels from --answers, under the label column's name

    def __call__(self, piece: Table) -> _Answered:
        with _RECORDING, showing_progress(False), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            data = intake.by_rules(piece, self.rules, self.decimal)
        return self.finish(data)._replace(warnings=[as_flags(each.message) for each in caught])

    def finish(self, data: intake.Features) -> _Answered:
        answers, rows = self._answers(data.features), data.table.cells.index
        flagged = Counter({"rows": len(answers), **answers[["far", "unreached"]].sum()})
        earlier = [name for name, why in self.left_out.items() if why == EARLIER_ANSWER]
        table = data.table if self.replies is None else data.table.with_labels(self.replies)
        cells = table.cells.drop(columns=earlier)
        answers = _named_apart(answers, cells.columns).reindex(rows)
        return _Answered(pd.concat([cells, answers], axis=1), flagged, data.columns.decimal, [])

    def _answers(self, features: pd.DataFrame) -> pd.DataFrame:
        """Return the answers, in types that are the same in every piece and can have gaps."""
        parts = [] if self.fitted is None else [self.fitted]
        new = features if self.fitted is None else features.drop(self.fitted.index, errors="ignore")
        if len(new) or not parts:  # A piece with no values takes its columns from a made-up row.
            made_up = pd.DataFrame(0.0, [-1], feature_names(self.rules))
            parts.append(self.answer(new if len(new) else made_up))
        answers = pd.concat(parts).drop(columns="given", errors="ignore")
        answers["predicted"] = pd.array(answers["predicted"].to_numpy(object))
        answers = answers.loc[features.index].astype({"unreached": "boolean", "far": "boolean"})
        if "prediction_set" in answers:
            sets = [" | ".join(map(str, classes)) for classes in answers["prediction_set"]]
            answers["prediction_set"] = pd.array(sets, TEXT)
        return answers


def write_whole(path: Path, job: Job, data: intake.Features) -> Counter[str]:
    frame, flagged, decimal, _ = job.finish(data)
    write_table(path, data.table.layout, [with_numbers(path, frame, data)], decimal)
    return flagged


def write_pieces(path: Path, job: Job, source: Source, scheduler: str | None) -> Counter[str]:
    pieces, totals, seen = source.pieces(), Counter[str](), Counter[str]()
    first = job(next(pieces))
    rest = map_on_cluster(job, pieces, scheduler) if scheduler else map(job, pieces)

    def frames() -> Iterator[pd.DataFrame]:
        with progress_bar("answering", source.grid.num_rows or None, "row") as bar:
            for frame, flagged, _, messages in chain([first], rest):
                for message in messages:
                    seen[kind := re.sub(r"'.*'|\d[\d, ]*(and [\d,]+ more)?", "", message)] += 1
                    if seen[kind] == 1:
                        warn(f"In rows {frame.index[0]:,} to {frame.index[-1]:,}: {message}")
                totals.update(flagged)
                bar.update(len(frame))
                yield frame

    write_table(path, source.layout, frames(), first.decimal)
    if repeats := seen.total() - len(seen):
        warn(f"Later rows raised {repeats:,} more warnings of the same kinds.")
    return totals


def with_numbers(path: Path, frame: pd.DataFrame, data: intake.Features) -> pd.DataFrame:
    """In a format with types, give text that was read as numbers that type, if nothing is lost."""
    typed = {}
    for rule in data.rules if path.suffix.lower() in (".xlsx", ".parquet") else ():
        name = data.table.layout.find(rule.column)
        if (
            type(rule) is NumberRule
            and not rule.unit
            and name in frame
            and frame[name].dtype == TEXT
        ):
            text, values = as_text(frame[name]), rule.values(data.columns).reindex(frame.index)
            if not ((text != "") & values.isna() | text.str.fullmatch(_MORE_THAN_A_NUMBER)).any():
                typed[name] = values
    return pd.DataFrame(dict(frame.items()) | typed, copy=False)


def _named_apart(answers: pd.DataFrame, taken: pd.Index) -> pd.DataFrame:
    names = {}
    for name in answers.columns.intersection(taken):
        names[name] = PREFIX + name
        while names[name] in taken:
            names[name] = PREFIX + names[name]
    if names:
        warn(
            f"The table already has {listed(names)}, so the answer is in {listed(names.values())}."
        )
    return answers.rename(columns=names)
