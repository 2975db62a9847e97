"""Dates as people and spreadsheets write them. The order of day and month is never guessed."""

import re

import pandas as pd

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_TIME = r"\d\d?:\d\d[\d:.]*(?: ?[ap]m)?"
_OFFSET = r"(?:gmt|utc)?([-+])(\d\d?):?(\d\d)?"
_ZONE_NAME = r"(?: ?z| [a-z]{2,4}t| (?:gmt|utc|msk)| ?\([a-z ]+\))"
_ZONE = rf"(?: ?(?:gmt|utc)?[-+]\d\d?:?(?:\d\d)?)?{_ZONE_NAME}?"
_CLOCK = rf"(?:(?:[t, ]+| at ){_TIME}{_ZONE})?"
_WEEKDAY = "(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_NAMED = rf"{_DAY}[-. ]+{_MONTH}[-., ]+\d{{4}}|{_MONTH}[. ]+(?:{_DAY},? )?\d{{4}}"
_CLEAR = (
    rf"{_WEEKDAY}(?:(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d{{4}}-\d\d|{_NAMED}){_CLOCK}"
    rf"|{_MONTH} \d\d?{_CLOCK} \d{{4}})"
)
_YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})"
_ANY = (
    rf"{_CLEAR}|{_WEEKDAY}(?:\d\d?[-/.]\d\d?[-/.]\d{{2,4}}|\d\d?[-. ]+{_MONTH}[-., ]+\d\d"
    rf"|{_MONTH}[-. ]+\d\d?(?:, \d\d)?){_CLOCK}|{_TIME}"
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
    values = _days(text.where(text.str.match(r"\d{4}-")), "ISO8601")
    others = text[values.isna()].str.lower()
    others = others[others.str.fullmatch(_CLEAR)].astype(object)
    # pandas takes GMT-3 for three hours east, and refuses a zone's name, which is not unique.
    others = others.str.replace(rf"({_TIME}) ?{_OFFSET}", _plain_offset, regex=True)
    others = others.str.replace(rf"({_TIME}(?: [-+]\d+)?){_ZONE_NAME}", r"\1", regex=True)
    return values.fillna(_days(others, "mixed"))


def _plain_offset(found: re.Match[str]) -> str:
    time, sign, hours, minutes = found.groups("00")
    return f"{time} {sign}{hours:0>2}{minutes}"


def _days(text: pd.Series, form: str) -> pd.Series:
    # Read together, pandas 2 would give a time with no offset that of the row before it.
    has_offset = text.str.contains(r":.*[-+]", na=False).astype(bool)
    parts = (text[has_offset], text[~has_offset])
    dates = [pd.to_datetime(part, format=form, errors="coerce", utc=True) for part in parts]
    epoch = pd.Timestamp(0, unit="s", tz="UTC")
    return pd.concat([(part - epoch) / pd.Timedelta(days=1) for part in dates]).reindex(text.index)
