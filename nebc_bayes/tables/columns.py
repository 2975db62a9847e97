"""Choosing each column's rule, from what it is and from what the user asked for."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from nebc_bayes._messages import Message, Setting, warn
from nebc_bayes.tables import dates, vectors
from nebc_bayes.tables.cells import Cells, listed
from nebc_bayes.tables.embedding import SentenceModel
from nebc_bayes.tables.kinds import IMAGE_RECIPE, IMAGES, UNREAD_NUMBERS, kind_if_used, kind_of
from nebc_bayes.tables.leaks import filled_in_by_labelling, warn_of_label_copies
from nebc_bayes.tables.rules import (
    MIN_DIRECTIONS,
    CategoryRule,
    DateRule,
    NumberRule,
    PositionRule,
    Rule,
    SentenceRule,
    VectorRule,
    WordsRule,
)
from nebc_bayes.tables.words import learn_vocabulary

_LABELLED_ALONE = "filled in on the labelled rows, and hardly on others"
_SKEW = 5  # how much farther the 95th percentile lies from the median than the 5th


class Choices(NamedTuple):
    """What the user asked for, as names of the table's columns."""

    features: Collection[str] = ()
    ignore: Collection[str] = ()
    numeric: Collection[str] = ()
    categorical: Collection[str] = ()
    text: Collection[str] = ()

    @property
    def used(self) -> set[str]:
        return {*self.features, *self.numeric, *self.categorical, *self.text}

    def check(self) -> None:
        for first, second in combinations(self._fields, 2):
            twice = sorted({*getattr(self, first)} & {*getattr(self, second)})
            if twice and (first != "features" or second == "ignore"):
                both = Setting(first), " and ", Setting(second)
                raise ValueError(
                    Message(f"{listed(twice)} is under ", *both, ", which disagree. Keep one.")
                )


def choose_rules(
    cells: Cells,
    columns: Iterable[str],
    choices: Choices,
    embed: str | None = None,
    labels: pd.Series | None = None,
) -> tuple[list[Rule], dict[str, str]]:
    """Return the rules of the columns that are used, and why each other one is left out.

    `labels` holds the known labels, under their rows' index.
    """
    choices.check()
    labels = pd.Series([], dtype=object) if labels is None else labels
    kinds = {name: _kind(cells, name, choices, labels) for name in columns}
    _warn_of_losses(kinds)
    model = None
    if embed is not None and "text" in kinds.values():
        model = SentenceModel(embed)
    elif embed is not None:
        finding = " has no effect, since no column is taken as text. Name one with "
        warn(Message(Setting("embed"), finding, Setting("text"), "."))
    chosen = {name: _rule(cells, name, kind, model) for name, kind in kinds.items()}
    rules = [rule for rule in chosen.values() if isinstance(rule, Rule)]
    left_out = {name: why for name, why in chosen.items() if isinstance(why, str)}
    if not rules:
        reasons = listed(f"{name}: {why}" for name, why in left_out.items())
        finding = f"No column can be used as a feature ({reasons or 'there is only the label'})."
        ways = Setting("numeric"), ", ", Setting("categorical"), " or ", Setting("text")
        raise ValueError(Message(finding, " Add measurements, or name columns with ", *ways, "."))
    warn_of_label_copies(cells, rules, labels)
    if any(rule.is_direction for rule in rules):
        rules = [_with_short_tail(cells, rule) for rule in rules]
    return rules, left_out


def account(rules: list[Rule], left_out: Mapping[str, str], limit: int) -> list[str]:
    """Say which columns are used and how, and why the others are not."""
    groups = defaultdict(list)
    for rule in rules:
        groups[f"Used as {rule.treatment}"].append(rule.column)
    for name, why in left_out.items():
        groups[f"Left out ({why})"].append(name)
    return [f"{title}: {listed(names, limit)}" for title, names in groups.items()]


def _warn_of_losses(kinds: Mapping[str, str]) -> None:
    """Point out the columns that are left out though a user may well expect them to count."""
    remedies: dict[str, tuple[str | Setting, ...]] = {
        _LABELLED_ALONE: ("To use it all the same, name it under ", Setting("features"), "."),
        UNREAD_NUMBERS: ("Write one number in each cell, all in the same unit.",),
    }
    if "vector" not in kinds.values():  # Otherwise the images have been embedded, most likely.
        remedies[IMAGES] = (IMAGE_RECIPE,)
    for why, remedy in remedies.items():
        if names := [name for name, kind in kinds.items() if kind == why]:
            warn(Message(f"Column {listed(names)} is left out ({why}). ", *remedy))


def _with_short_tail(cells: Cells, rule: Rule) -> Rule:
    """Distances between directions are bounded, so a long tail beside them would swamp them."""
    if type(rule) is not NumberRule:
        return rule
    values = cells.numerals.read(rule.column).dropna()
    low, middle, high = values.quantile([0.05, 0.5, 0.95])
    if values.min() < 0 or values.nunique() < 10 or high - middle <= _SKEW * (middle - low):
        return rule
    return replace(rule, knee=float(values[values > 0].quantile(0.1)))


def _kind(cells: Cells, name: str, choices: Choices, labels: pd.Series) -> str:
    if name in choices.ignore or (choices.features and name not in choices.used):
        return "as asked"
    if name in choices.categorical:
        return "category"
    if name in choices.text:
        return "text"
    if name not in choices.used:
        by_labelling = filled_in_by_labelling(cells, name, labels)
        return _LABELLED_ALONE if by_labelling else kind_of(cells, name)
    kind = kind_if_used(cells, name)
    return "number" if name in choices.numeric and kind in ("category", "text") else kind


def _rule(cells: Cells, name: str, kind: str, model: SentenceModel | None) -> Rule | str:
    """Return the column's rule, or the reason to leave it out."""
    match kind:
        case "number":
            (mark, unit), values = cells.numerals.notation(name), cells.numerals.read(name)
            return NumberRule(name, float(values.median()), decimal=mark, unit=unit)
        case "date":
            rule = DateRule(name, day_first=dates.day_comes_first(cells.text(name)))
            return replace(rule, fill=float(rule.values(cells).median()))
        case "category":
            return CategoryRule.of(cells.text(name))
        case "text" if model is not None:
            blank = bool((cells.text(name) == "").any())
            about = model.width, model.name, model.fingerprint, model.revision
            return SentenceRule(name, *about, has_blank=blank)
        case "text":
            vocabulary = learn_vocabulary(cells.text(name))
            if not vocabulary.terms:
                return "no word occurs twice"
            return WordsRule.of(cells.text(name), vocabulary)
        case "vector":
            width = vectors.common_width(cells.frame[name])
            if width is None:
                return "records, or lists that are not vectors of one length"
            values = vectors.read_vectors(cells.frame[name], width)
            if width < MIN_DIRECTIONS:
                return PositionRule(name, tuple(np.nanmedian(values, axis=0).tolist()))
            return VectorRule(name, width, has_blank=not np.nan_to_num(values).any(axis=1).all())
    return kind
