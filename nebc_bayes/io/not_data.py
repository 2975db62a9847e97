"""Rows that are no data: more headings below the header, and totals and notes at the end."""

import re

import numpy as np
import pandas as pd

from nebc_bayes.io.table import HEAD, NO_HEADER, NUMERAL, Table
from nebc_bayes.tables.cells import as_text, listed, name_key
from nebc_bayes.tables.columns import Columns

_SUMMED = 6  # columns at each end of the table
_MAX_HEADINGS, _MAX_NOTES = 5, 10
_TOTAL = re.compile(r"(grand )?total:?|average:?|mean:?")  # Any other word is known by its sums.


def check_first_rows(first: pd.DataFrame, header_row: int, keys: set[str]) -> list[str]:
    """Refuse a header that is data, and headings below it. Return some columns of numbers."""
    names = list(first.columns)
    columns = Columns.of(first[list(dict.fromkeys(names[: 5 * _SUMMED] + names[-5 * _SUMMED :]))])
    numeric = [name for name, column in columns.items() if column.is_numeric]
    if header_row and numeric:
        _refuse_data_as_header(first, header_row, numeric, keys)
    if header_row and (headings := _headings(columns, first.index)):
        raise ValueError(
            f"Row {listed(headings)} looks like headings: it has words where the rows below have "
            f"numbers or other words. If it is no data, give --skip-rows "
            f"{' '.join(map(str, headings))}. Otherwise correct it, or move it further down."
        )
    return list(dict.fromkeys(numeric[:_SUMMED] + numeric[-_SUMMED:]))


def _headings(columns: Columns, rows: pd.Index) -> list[int]:
    """Return the first rows, if they are unlike the rest in the numbers and the categories."""
    numbers, words, seen, unseen, counting = np.zeros((5, len(rows)), int)
    for position, column in enumerate(columns.values(), start=1):
        text, filled = column.text.to_numpy(object), ~column.missing.to_numpy(bool)
        counting += text == str(position)  # Tables for print number their columns.
        if column.is_numeric:
            is_word = filled & column.numbers().isna().to_numpy()
            numbers += filled & ~is_word
            words += is_word & ~is_word[_MAX_HEADINGS:].any()
        elif 0 < 5 * len(below := set(text[filled][_MAX_HEADINGS:])) <= filled.sum():
            seen += filled & (is_known := np.isin(text, list(below)))
            unseen += filled & ~is_known
    is_heading = (words > numbers + seen) | (unseen >= 3) & (seen + numbers == 0)
    is_heading |= counting == max(len(columns), 4)
    at_top = np.minimum.accumulate(is_heading | (numbers + seen == 0))
    return rows[is_heading & at_top].tolist()


def _refuse_data_as_header(
    first: pd.DataFrame, row: int, numeric: list[str], keys: set[str]
) -> None:
    """In a table with no header, some row of data may well hold the 4 of --label 4."""
    titles = [re.sub(r" \(\d+\)$", "", name) for name in first.columns]
    numerals = [t for t, name in zip(titles, first, strict=True) if name in numeric]
    # pandas numbers unnamed columns from 0, and this program from 1.
    counted = max(sum(t == str(n) for n, t in enumerate(titles, start)) for start in (0, 1))
    if not all(map(NUMERAL.fullmatch, numerals)) or counted >= max(len(numerals), 2):
        return
    for title, (_, cells) in zip(titles, first.astype(str).items(), strict=True):
        is_position = title.isdecimal() and int(title) <= len(titles)
        if name_key(title) in keys and (is_position or (cells == title).any()):
            raise ValueError(f"Row {row} has {title!r}, but looks like data. {NO_HEADER}")


def column_sums(table: Table, numeric: list[str]) -> np.ndarray:
    return np.nansum(_numbers(table, numeric), axis=0)


def _numbers(table: Table, numeric: list[str]) -> np.ndarray:
    columns = table.columns(numeric)
    return np.array([columns.numbers(name) for name in numeric]).reshape(-1, len(table.rows)).T


def closing_rows(last: Table, numeric: list[str], earlier_sums: np.ndarray | float) -> list[int]:
    """Return the totals and notes that end the `last` piece of a table."""
    if len(last.rows) < 3:
        return []
    tail = last.take(last.rows[-HEAD:])
    text = as_text(pd.Series(tail.cells.to_numpy(object).ravel(), dtype=object))
    text = text.to_numpy(object).reshape(tail.cells.shape)
    values = _numbers(last, numeric)
    above = (earlier_sums + np.nancumsum(values, axis=0) - np.nan_to_num(values))[-HEAD:]
    values, alone = values[-HEAD:], (text != "").sum(axis=1) == 1
    # A cell alone in its row is no note where rows of data are like that, as unlabelled texts are.
    run = np.cumprod(alone[::-1])[::-1].astype(bool)
    usual = (text[alone & ~run] != "").any(axis=0) | (run.sum() > _MAX_NOTES)
    usual = (usual | ((text != "").any(axis=0).sum() <= 2)) & ~tail.cells.columns.isin(numeric)
    closing: list[int] = []
    for n in range(len(text) - 1, 1, -1):
        column = (text[n] != "").argmax()
        cell = text[n, column]
        is_note = alone[n] and not usual[column] and any(map(str.isalpha, cell))
        is_note &= np.isnan(values[n]).all()
        # A word such as "total" may also be a class or a category, which then occurs above too.
        is_named = _TOTAL.fullmatch(cell.casefold()) and cell not in text[:n, column]
        if not (is_note or cell == "```" or is_named or _sums_up(values[n], above[n], values[:n])):
            break
        closing.insert(0, int(tail.rows[n]))
    return closing


def _sums_up(row: np.ndarray, sums: np.ndarray, rows_above: np.ndarray) -> bool:
    """Return whether most of a row's numbers are their columns' sums, and no ordinary values."""
    exact = np.isclose(row, sums, rtol=1e-9, atol=1e-9)
    rounded = np.isclose(row, sums, rtol=0.002, atol=0.005)
    found = (exact if rounded.sum() < 2 else rounded) & ~(rows_above == row).any(axis=0)
    enough = found.sum() >= (2 if len(rows_above) < 10 else 1)
    return bool(enough and 2 * found.sum() > np.isfinite(row).sum())
