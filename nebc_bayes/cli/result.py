"""The finished table: the input's rows, the labels from --answers, and the model's columns."""

import re
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa

from nebc_bayes._messages import warn
from nebc_bayes.cli.intake import Intake
from nebc_bayes.cli.writing import write_table
from nebc_bayes.tables.cells import listed
from nebc_bayes.tables.earlier_answers import PREFIX
from nebc_bayes.tables.spelling import as_arrow, spelled

_WHOLE = re.compile("0|-?[1-9][0-9]{0,14}")


def write_result(path: Path, data: Intake, answers: pd.DataFrame) -> None:
    """Write the table with its answers, in the format that the name says."""
    write_table(path, data.table, result_of(data, answers), data.numbers(), data.numerals.decimal)


def result_of(data: Intake, answers: pd.DataFrame) -> pd.DataFrame:
    cells = data.table.cells.drop(columns=data.earlier)
    if data.labels is not None and len(data.replies.labels):
        label = str(data.labels.name)
        cells[label] = _filled_in(cells[label], data.replies.labels)
    answers = _named_apart(_plain_answers(answers), cells.columns).reindex(cells.index)
    return pd.concat([cells, answers], axis=1)


def _filled_in(column: pd.Series, labels: pd.Series) -> pd.Series:
    """Put labels into a column, which keeps its type if they can have it."""
    if column.dtype == object:  # a workbook's, whose cells each have a type
        labels = labels.map(lambda name: int(name) if _WHOLE.fullmatch(name) else name)
    filled = column.copy() if column.dtype == object else spelled(column, point_zero=False).copy()
    filled[labels.index] = labels
    if isinstance(column.dtype, pd.ArrowDtype):
        with suppress(pa.ArrowException):
            typed = as_arrow(filled).cast(column.dtype.pyarrow_dtype)
            same = pd.Series(pd.arrays.ArrowExtensionArray(typed), column.index, name=column.name)
            return same if spelled(same, point_zero=False).equals(filled) else filled
    return filled


def _plain_answers(answers: pd.DataFrame) -> pd.DataFrame:
    answers = answers.drop(columns="given", errors="ignore")
    if "prediction_set" in answers:
        answers["prediction_set"] = [" | ".join(map(str, s)) for s in answers["prediction_set"]]
    return answers.astype({"predicted": object, "unreached": "boolean", "far": "boolean"})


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
