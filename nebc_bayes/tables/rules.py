"""How a column becomes features: one rule for each kind of column.

A rule is fitted once and holds all that it needs for new rows, so a model stores its rules.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, asdict, dataclass, fields, replace
from typing import ClassVar, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Float
from sklearn.preprocessing import normalize

from nebc_bayes._messages import Message, Setting, warn
from nebc_bayes._types import Matrix
from nebc_bayes.tables import dates, words
from nebc_bayes.tables.cells import listed
from nebc_bayes.tables.columns import Columns
from nebc_bayes.tables.embedding import SentenceModel
from nebc_bayes.tables.pictures import ImageModel

MAX_CATEGORIES = 1_000
_MOST_NAMED = 20  # files in one warning


@dataclass(frozen=True, eq=False)
class Rule:
    """The features are (what `read` gives − `center`) / `scale`."""

    column: str
    _: KW_ONLY
    center: float = 0.0
    scale: float = 1.0

    kind: ClassVar[str]
    is_direction: ClassVar[bool] = False  # whether each row has length 1, and is compared by cosine

    @property
    def treatment(self) -> str:
        """The words that follow "Used as"."""
        raise NotImplementedError

    @property
    def names(self) -> list[str]:
        return [self.column]

    def read(self, table: Columns) -> Matrix:
        raise NotImplementedError

    def empty(self, table: Columns) -> np.ndarray:
        """Return which cells have no value. In a category or a text, NA is a value."""
        column = table[self.column]
        is_text = self.kind in ("category", "words", "sentence", "picture")
        return (column.text == "" if is_text else column.missing).to_numpy(bool)

    def unreadable(self, values: Matrix, table: Columns) -> np.ndarray | bool:
        """Return which cells have a value that `read` could not use. Such rows get no answer."""
        return False

    def stored(self) -> dict[str, object]:
        return {"kind": self.kind, **asdict(self)}


@dataclass(frozen=True, eq=False)
class NumberRule(Rule):
    fill: float | None = None  # stands in for a missing value
    knee: float | None = None  # beyond it the scale is logarithmic
    decimal: str | None = None  # None if the table did not show it
    unit: str = ""
    settled: bool = False  # whether a fit fixed the notation. If not, each table shows its own.

    kind = "number"

    @classmethod
    def of(cls, table: Columns, name: str) -> Self:
        median = float(table.read(name).median())
        return cls(name, median, decimal=table.mark_of(name), unit=table[name].unit, settled=True)

    @property
    def treatment(self) -> str:
        numbers = f"numbers in {self.unit}" if self.unit else "numbers"
        return numbers if self.knee is None else f"{numbers}, on a logarithmic scale"

    def values(self, table: Columns) -> pd.Series:
        mark = self.decimal if self.settled else table.mark_of(self.column)
        return table.read(self.column, (mark, self.unit))

    def read(self, table: Columns) -> Matrix:
        filled = self.values(table).fillna(self.fill or 0.0).to_numpy()[:, None]
        return filled if self.knee is None else np.arcsinh(filled / self.knee)


@dataclass(frozen=True, eq=False)
class DateRule(NumberRule):
    day_first: bool | None = None
    first: float | None = None  # New dates are cut to the fitted ones, as no label lies beyond.
    last: float | None = None

    kind = "date"
    treatment = "dates, in days"

    @classmethod
    def of(cls, table: Columns, name: str) -> Self:
        rule = cls(name, day_first=dates.day_comes_first(table[name].text), settled=True)
        first, fill, last = rule.values(table).quantile([0, 0.5, 1]).tolist()
        return replace(rule, fill=fill, first=first, last=last)

    def values(self, table: Columns) -> pd.Series:
        column = table[self.column]
        shown = None if self.settled else dates.day_comes_first(column.text)
        values = dates.days(column.text, self.day_first if shown is None else shown)
        fitted = {None: "", True: " or 31/01/2024", False: " or 01/31/2024"}[self.day_first]
        remedy = ". Write it so: in other forms the day and month can be confused."
        column.refuse(values.isna() & ~column.missing, "is no date like 2024-01-31", fitted, remedy)
        return values.clip(self.first, self.last)


@dataclass(frozen=True, eq=False)
class CategoryRule(Rule):
    categories: tuple[str, ...]
    keeps_case: bool = False

    kind = "category"

    @classmethod
    def of(cls, text: pd.Series, keeps_case: bool) -> Self:
        categories = sorted((text if keeps_case else text.str.casefold()).unique())
        if len(categories) > MAX_CATEGORIES:
            finding = (
                f"Column {text.name!r} has {len(categories):,} categories; the limit is "
                f"{MAX_CATEGORIES:,}. Group them, or put the column under "
            )
            raise ValueError(Message(finding, Setting("ignore"), " or ", Setting("text"), "."))
        return cls(str(text.name), tuple(categories), keeps_case)

    @property
    def treatment(self) -> str:
        return "categories, in which letter case counts" if self.keeps_case else "categories"

    @property
    def names(self) -> list[str]:
        return [f"{self.column}={value}" for value in self.categories]

    def read(self, table: Columns) -> Matrix:
        text = table[self.column].text
        text = text if self.keeps_case else text.str.casefold()
        codes = pd.Index(self.categories).get_indexer(text)
        if unseen := sorted(set(text[codes < 0]) - {""}):
            warn(
                f"Column {self.column!r} has {listed(unseen)}, which the model has not seen. Such "
                f"rows count as equally far from every known category."
            )
        return (codes[:, None] == np.arange(len(self.categories))).astype(float)


@dataclass(frozen=True, eq=False)
class PositionRule(Rule):
    fill: tuple[float, ...]  # stands in for a missing list

    kind = "position"
    treatment = "coordinates"

    @property
    def names(self) -> list[str]:
        return [f"{self.column}.{axis}" for axis in range(len(self.fill))]

    def read(self, table: Columns) -> Matrix:
        return table[self.column].matrix(self.fill)


@dataclass(frozen=True, eq=False, kw_only=True)
class DirectionRule(Rule):
    """Rows of length 1. If `has_blank`, a row that has no direction gets a column of its own.

    Left at zero, it would be nearer to every row than their true neighbours are.
    """

    has_blank: bool = False

    is_direction = True

    def _names(self, parts: Iterable[object]) -> list[str]:
        return [f"{self.column}[{part}]" for part in [*parts, *["(none)"] * self.has_blank]]

    def _unit_rows(self, values: Matrix) -> Matrix:
        if self.has_blank:
            blank = (abs(values).sum(axis=1) == 0).astype(float)[:, None]
            values = (sp.hstack if sp.issparse(values) else np.hstack)([values, blank])
        return sp.csr_array(normalize(values)) if sp.issparse(values) else normalize(values)


@dataclass(frozen=True, eq=False)
class WordsRule(DirectionRule):
    terms: tuple[str, ...]
    weights: Float[np.ndarray, " terms"]
    stem_length: int = words.STEM_LENGTH
    stop_words: tuple[str, ...] = words.STOP_WORDS
    axes: Float[np.ndarray, "terms topics"] | None = None  # Format 2 has them for a long table.

    kind = "words"
    treatment = "text, by TF-IDF"

    @property
    def names(self) -> list[str]:
        topics = None if self.axes is None else [f"topic {n}" for n in range(self.axes.shape[1])]
        return self._names(topics or self.terms)

    def read(self, table: Columns) -> Matrix:
        text = table[self.column].text
        values = words.weigh(text, self.terms, self.weights, self.stem_length, self.stop_words)
        return self._unit_rows(values if self.axes is None else values @ self.axes)


@dataclass(frozen=True, eq=False)
class VectorRule(DirectionRule):
    width: int

    kind = "vector"

    @property
    def treatment(self) -> str:
        return "vectors"

    @property
    def names(self) -> list[str]:
        return self._names(range(self.width))

    def read(self, table: Columns) -> Matrix:
        return self._unit_rows(table[self.column].matrix(np.zeros(self.width)))


@dataclass(frozen=True, eq=False)
class ModelRule(VectorRule):
    model: str  # a name on the Hugging Face Hub, or a folder
    fingerprint: str  # of the model's files
    revision: str | None = None  # the commit on the Hub

    def _require(self, fingerprint: str, kind: str, setting: str) -> None:
        if fingerprint != self.fingerprint:
            finding = (
                f"The files of the {kind} model {self.model} differ from those that column "
                f"{self.column!r} was fitted with. Fit again, or give their folder to "
            )
            raise ValueError(Message(finding, Setting(setting), "."))


@dataclass(frozen=True, eq=False)
class SentenceRule(ModelRule):
    whole_folder: bool = True  # False if the fit heeded none of the model's settings but pooling

    kind = "sentence"

    @property
    def treatment(self) -> str:
        return f"text, embedded by {self.model}"

    def embed(self, texts: list[str]) -> Float[np.ndarray, "n width"]:
        model = SentenceModel(self.model, self.revision, self.whole_folder)
        self._require(model.fingerprint, "sentence", "embed")
        return model.embed(texts)[:, : self.width] if texts else np.zeros((0, self.width))

    def read(self, table: Columns) -> Matrix:
        text, present = table[self.column].text, ~self.empty(table)
        values = np.zeros((len(text), self.width))
        values[present] = self.embed(text[present].tolist())
        return self._unit_rows(values)


@dataclass(frozen=True, eq=False)
class PictureRule(ModelRule):
    """A dry run's has no fingerprint, and only looks whether the files are there."""

    kind = "picture"

    @classmethod
    def of(cls, table: Columns, name: str, model: ImageModel) -> Self:
        found = model.embed(table.paths(name).tolist())
        if not (widths := [len(each) for each in found if not isinstance(each, str)]):
            example = f" {table.paths(name).iloc[0]} is {found[0]}." if found else ""
            raise ValueError(
                f"No cell of column {name!r} leads to a picture.{example} A path starts from the "
                f"table's folder, or from the present one. Addresses are not fetched."
            )
        about = model.name, model.fingerprint, model.revision
        return cls(name, widths[0], *about, has_blank=len(widths) < len(table.index))

    @property
    def treatment(self) -> str:
        return f"pictures, embedded by {self.model}"

    def read(self, table: Columns) -> Matrix:
        paths, values = table.paths(self.column), np.zeros((len(table.index), self.width))
        found: list = [1 if os.path.isfile(path) else "missing" for path in paths]
        if self.fingerprint:
            model = ImageModel(self.model, self.revision)
            self._require(model.fingerprint, "image", "image_model")
            found = model.embed(paths.tolist())
        problems = defaultdict(list)
        for row, each in zip(paths.index, found, strict=True):
            if isinstance(each, str):
                problems[each].append(repr(table[self.column].text[row]))
            else:
                values[table.index.get_loc(row)] = each
        for why, names in problems.items():
            more = f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
            warn(f"The picture {', '.join(names[:_MOST_NAMED])}{more} is {why}, and is not used.")
        return self._unit_rows(values)

    def unreadable(self, values: Matrix, table: Columns) -> np.ndarray:
        return ~self.empty(table) & ~np.asarray(values)[:, : self.width].any(axis=1)


def restore(stored: Mapping) -> Rule:
    """Return the rule that `Rule.stored` gave."""
    plain = NumberRule, DateRule, CategoryRule, PositionRule, WordsRule, VectorRule
    rule = {each.kind: each for each in (*plain, SentenceRule, PictureRule)}[stored["kind"]]
    return rule(**{each.name: stored[each.name] for each in fields(rule) if each.name in stored})
