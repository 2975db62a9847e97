"""What looks wrong in the classes? One check, for the estimators, AnnData and the command line."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Hashable, Iterator

import pandas as pd

from nebc_bayes._label_cells import FOR_TAGS
from nebc_bayes._messages import Message, Setting, warn

MAX_CLASSES = 1_000
_MANY_CLASSES = 20
_LIKELY_MARKERS = {
    *("-1", "-1.0", "-99", "-999", "?", "??", "-", "--", "–", "—", ".", r"\n", "tbd"),
    *("na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "none", "missing"),
    *("unknown", "unlabeled", "unlabelled", "unassigned"),
    *("no label", "not labeled", "not labelled", "no answer", "no response", "parse error"),
}
_NO_CHILD = {
    *("no", "non", "not", "anti", "without", "neither", "and", "or"),
    *("very", "strongly", "highly", "extremely", "somewhat", "slightly", "fairly", "mostly"),
    *("upper", "lower", "more", "less", "above", "below"),
}
_SEPARATOR = re.compile(r"[#,;|/+&\[\]{}\"'\n]| and | or ")


def is_likely_marker(label: Hashable) -> bool:
    """Whether people and programs write this where they have no label."""
    return str(label).replace("_", " ").strip().casefold() in _LIKELY_MARKERS


def check_classes(
    labels: pd.Series,
    declared: Collection[Hashable] = (),
    meant: Collection[Hashable] = (),
    listed_in: str = "classes",
) -> None:
    """Refuse labels that cannot be classes, and warn of classes that look like slips.

    Args:
        labels: every row's label, or None. Messages call them by the Series' name.
        declared: all classes, if the user listed them. They are then taken as they are.
        meant: classes that the user has said to be no marker of an unlabelled row.
        listed_in: the setting that declared the classes.
    """
    counts = pd.Series(Counter(labels.dropna()), dtype=int)
    subject = "y" if labels.name is None else f"Column {labels.name!r}"
    classes, unlabeled = Setting(listed_in), Setting("unlabeled")
    if not len(declared):
        _refuse_measurements(counts, len(labels), subject)
    elif unknown := [name for name in counts.index.tolist() if name not in declared]:
        finding = f"{subject} has {', '.join(map(repr, unknown[:8]))}, which "
        raise ValueError(
            Message(finding, classes, " does not. Add it there or to ", unlabeled, ".")
        )
    if (size := len(set(declared)) or len(counts)) > MAX_CLASSES:
        raise ValueError(
            f"{subject} has {size:,} classes; the limit is {MAX_CLASSES:,}. Check that it is not "
            f"an identifier, or group the classes."
        )
    if not len(declared):
        as_text = counts.drop(list(meant), errors="ignore").rename(str).sort_index()
        for message in (*_likely_mistakes(as_text), *_likely_parents(as_text.index)):
            warn(message)


def _refuse_measurements(counts: pd.Series, num_rows: int, subject: str) -> None:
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
    finding = (
        f"{subject} looks like {kind}, not classes: it has {size:,} different values, such as "
        f"{counts.index[0]!r}. Choose another label, bin it, or list the classes with "
    )
    tagged = any(re.search("[;|,]", str(name)) for name in counts.index) and not len(numbers)
    raise ValueError(Message(finding, Setting("classes"), ".", *FOR_TAGS * tagged))


def _likely_mistakes(counts: pd.Series) -> Iterator[str]:
    numbers = _as_numbers(counts.index)
    numbered = numbers.min() >= 0 and numbers.max() <= numbers.count()  # classes 0, 1, 2, …
    if numbers.count() > 2 * _MANY_CLASSES and not numbered:
        yield (
            f"The labels are {len(counts):,} different numbers, and each is taken as a class. If "
            f"they are a measurement, bin them first."
        )
    first_with, pointed = dict[Hashable, str](), False
    for (name, count), number in zip(counts.items(), numbers, strict=True):
        taken = f"{name!r} is taken as a class ({count:,} labelled). "
        if is_likely_marker(name):
            doubt = f"{taken}If it means that the label is unknown, add "
            listing = ". If it is a class, list them all with ", Setting("classes")
            yield Message(doubt, Setting("unlabeled", name), *listing, ".")
        parts = frozenset(map(str.strip, _SEPARATOR.split(name))) - {""}
        is_text = pd.isna(number)
        several = re.search(r"\w\s*[;|]\s*\w", name) or all(part in counts.index for part in parts)
        if is_text and len(parts) > 1 and several and not pointed:
            pointed = True
            yield Message(f"{taken}It looks like several classes in one cell.", *FOR_TAGS)
        forms = {number} if abs(number) < 2**53 else _spellings(name)
        forms |= {parts} if is_text and len(parts) > 1 else set()
        for other in sorted({first_with[form] for form in forms if form in first_with}):
            yield (
                f"{other!r} ({counts[other]:,} labelled) and {name!r} ({count:,}) are taken as "
                f"different classes. If they are one, spell them alike."
            )
        first_with = dict.fromkeys(forms, name) | first_with


def _likely_parents(names: pd.Index) -> Iterator[str]:
    """Find names that others extend, as "CD4 T cell" does "T cell", and do not deny or grade."""
    words = {name: re.findall(r"[^\W_]+", name.casefold()) for name in names}
    spaced = {name: f" {' '.join(each)} " for name, each in words.items()}
    for name in names[pd.isna(_as_numbers(names)).to_numpy()]:
        longer = (n for n in names if spaced[name] in spaced[n] and spaced[name] != spaced[n])
        children = [n for n in longer if not _NO_CHILD & ({*words[n]} - {*words[name]})]
        children = [n for n in children if not re.search(r"[;|,]", n)]
        if words[name] and len(children) * len(words[name]) > 1:
            finding = f"{name!r} is taken as a class beside {children[:4]}. If it is their parent, "
            otherwise = ". If not, list all classes with ", Setting("classes"), "."
            yield Message(finding, "say so with ", Setting("parents"), *otherwise)


def _spellings(name: str) -> set[Hashable]:
    """Names that are one slip apart share a form with at most one letter dropped.

    Digits and short words are kept whole, because "type 1" and "grade A" have honest neighbours.
    So is a final minus, as in "CD4-".
    """
    name = unicodedata.normalize("NFKC", name).casefold().strip().rstrip(".,;:") or name
    words = re.finditer(r"[^\W\d_]{4,}", name[:100])
    dropped = (name[:i] + name[i + 1 :] for word in words for i in range(*word.span()))
    return {re.sub(r"[\s_]+|-(?=\w)", "", form) or form for form in (name, *dropped)}


def _as_numbers(names: pd.Index) -> pd.Series:
    plain = pd.Series([str(name).replace(",", ".") for name in names], dtype=object)
    return pd.to_numeric(plain, errors="coerce").astype(float)
