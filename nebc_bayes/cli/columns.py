"""Deciding what each column is, and so whether and how it becomes a feature."""

import re
from collections.abc import Collection
from typing import NamedTuple

import pandas as pd

from nebc_bayes._messages import warn
from nebc_bayes.cli.numerals import Numerals
from nebc_bayes.cli.table import Table, listed

USUAL_CATEGORIES = 50
MAX_CATEGORIES = 1_000
_TOO_MANY_FOR_CHANCE = 6  # fewer whole numbers may well all differ, or be consecutive
_IDENTIFIER_NAME = re.compile(r"(^| )(id|uuid|guid|identifier)( |$)")
_COUNTER_NAME = re.compile(r"^unnamed|#|(^| )(index|key|row|no|nr|num|number|code|serial)$")
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    r"(?:[a-z]+, )?(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d{4}-\d\d$|\d\d?:\d\d"
    rf"|\d\d?[-. ]+{_MONTH}[-., ]+\d\d|{_MONTH}[-. ]+\d)"
)


class Rule(NamedTuple):
    """How one column becomes features. Rules are stored with a model."""

    column: str
    kind: str  # "number", "date" or "category"
    fill: float | None = None  # stands in for a missing number or date
    categories: tuple[str, ...] = ()


class Choices(NamedTuple):
    """What the flags say, as names of the table's columns."""

    features: Collection[str] = ()
    ignore: Collection[str] = ()
    numeric: Collection[str] = ()
    categorical: Collection[str] = ()


def choose_rules(
    table: Table, numerals: Numerals, columns: list[str], choices: Choices
) -> tuple[list[Rule], dict[str, str]]:
    """Return the rules of the columns that are used, and why each other one is left out."""
    rules, left_out = [], {}
    for name in columns:
        kind = _kind(table.text[name], numerals, choices)
        if kind == "category":
            rules.append(_category_rule(table.text[name]))
        elif kind in ("number", "date"):
            values = numerals.read(name) if kind == "number" else days(table.text[name])
            rules.append(Rule(name, kind, float(values.median())))
        else:
            left_out[name] = kind
    if not rules:
        reasons = listed(f"{name}: {why}" for name, why in left_out.items())
        raise ValueError(
            f"No column can be used as a feature ({reasons or 'there is only the label'}). "
            f"Add measurements, or name columns with --numeric or --categorical."
        )
    return rules, left_out


def days(text: pd.Series) -> pd.Series:
    """Return ISO dates as days since 1970."""
    iso = text.where(text.str.match(r"\d{4}-"))
    dates = pd.to_datetime(iso, format="ISO8601", errors="coerce", utc=True)
    if (bad := dates.isna() & (text != "")).any():
        raise ValueError(
            f"{text[bad.idxmax()]!r} in row {bad.idxmax()} of column {text.name!r} is not a date "
            f"like 2024-01-31. Write it so: in other forms the day and month can be confused."
        )
    return (dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)


def _kind(text: pd.Series, numerals: Numerals, choices: Choices) -> str:
    """Return a kind of rule, or the reason to leave the column out."""
    name = str(text.name)
    named = any(name in names for names in (choices.features, choices.numeric, choices.categorical))
    if name in choices.ignore or (choices.features and not named):
        return "as asked"
    if name in choices.categorical:
        return "category"
    present = text[~numerals.missing(name)]
    if present.empty:
        return "empty"
    is_date = present[:1000].str.lower().str.match(_DATE).mean() > 0.5
    is_number = numerals.share(name) > 0.5
    if named:
        if is_date and not is_number:
            return "date"
        return "number" if is_number or name in choices.numeric else "category"
    words = re.sub(r"[\s_.-]+|(?<=[a-z])(?=[A-Z])", " ", name).lower().strip()
    if _IDENTIFIER_NAME.search(words):
        return "identifier"
    if is_number:
        return _numeric_kind(present, numerals.read(name).dropna(), words)
    if is_date:
        return "date or time"
    distinct = text[text != ""].str.casefold().nunique()
    if distinct == 1 and (text != "").all():
        return "constant"
    if distinct <= min(USUAL_CATEGORIES, max(len(present) / 2, 2)):
        return "category"
    return (
        "free text" if present.str.contains(" ").any() or distinct < len(present) else "identifier"
    )


def _numeric_kind(text: pd.Series, values: pd.Series, words: str) -> str:
    distinct = values.nunique()
    if distinct == 1:
        return "constant"
    if (values % 1 != 0).any() or distinct < 0.95 * len(values):
        return "number"
    consecutive = distinct >= _TOO_MANY_FOR_CHANCE and values.max() - values.min() == distinct - 1
    if consecutive or _COUNTER_NAME.search(words) or text.str.match(r"0\d").any():
        return "identifier"
    if distinct >= _TOO_MANY_FOR_CHANCE:
        warn(
            f"Column {text.name!r} has another whole number in nearly every row, and is used as a "
            f"feature. Put it under --ignore if it is an identifier, or under --numeric if not."
        )
    return "number"


def _category_rule(text: pd.Series) -> Rule:
    categories = sorted(text.str.casefold().unique())
    if len(categories) > MAX_CATEGORIES:
        raise ValueError(
            f"Column {text.name!r} has {len(categories):,} categories; the limit is "
            f"{MAX_CATEGORIES:,}. Group them, or put the column under --ignore."
        )
    return Rule(str(text.name), "category", categories=tuple(categories))
