"""Choosing each column's rule, from what it is and from what the user asked for."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from nebc_bayes._messages import Message, Setting, warn
from nebc_bayes.tables import kinds, rules
from nebc_bayes.tables.cells import listed
from nebc_bayes.tables.columns import Columns
from nebc_bayes.tables.embedding import DEFAULT_MODEL, SentenceModel
from nebc_bayes.tables.leaks import filled_in_by_labelling, warn_of_label_copies
from nebc_bayes.tables.pictures import ImageModel
from nebc_bayes.tables.rules import NumberRule, Rule
from nebc_bayes.tables.words import learn_vocabulary

_LABELLED_ALONE = "filled in on the labelled rows, and hardly on others"
_REMEDIES: dict[str, tuple[str | Setting, ...]] = {  # for columns that a user may expect to count
    _LABELLED_ALONE: ("To use it all the same, name it under ", Setting("features"), "."),
    kinds.UNREAD_NUMBERS: ("Write one number in each cell, all in the same unit.",),
    kinds.MANY_CODES: ("Put it under ", Setting("categorical"), " or ", Setting("numeric"), "."),
    kinds.IMAGES: ("To use the pictures, name it under ", Setting("images"), "."),
}
_MIN_DIRECTIONS = 5  # a shorter list is a position, whose length matters
_SKEW = 5  # how much farther the 95th percentile lies from the median than the 5th


class Choices(NamedTuple):
    """What the user asked for, as names of the table's columns."""

    features: Collection[str] = ()
    ignore: Collection[str] = ()
    numeric: Collection[str] = ()
    categorical: Collection[str] = ()
    text: Collection[str] = ()
    images: Collection[str] = ()

    @property
    def used(self) -> set[str]:
        return {*self.features, *self.numeric, *self.categorical, *self.text, *self.images}

    def check(self) -> None:
        for first, second in combinations(self._fields, 2):
            twice = sorted({*getattr(self, first)} & {*getattr(self, second)})
            if twice and (first != "features" or second == "ignore"):
                both = Setting(first), " and ", Setting(second)
                raise ValueError(
                    Message(f"{listed(twice)} is under ", *both, ", which disagree. Keep one.")
                )


def choose_rules(
    table: Columns, choices: Choices, embed: object, labels: pd.Series, image_model: str | None
) -> tuple[list[Rule], dict[str, str]]:
    """Return the rules of the columns that are used, and why each other one is left out.

    `labels` holds the known labels, under their rows' index. `embed` is as in `TableEncoder`.
    With no `image_model`, as in a dry run, no picture is opened.
    """
    choices.check()
    is_labelled = table.index.isin(labels.index) & (labels.nunique() > 1)
    found = {name: _kind(table, name, choices, is_labelled) for name in table}
    for why, remedy in _REMEDIES.items():
        names = [name for name, kind in found.items() if kind == why]
        # Images beside a column of vectors have been embedded, most likely.
        if names and not (why == kinds.IMAGES and "vector" in found.values()):
            warn(Message(f"Column {listed(names)} is left out ({why}). ", *remedy))
    wanted = DEFAULT_MODEL if embed is True else str(embed)
    model = SentenceModel(wanted) if embed and "text" in found.values() else None
    if embed and model is None:
        finding = " has no effect, since no column is taken as text. Name one with "
        warn(Message(Setting("embed"), finding, Setting("text"), "."))
    chosen = {name: _rule(table, name, kind, model) for name, kind in found.items()}
    for name in choices.images:
        chosen[name] = rules.PictureRule(name, 1, "an image model", "")
        if image_model is not None:
            chosen[name] = rules.PictureRule.of(table, name, ImageModel(image_model))
    used = [rule for rule in chosen.values() if isinstance(rule, Rule)]
    left_out = {name: why for name, why in chosen.items() if isinstance(why, str)}
    if not used:
        reasons = listed(f"{name}: {why}" for name, why in left_out.items())
        finding = f"No column can be used as a feature ({reasons or 'there is only the label'})."
        ways = Setting("numeric"), ", ", Setting("categorical"), " or ", Setting("text")
        raise ValueError(Message(finding, " Add measurements, or name columns with ", *ways, "."))
    warn_of_label_copies(table, used, labels)
    for name in (r.column for r in used if r.kind == "number" and r.column not in choices.used):
        if kinds.is_survey_weight(name, table.numbers(name)):
            finding = (
                f"Column {name!r} looks like a survey's weight, but is used as a feature, and "
            )
            setting = Setting("weights", words="class_shares(weights=), and to ignore=")
            warn(Message(finding, "the shares are unweighted. Give it to ", setting, "."))
    if any(rule.is_direction for rule in used):
        used = [_with_short_tail(table, rule) for rule in used]
    return used, left_out


def account(used: list[Rule], left_out: Mapping[str, str], limit: int) -> list[str]:
    """Say which columns are used and how, and why the others are not."""
    groups = defaultdict(list)
    for rule in used:
        groups[f"Used as {rule.treatment}"].append(rule.column)
    for name, why in left_out.items():
        groups[f"Left out ({why})"].append(name)
    return [f"{title}: {listed(names, limit)}" for title, names in groups.items()]


def _with_short_tail(table: Columns, rule: Rule) -> Rule:
    """Distances between directions are bounded, so a long tail beside them would swamp them."""
    if type(rule) is not NumberRule:
        return rule
    values = rule.values(table).dropna()
    low, middle, high = values.quantile([0.05, 0.5, 0.95])
    if values.min() < 0 or values.nunique() < 10 or high - middle <= _SKEW * (middle - low):
        return rule
    return replace(rule, knee=float(values[values > 0].quantile(0.1)))


def _kind(table: Columns, name: str, choices: Choices, is_labelled: np.ndarray) -> str:
    wanted = name in choices.used
    if name in choices.ignore or (choices.features and not wanted):
        return "as asked"
    if name in choices.categorical:
        return "category"
    if name in choices.text or name in choices.images:
        return "text" if name in choices.text else "picture"
    if not wanted and is_labelled.any() and filled_in_by_labelling(table[name], is_labelled):
        return _LABELLED_ALONE
    kind = kinds.kind_of(table, name, wanted)
    return "number" if name in choices.numeric and kind in ("category", "text") else kind


def _rule(table: Columns, name: str, kind: str, model: SentenceModel | None) -> Rule | str:
    """Return the column's rule, or the reason to leave it out."""
    column = table[name]
    match kind:
        case "number":
            return NumberRule.of(table, name)
        case "date":
            return rules.DateRule.of(table, name)
        case "category":
            return rules.CategoryRule.of(column.text, kinds.case_counts(column))
        case "text" if model is not None:
            about = model.width, model.name, model.fingerprint, model.revision
            return rules.SentenceRule(name, *about, has_blank=bool((column.text == "").any()))
        case "text":
            rule = rules.WordsRule(name, *learn_vocabulary(column.text), has_blank=True)
            return rule if rule.terms else "no word occurs twice"
        case "vector":
            width = int(column.widths.max())
            if width < 1 or not column.widths.isin([0, width]).all():
                return "records, or lists that are not vectors of one length"
            values = column.matrix(np.zeros(width))
            if width < _MIN_DIRECTIONS:
                middle = np.median(values[~column.missing], axis=0)
                return rules.PositionRule(name, tuple(middle.tolist()))
            return rules.VectorRule(name, width, has_blank=not values.any(axis=1).all())
    return kind
