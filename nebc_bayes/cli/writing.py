"""The input's rows and their answers, written so that users' text stays text."""

import datetime
from numbers import Real
from pathlib import Path

import numpy as np
import pandas as pd

from nebc_bayes._messages import warn
from nebc_bayes.cli.table import Table, as_text, listed

_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
_PREFIX = "nebc_"  # for an answer whose name the input already uses
_ANSWERS = {
    *("predicted", "confidence", "unreached", "far", "prediction_set", "lower", "upper"),
    *("entropy_evidence", "entropy_overlap", "label_doubt", "query_rank"),
}
_HARMLESS = r"\s*[-+](?:-|[.,'%$€£ 0-9]*|[.,0-9]+[eE][-+]?[0-9]+)\s*"  # a signed number or a dash
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_576, 16_384, 32_767


def check_format(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise ValueError(f"The name of --out must end in {', '.join(_SUFFIXES)}; got {path}.")


def check_fits_a_sheet(path: Path, table: Table, num_classes: int) -> None:
    rows, columns = table.cells.shape
    if path.suffix.lower() == ".xlsx" and (
        rows >= _SHEET_ROWS
        or columns + num_classes + len(_ANSWERS) > _SHEET_COLUMNS
        or any(text.str.len().max() > _CELL_LENGTH for _, text in table.text.items())
    ):
        raise ValueError(
            f"A sheet holds {_SHEET_ROWS:,} rows, {_SHEET_COLUMNS:,} columns and {_CELL_LENGTH:,} "
            f"characters a cell, which is too few. End the name of --out in .csv or .parquet."
        )


def earlier_answers(table: Table) -> list[str]:
    """Return the columns that an earlier run added, which must never become features."""
    names = list(table.cells.columns)
    own = {name: _PREFIX + name if _PREFIX + name in names else name for name in _ANSWERS}
    if not {own["predicted"], own["confidence"], own["unreached"], own["far"]} <= set(names):
        return []
    added = names[names.index(own["predicted"]) :]
    return [n for n in added if n in own.values() or n.removeprefix(_PREFIX).startswith("p_")]


def write_result(
    path: Path, table: Table, answers: pd.DataFrame, numbers: pd.DataFrame, decimal: str | None
) -> None:
    """Write the table with its answers, in the format that the name says.

    `numbers` has the columns that were read as numbers, for the formats that have types.
    """
    kept = ~table.cells.columns.isin(earlier_answers(table))
    cells, suffix = table.cells.loc[:, kept].copy(), path.suffix.lower()
    answers = _named_apart(_plain_answers(answers), cells.columns).reindex(cells.index)
    header = [*np.array(table.header, dtype=object)[kept], *answers.columns]
    if suffix in (".xlsx", ".parquet"):
        for name, values in numbers.reindex(cells.index).items():
            # A column that also holds a note or "n/a" stays as it was written.
            written = as_text(cells[name]) != ""
            if isinstance(cells[name].dtype, pd.StringDtype) and values[written].notna().all():
                cells[name] = values
    result = pd.concat([cells, answers], axis=1)
    if suffix == ".xlsx":
        _write_workbook(path, header, result)
    elif suffix == ".parquet":
        result.apply(_of_one_type).to_parquet(path, index=False)
    else:
        delimiter = "\t" if suffix == ".tsv" else ";" if table.delimiter == ";" else ","
        _write_delimited(path, header, result, delimiter, decimal or ".")


def _plain_answers(answers: pd.DataFrame) -> pd.DataFrame:
    answers = answers.drop(columns="given", errors="ignore")
    if "prediction_set" in answers:
        answers["prediction_set"] = [" | ".join(map(str, s)) for s in answers["prediction_set"]]
    return answers.astype({"predicted": object, "unreached": "boolean", "far": "boolean"})


def _named_apart(answers: pd.DataFrame, taken: pd.Index) -> pd.DataFrame:
    names = {}
    for name in answers.columns.intersection(taken):
        names[name] = _PREFIX + name
        while names[name] in taken:
            names[name] = _PREFIX + names[name]
    if names:
        warn(
            f"The table already has {listed(names)}, so the answer is in {listed(names.values())}."
        )
    return answers.rename(columns=names)


def _of_one_type(column: pd.Series) -> pd.Series:
    if column.dtype != object:
        return column
    values = column.mask(column.map(lambda cell: isinstance(cell, str) and not cell))
    mixed = pd.api.types.infer_dtype(values) in ("mixed", "mixed-integer")
    nested = values.map(pd.api.types.is_list_like).any()
    return values.astype("string") if mixed and not nested else values.infer_objects()


def _write_delimited(
    path: Path, header: list[str], result: pd.DataFrame, delimiter: str, decimal: str
) -> None:
    names, all_ascii = _inert(pd.Series(header, dtype="string")), "".join(header).isascii()
    for name, column in result.items():
        if column.dtype == object:
            column = column.map(str, na_action="ignore")  # astype would try to decode bytes
        if column.dtype.kind == "O":
            result[name] = text = _inert(column.astype("string"))
            all_ascii &= not text.str.contains(r"[^\x00-\x7f]").any()
    result.to_csv(
        path,
        sep=delimiter,
        decimal=decimal,
        header=names.tolist(),
        index=False,
        encoding="utf-8" if all_ascii else "utf-8-sig",  # Excel needs the mark to see UTF-8
    )


def _inert(text: pd.Series) -> pd.Series:
    """Put a quote before what a spreadsheet would run. Signed numbers are left alone."""
    formula = text.str.match(r"\s*[-+=@]", na=False) & ~text.str.fullmatch(_HARMLESS, na=False)
    return text.mask(formula, "'" + text) if formula.any() else text


def _write_workbook(path: Path, header: list[str], result: pd.DataFrame) -> None:
    import xlsxwriter

    options = {"constant_memory": True, "remove_timezone": True}
    with xlsxwriter.Workbook(path, options) as book:
        sheet = book.add_worksheet("result")
        day, moment = (book.add_format({"num_format": f"yyyy-mm-dd{t}"}) for t in ("", " hh:mm:ss"))

        def write(row: int, column: int, cell: object) -> None:
            if isinstance(cell, bool | np.bool_):
                sheet.write_boolean(row, column, bool(cell))
            elif isinstance(cell, Real) and abs(float(cell)) < (np.inf if cell % 1 else 10**15):
                sheet.write_number(row, column, cell)  # Excel would round a longer whole number
            elif isinstance(cell, datetime.date):
                timed = isinstance(cell, datetime.datetime) and cell.time() != datetime.time()
                sheet.write_datetime(row, column, cell, moment if timed else day)
            elif text := str(cell):
                sheet.write_string(row, column, text)

        sheet.freeze_panes(1, 0)
        for column, name in enumerate(header):
            sheet.set_column(column, column, min(max(len(name) + 2, 12), 40))
            write(0, column, name)
        present = result.notna().to_numpy()
        for row, cells in enumerate(result.itertuples(index=False, name=None)):
            for column in np.flatnonzero(present[row]).tolist():
                write(row + 1, column, cells[column])
