"""Dates as people and spreadsheets write them. The order of day and month is never guessed."""

import pandas as pd

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_CLOCK = r"(?:[t, ]+\d\d?:\d\d[\d:.]*(?: ?[ap]m)?(?: ?(?:z|utc|gmt|[-+][\d:]+))?)?"
_WEEKDAY = "(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_NAMED = rf"\d\d?[-. ]+{_MONTH}[-., ]+\d{{4}}|{_MONTH}[. ]+(?:\d\d?,? )?\d{{4}}"
_CLEAR = rf"{_WEEKDAY}(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d{{4}}-\d\d|{_NAMED}){_CLOCK}"
_YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})"
_ANY = (
    rf"{_CLEAR}|{_WEEKDAY}(?:\d\d?[-/.]\d\d?[-/.]\d{{2,4}}|\d\d?[-. ]+{_MONTH}[-., ]+\d\d"
    rf"|{_MONTH}[-. ]+\d\d?(?:, \d\d)?){_CLOCK}|\d\d?:\d\d[\d:.]*(?: ?[ap]m)?"
)


def looks_like_dates(text: pd.Series) -> bool:
    """Return whether most of these cells are a date or a time, and nothing more."""
    head = text[:1000]
    return bool(head.str.lower().str.fullmatch(f"(?:{_ANY})").sum() > len(head) / 2)


def day_comes_first(text: pd.Series) -> bool | None:
    """Return what dates such as 31/01/2024 show of the column's order, or None if nothing."""
    parts = text.drop_duplicates().str.extract(_YEAR_LAST).dropna().astype(int)
    first, second = (parts[0] > 12).any(), (parts[1] > 12).any()
    return None if first == second else bool(first)


def days(text: pd.Series, day_first: bool | None) -> pd.Series:
    """Return days since 1970, and NaN for a cell that is not clearly a date."""
    if day_first is not None:
        text = text.str.replace(_YEAR_LAST, r"\3-\2-\1" if day_first else r"\3-\1-\2", regex=True)
    iso = text.where(text.str.match(r"\d{4}-"))
    values = _days(iso, "ISO8601")
    others = text[values.isna()]
    return values.fillna(_days(others[others.str.lower().str.fullmatch(_CLEAR)], "mixed"))


def _days(text: pd.Series, form: str) -> pd.Series:
    dates = pd.to_datetime(text, format=form, errors="coerce", utc=True)
    return (dates - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1)
