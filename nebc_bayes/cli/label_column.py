"""The label column, read as text, and what looks wrong in it."""

import re
import unicodedata
from collections.abc import Collection, Iterator

import pandas as pd

from nebc_bayes._messages import warn
from nebc_bayes.tables.cells import listed, name_key, tidy

MAX_CLASSES = 1_000
_MANY_CLASSES = 20
_MARKERS = {
    *("-1", "-1.0", "-99", "-999", "?", "??", "-", "--", "–", "—", "."),
    *("na", "n/a", "n.a.", "#n/a"),
    *("<na>", "nan", "null", "none", "missing", "unknown", "unlabeled", "unlabelled", "tbd", r"\n"),
}


def read_label_column(
    text: pd.Series, markers: Collection[str], declared: Collection[str], exploring: bool = False
) -> pd.Series:
    """Return the labels as objects, with None where a row has none.

    While `exploring`, there need not be two classes yet.
    """
    known = (text != "") & ~text.isin([tidy(marker) for marker in markers])
    counts, column = text[known].value_counts().sort_index(), f"Column {text.name!r}"
    if counts.empty and not exploring:
        raise ValueError(
            f"{column} has no labels. Label at least one row of each class; --next FILE writes the "
            f"rows to start with."
        )
    if declared:
        if unknown := [name for name in counts.index if name not in declared]:
            raise ValueError(
                f"{column} has {listed(unknown)}, which --classes does not. Add it there or to "
                f"--unlabeled."
            )
    else:
        _refuse_measurements(counts, len(text), column)
    size = len(set(declared)) if declared else len(counts)
    if size > MAX_CLASSES:
        raise ValueError(
            f"{column} has {size:,} classes; the limit is {MAX_CLASSES:,}. Check that it is not an "
            f"identifier, or group the classes."
        )
    if size < 2 and not exploring:
        raise ValueError(
            f"{column} has only one class, {counts.index[0]!r}. Label a row of another class "
            f"(--next FILE looks for one), or name all classes with --classes."
        )
    for message in () if declared else _likely_mistakes(counts):
        warn(message)
    return text.astype(object).where(known, None)


def _refuse_measurements(counts: pd.Series, num_rows: int, column: str) -> None:
    numbers, size = _as_numbers(counts.index).dropna(), len(counts)
    seldom_repeated = size > counts.sum() / 2
    fractional = len(numbers) > size / 2 and (numbers % 1 != 0).any()
    if fractional and (size > _MANY_CLASSES or (seldom_repeated and size > 4)):
        kind = "a continuous measurement"
    # One label for each of many classes is fine, as long as most rows are left to be labelled.
    elif size > _MANY_CLASSES and seldom_repeated and counts.sum() > num_rows / 2:
        kind = "an identifier or a continuous measurement"
    else:
        return
    raise ValueError(
        f"{column} looks like {kind}, not classes: it has {size:,} different values, such as "
        f"{counts.index[0]!r}. Choose another --label, bin it, or list the classes with --classes."
    )


def _likely_mistakes(counts: pd.Series) -> Iterator[str]:
    numbers = _as_numbers(counts.index)
    numbered = numbers.min() >= 0 and numbers.max() <= numbers.count()  # classes 0, 1, 2, …
    if numbers.count() > 2 * _MANY_CLASSES and not numbered:
        yield (
            f"The labels are {len(counts):,} different numbers, and each is taken as a class. If "
            f"they are a measurement, bin them first."
        )
    first_with: dict[str, str] = {}
    for name, count in counts.items():
        if name.casefold() in _MARKERS:
            yield (
                f"{name!r} is taken as a class ({count:,} labelled). If it means that the label "
                f"is unknown, add --unlabeled={name!r}."
            )
        forms = _spellings(name) if pd.isna(numbers[name]) else {repr(numbers[name])}
        for other in sorted({first_with[form] for form in forms if form in first_with}):
            yield (
                f"{other!r} ({counts[other]:,} labelled) and {name!r} ({count:,}) are taken as "
                f"different classes. If they are one, spell them alike."
            )
        first_with = dict.fromkeys(forms, name) | first_with


def _spellings(name: str) -> set[str]:
    """Names that are one slip apart share a form with at most one letter dropped.

    Digits and short words are kept whole, because "type 1" and "grade A" have honest neighbours.
    """
    name = unicodedata.normalize("NFKC", name).rstrip(".,;:") or name
    words = re.finditer(r"[^\W\d_]{4,}", name[:100])
    dropped = (name[:i] + name[i + 1 :] for word in words for i in range(*word.span()))
    return {name_key(form) or form for form in (name, *dropped)}


def _as_numbers(names: pd.Index) -> pd.Series:
    plain = names.str.replace(",", ".").astype(object)
    return pd.Series(pd.to_numeric(plain, errors="coerce"), names, dtype=float)
