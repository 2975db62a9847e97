"""How a column becomes features: one rule for each kind of column.

A rule is fitted once and holds all that it needs for new rows, so a model stores its rules.
"""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Bool, Float
from sklearn.preprocessing import normalize

from nebc_bayes._messages import Message, Setting, warn
from nebc_bayes._types import Matrix
from nebc_bayes.graph.topics import topic_axes
from nebc_bayes.tables import dates, words
from nebc_bayes.tables.cells import Cells, listed
from nebc_bayes.tables.embedding import SentenceModel
from nebc_bayes.tables.numerals import Notation
from nebc_bayes.tables.vectors import read_vectors

MAX_CATEGORIES = 1_000
MAX_ROWS_AS_WORDS = 20_000  # the search for neighbours among sparse rows is quadratic
NUM_TOPICS = 128
MIN_DIRECTIONS = 5  # a shorter list is a position, whose length matters


class Block(NamedTuple):
    values: Matrix
    present: Bool[np.ndarray, " n"]  # whether the cell had a value


@dataclass(frozen=True, eq=False)
class Rule:
    """The features are (what `read` gives − `center`) / `scale`."""

    column: str
    center: float = field(default=0.0, kw_only=True)
    scale: float = field(default=1.0, kw_only=True)

    kind: ClassVar[str]

    @property
    def treatment(self) -> str:
        """The words that follow "Used as"."""
        raise NotImplementedError

    @property
    def names(self) -> list[str]:
        return [self.column]

    @property
    def is_direction(self) -> bool:
        """Whether each row of the features has length 1, and is compared by cosine."""
        return False

    def read(self, cells: Cells, progress: bool | None) -> Block:
        raise NotImplementedError

    def stored(self) -> dict[str, object]:
        return {"kind": self.kind, **asdict(self)}


@dataclass(frozen=True, eq=False)
class NumberRule(Rule):
    fill: float | None = None  # stands in for a missing value
    knee: float | None = field(default=None, kw_only=True)  # beyond it the scale is logarithmic
    decimal: str | None = field(default=None, kw_only=True)  # None if the table did not show it
    unit: str = field(default="", kw_only=True)
    # False if the fit recorded no notation, so that each table has to show its own.
    settled: bool = field(default=True, kw_only=True)

    kind = "number"

    @property
    def treatment(self) -> str:
        numbers = f"numbers in {self.unit}" if self.unit else "numbers"
        return numbers if self.knee is None else f"{numbers}, on a logarithmic scale"

    @property
    def notation(self) -> Notation | None:
        return Notation(self.decimal, self.unit) if self.settled else None

    def values(self, cells: Cells) -> pd.Series:
        return cells.numerals.read(self.column)

    def read(self, cells: Cells, progress: bool | None) -> Block:
        values = self.values(cells)
        filled = values.fillna(self.fill or 0.0).to_numpy()[:, None]
        filled = filled if self.knee is None else np.arcsinh(filled / self.knee)
        return Block(filled, values.notna().to_numpy())


@dataclass(frozen=True, eq=False)
class DateRule(NumberRule):
    day_first: bool | None = None

    kind = "date"
    treatment = "dates, in days"
    notation = None

    def values(self, cells: Cells) -> pd.Series:
        text = cells.text(self.column)
        shown = None if self.settled else dates.day_comes_first(text)
        values = dates.days(text, self.day_first if shown is None else shown)
        if self.day_first is None:  # 31/01/2024 is clear by itself, and 02/01/2024 is not.
            one, other = (dates.days(text[values.isna()], order) for order in (True, False))
            values = values.fillna(one.fillna(other).where(~(one - other).abs().gt(0)))
        if (bad := values.isna() & ~cells.numerals.missing(self.column)).any():
            fitted = {None: "", True: " or 31/01/2024", False: " or 01/31/2024"}[self.day_first]
            raise ValueError(
                f"{text[bad.idxmax()][:60]!r} in row {bad.idxmax()} of column {self.column!r} is "
                f"not a date like 2024-01-31{fitted}. Write it so: in other forms the day and "
                f"month can be confused."
            )
        return values


@dataclass(frozen=True, eq=False)
class CategoryRule(Rule):
    categories: tuple[str, ...]
    keeps_case: bool = False

    kind = "category"

    @property
    def treatment(self) -> str:
        return "categories, in which letter case counts" if self.keeps_case else "categories"

    @classmethod
    def of(cls, text: pd.Series) -> Self:
        keeps_case = _case_counts(text)
        categories = sorted((text if keeps_case else text.str.casefold()).unique())
        if len(categories) > MAX_CATEGORIES:
            finding = (
                f"Column {text.name!r} has {len(categories):,} categories; the limit is "
                f"{MAX_CATEGORIES:,}. Group them, or put the column under "
            )
            raise ValueError(Message(finding, Setting("ignore"), " or ", Setting("text"), "."))
        return cls(str(text.name), tuple(categories), keeps_case)

    @property
    def names(self) -> list[str]:
        return [f"{self.column}={value}" for value in self.categories]

    def read(self, cells: Cells, progress: bool | None) -> Block:
        text = cells.text(self.column)
        text = text if self.keeps_case else text.str.casefold()
        codes = pd.Index(self.categories).get_indexer(text)
        if unseen := sorted(set(text[codes < 0]) - {""}):
            warn(
                f"Column {self.column!r} has {listed(unseen)}, which the model has not seen. Such "
                f"rows count as equally far from every known category."
            )
        indicators = codes[:, None] == np.arange(len(self.categories))
        return Block(indicators.astype(float), (text != "").to_numpy(bool))


def _case_counts(text: pd.Series) -> bool:
    """Tell codes such as AA, Aa and aa from words that were typed as North, north and NORTH."""
    spellings = pd.Series(text[text != ""].unique(), dtype=object)
    folded = spellings.str.casefold()
    twins, longest = spellings[folded.duplicated(keep=False)], folded.str.len().max()
    if twins.empty:
        return False
    irregular = any(re.search("[a-z][A-Z]", twin) and " " not in twin for twin in twins)
    if irregular or folded.nunique() == 1 or longest == 2:
        return True
    if longest == 1:
        warn(
            f"Column {text.name!r} has {listed(sorted(twins))}, and a capital is taken to mean the "
            f"same as its small letter. If it does not, give those values different names."
        )
    return False


@dataclass(frozen=True, eq=False)
class DirectionRule(Rule):
    """Rows of length 1. If `has_blank`, a row that has no direction gets a column of its own.

    Left at zero, it would be nearer to every row than their true neighbours are.
    """

    has_blank: bool = field(default=False, kw_only=True)

    @property
    def parts(self) -> list[str]:
        raise NotImplementedError

    @property
    def names(self) -> list[str]:
        return [f"{self.column}[{part}]" for part in self.parts + ["(none)"] * self.has_blank]

    @property
    def is_direction(self) -> bool:
        return True

    def _unit_rows(self, values: Matrix) -> Matrix:
        if not self.has_blank:
            return normalize(values)
        blank = (abs(values).sum(axis=1) == 0).astype(float)[:, None]
        if isinstance(values, np.ndarray):
            return np.hstack([normalize(values), blank])
        return sp.hstack([normalize(values), sp.csr_array(blank)], format="csr")


@dataclass(frozen=True, eq=False)
class WordsRule(DirectionRule):
    terms: tuple[str, ...]
    weights: Float[np.ndarray, " terms"]
    stem_length: int
    stop_words: tuple[str, ...]
    axes: Float[np.ndarray, "terms topics"] | None = None

    kind = "words"

    @classmethod
    def of(cls, text: pd.Series, vocabulary: words.Vocabulary) -> Self:
        axes = None
        if len(text) > MAX_ROWS_AS_WORDS:
            sample = text.drop_duplicates()
            sample = sample[:: 1 + len(sample) // (5 * MAX_ROWS_AS_WORDS)]
            axes = topic_axes(normalize(vocabulary.weigh(sample)), NUM_TOPICS).astype(np.float32)
        return cls(str(text.name), *vocabulary, axes, has_blank=True)

    @property
    def treatment(self) -> str:
        return "text, by TF-IDF" + ("" if self.axes is None else " reduced to topics")

    @property
    def parts(self) -> list[str]:
        if self.axes is None:
            return list(self.terms)
        return [f"topic {number}" for number in range(self.axes.shape[1])]

    def read(self, cells: Cells, progress: bool | None) -> Block:
        text = cells.text(self.column)
        vocabulary = words.Vocabulary(self.terms, self.weights, self.stem_length, self.stop_words)
        values = vocabulary.weigh(text)
        values = values if self.axes is None else values @ self.axes
        return Block(self._unit_rows(values), (text != "").to_numpy(bool))


@dataclass(frozen=True, eq=False)
class VectorRule(DirectionRule):
    width: int

    kind = "vector"

    @property
    def treatment(self) -> str:
        return "vectors"

    @property
    def parts(self) -> list[str]:
        return list(map(str, range(self.width)))

    def read(self, cells: Cells, progress: bool | None) -> Block:
        values = read_vectors(cells.frame[self.column], self.width)
        return Block(self._unit_rows(np.nan_to_num(values)), ~np.isnan(values[:, 0]))


@dataclass(frozen=True, eq=False)
class SentenceRule(VectorRule):
    model: str  # a name on the Hugging Face Hub, or a folder
    fingerprint: str  # of the model's files
    revision: str | None = None  # the commit on the Hub
    whole_folder: bool = True  # False if the fit heeded none of the model's settings but pooling

    kind = "sentence"

    @property
    def treatment(self) -> str:
        return f"text, embedded by {self.model}"

    def read(self, cells: Cells, progress: bool | None) -> Block:
        model = SentenceModel(self.model, self.revision, self.whole_folder)
        if model.fingerprint != self.fingerprint:
            finding = (
                f"The files of the sentence model {self.model} differ from those that column "
                f"{self.column!r} was fitted with. Fit again, or give their folder to "
            )
            raise ValueError(Message(finding, Setting("embed"), "."))
        text = cells.text(self.column)
        present, values = (text != "").to_numpy(bool), np.zeros((len(text), self.width))
        if present.any():
            values[present] = model.embed(text[present].tolist(), progress)
        return Block(self._unit_rows(values), present)


@dataclass(frozen=True, eq=False)
class PositionRule(Rule):
    fill: tuple[float, ...]  # stands in for a missing list

    kind = "position"
    treatment = "coordinates"

    @property
    def names(self) -> list[str]:
        return [f"{self.column}.{axis}" for axis in range(len(self.fill))]

    def read(self, cells: Cells, progress: bool | None) -> Block:
        values = read_vectors(cells.frame[self.column], len(self.fill))
        return Block(np.where(np.isnan(values), self.fill, values), ~np.isnan(values[:, 0]))


_KINDS: dict[object, type[Rule]] = {
    rule.kind: rule
    for rule in (
        *(NumberRule, DateRule, CategoryRule),
        *(WordsRule, VectorRule, SentenceRule, PositionRule),
    )
}


def restore(stored: Mapping) -> Rule:
    """Return the rule that `Rule.stored` gave. In format 1, every kind had the same fields."""
    rule = _KINDS[stored["kind"]]
    return rule(**{each.name: stored[each.name] for each in fields(rule) if each.name in stored})
