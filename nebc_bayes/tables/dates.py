"""Dates, which pandas reads. It is kept from guessing a year, or the order of day and month."""

import pandas as pd

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
# pandas would also make a date of 10-19 or of 2A.
_DATE = rf"\d[-/.]\d\d?[-/.]\d\d|^\d{{4}}[-/.]\d\d?[-/.]\d|^\d{{4}}-\d\d$|{_MONTH}\D{{0,9}}\d"
_TIME = r"\d:\d\d[\d:.]*(?: ?[ap]m)?"
# pandas takes GMT-3 for three hours east, and refuses a zone's name, which is not unique.
_OFFSET = r"(?: ?(?:gmt|utc|z))?(?: ?([-+])(\d\d?):?(\d\d)?)?"
_ZONE_NAME = r"(?: [a-z]{2,4}t\b| [a-z]{3,5}$| ?\([a-z ]+\))?"
# These count as dates or times even where pandas cannot read them.
_PARTIAL = rf"(?:{_TIME}|(?:\d{{4}}|\d\d?)[-/.]\d\d?[-/.]\d{{2,4}}|{_MONTH}[-. ]\d\d?)"
_YEAR_LAST = r"\b(\d\d?)[-/.](\d\d?)[-/.](\d{4})"
_UNSURE_ORDER = r"(?:^|[ ,])(?:(?:0?\d|1[0-2])[-/.]){2}|^\d{4}[-/.](?:1[3-9]|[2-9]\d)"


def looks_like_dates(text: pd.Series) -> bool:
    """Return whether most of these cells are a date or a time, and nothing more."""
    head = text.iloc[:200].str.slice(0, 100).str.lower()
    likely = head[head.str.contains(f"{_DATE}|{_TIME}")]
    found = _parse(_without_zone(likely)).reindex(head.index).notna() | head.str.fullmatch(_PARTIAL)
    return bool(found.sum() > len(head) / 2)


def day_comes_first(text: pd.Series) -> bool | None:
    """Return what dates such as 31/01/2024 show of the column's order, or None if nothing."""
    parts = text.drop_duplicates().str.extract(_YEAR_LAST).dropna().astype(int)
    first, second = (parts[0] > 12).any(), (parts[1] > 12).any()
    return None if first == second else bool(first)


def days(text: pd.Series, day_first: bool | None) -> pd.Series:
    """Return days since 1970 in UTC, and NaN for a cell that is not clearly a date."""
    if day_first is not None:
        text = text.str.replace(_YEAR_LAST, r"\3-\2-\1" if day_first else r"\3-\1-\2", regex=True)
    text = text.str.lower()
    zones = text[text.str.contains(":.*[-+]")].str.extract(_TIME + _OFFSET).fillna("0")
    hours, minutes = ((zones[0] + zones[part]).astype(float) for part in (1, 2))
    text = _without_zone(text)
    has_year = text.str.replace(_TIME, "", regex=True).str.contains(r"\d{4}")
    is_clear = has_year & text.str.contains(_DATE) & ~text.str.contains(_UNSURE_ORDER)
    values = _parse(text[is_clear]).reindex(text.index)
    return values - (hours / 24 + minutes / 1440).reindex(values.index, fill_value=0)


def _without_zone(text: pd.Series) -> pd.Series:
    return text.str.replace(f"({_TIME}){_OFFSET}{_ZONE_NAME}", r"\1", regex=True)


def _parse(text: pd.Series) -> pd.Series:
    dates = pd.to_datetime(text.str.upper(), format="mixed", errors="coerce", utc=True)
    return (dates - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1)
