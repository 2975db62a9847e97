"""`TableEncoder`: the command line's column rules as a scikit-learn transformer."""

import os
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nebc_bayes._alignment import as_pandas, check_rows, index_of
from nebc_bayes._checks import check_choice
from nebc_bayes._labels import is_likely_marker
from nebc_bayes._progress import showing_progress
from nebc_bayes.observations.labels import one_label_each
from nebc_bayes.tables.cells import as_text, did_you_mean, listed
from nebc_bayes.tables.choosing import Choices, account, choose_rules
from nebc_bayes.tables.columns import Columns
from nebc_bayes.tables.descriptions import describe_classes
from nebc_bayes.tables.earlier_answers import earlier_answers
from nebc_bayes.tables.encoding import Encoded, encode, feature_names, vector_columns
from nebc_bayes.tables.pictures import DEFAULT_IMAGE_MODEL
from nebc_bayes.tables.rules import Rule

Names = str | Collection[Hashable] | None


@dataclass(kw_only=True, eq=False, repr=False)
class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn a raw DataFrame into features: numbers, categories, gaps, dates, text and pictures.

    Identifiers and constant columns are left out, and `summary()` says what became of each column.
    The features come as a DataFrame with the same index, which is sparse if it holds TF-IDF. Its
    `attrs` tell `DDDClassifier` which of them belong to one text or vector. `fit` fixes every rule,
    so a row gets the same features alone, among others and after `load`.

    Args:
        features: use only these columns, and those under `numeric`, `categorical` and `text`.
        ignore: leave these columns out.
        numeric, categorical, text: use these columns so, whatever they look like.
        embed: True to give text to the default sentence model in place of TF-IDF, or an ONNX
            model's name on the Hugging Face Hub, or its folder. It needs the extra `embed`.
            A name may end in `@revision`.
        images: columns of paths to pictures. They need the extra `images`. A file that is missing
            or broken is named in a warning, and counts as an empty cell.
        image_model: the model of transformers that embeds those, by its name or its folder.
        standardize: whether to put the columns on one scale.
        decimal: the decimal mark, "." or ",", of numbers held as text. By default the fitted table
            tells. If it is set after `fit`, it holds for new rows.
        progress: whether to show a bar while embedding. By default a terminal gets one.

    Attributes:
        columns_: a Series that says what was done with each column.
        vector_columns_: where each text or vector starts and stops among the features.
        rules_: the fitted rule of each column that is used.

    >>> table = pd.DataFrame({"id": [7, 8, 9], "mass": [0.5, 1.5, 4], "soil": ["clay", "", "clay"]})
    >>> encoder = TableEncoder().fit(table)
    >>> print(encoder.summary())
    Used as numbers: 'mass'
    Used as categories: 'soil'
    Left out (identifier): 'id'
    >>> list(encoder.transform(table))
    ['mass', 'soil=', 'soil=clay']
    """

    features: Names = None
    ignore: Names = None
    numeric: Names = None
    categorical: Names = None
    text: Names = None
    embed: bool | str | None = False
    images: Names = None
    image_model: str = DEFAULT_IMAGE_MODEL
    standardize: bool = True
    decimal: str | None = None
    progress: bool | None = None

    @classmethod
    def of_rules(
        cls,
        rules: list[Rule],
        left_out: dict[str, str] | None = None,
        columns: list[str] | None = None,
        **settings: Any,
    ) -> Self:
        """Return an encoder as it was after `fit`. For `load`, not for users."""
        columns = columns or [rule.column for rule in rules]
        return cls._keep(cls(**settings), rules, left_out or {}, columns)

    def stored_settings(self) -> dict[str, Any]:
        """Return the arguments of `of_rules` beside the rules. For `save`, not for users."""
        check_is_fitted(self)
        settings = {name: _storable(value) for name, value in self.get_params().items()}
        return settings | {"left_out": self.left_out_, "columns": self.columns_.index.tolist()}

    def fit(self, X: pd.DataFrame, y: ArrayLike | None = None) -> Self:
        """Choose each column's rule.

        Labels, if given, decide whether text or the other columns lead in the graph, and show the
        columns that were filled in with them. -1 and missing values mean no label; if none is
        missing, so do words such as "Unknown".
        """
        check_rows(y, index_of(X))
        self._fit(as_pandas(X), y)
        return self

    def fit_transform(self, X: pd.DataFrame, y: ArrayLike | None = None) -> pd.DataFrame:
        check_rows(y, index_of(X))
        return _features(self._fit(X := as_pandas(X), y), X)

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        """Return the features of any rows. Columns are found by name, and others are ignored."""
        check_is_fitted(self)
        frame = _frame(X := as_pandas(X))
        if not isinstance(X, pd.DataFrame | pd.Series):
            if frame.shape[1] != self.n_features_in_:
                raise ValueError(
                    f"X has {frame.shape[1]} features, but TableEncoder is expecting "
                    f"{self.n_features_in_} features as input. Pass a DataFrame with their names."
                )
            frame.columns = self.columns_.index
        if absent := [rule.column for rule in self.rules_ if rule.column not in frame]:
            raise ValueError(f"X lacks {listed(absent)}, which the encoder uses. Add it.")
        with showing_progress(self.progress):
            encoded = encode(Columns.of(frame, self.decimal), self.rules_, keep_empty=True)
        return _features(encoded, X)

    def zero_shot(self, X: pd.DataFrame, descriptions: Mapping[Hashable, str]) -> pd.DataFrame:
        """Return each row's probabilities by how alike its text is to each class's description.

        They need no label, and serve as `prior_proba`. The encoder must be fitted with `embed`.

        Args:
            descriptions: a few words for each class. An empty one stands for the class's name.
        """
        features = self.transform(X)
        model = describe_classes(self.rules_, descriptions)
        return pd.DataFrame(model(features.to_numpy(float)), features.index, model.classes)

    def summary(self) -> str:
        """Say which columns are used and how, and why the others are left out."""
        check_is_fitted(self)
        return "\n".join(account(self.rules_, self.left_out_, limit=50))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Return the name of each column that `transform` gives. `input_features` is not used."""
        check_is_fitted(self)
        return np.array(feature_names(self.rules_), dtype=object)

    def _fit(self, X: pd.DataFrame, y: ArrayLike | None) -> Encoded:
        self.__dict__.pop("rules_", None)  # a failed fit must not look like the last one
        if self.decimal is not None:
            check_choice(self.decimal, "decimal", (".", ","))
        frame = _frame(X)
        names, labels = list(frame.columns), _known_labels(y, len(frame))
        choices = Choices(*(_find(getattr(self, each), each, names) for each in Choices._fields))
        earlier = earlier_answers(names, set(labels))
        earlier = {name: why for name, why in earlier.items() if name not in choices.used}
        table = Columns.of(frame.drop(columns=list(earlier)), self.decimal)
        with showing_progress(self.progress):
            rules, left_out = choose_rules(
                table, choices, self.embed, labels, str(self.image_model)
            )
            encoded = encode(table, rules, keep_empty=True)
        encoded = encoded.standardized(labels) if self.standardize else encoded
        self._keep(encoded.rules, left_out | earlier, names)
        return encoded

    def _keep(self, rules: list[Rule], left_out: dict[str, str], names: list[str]) -> Self:
        fates = {rule.column: rule.treatment for rule in rules}
        fates |= {name: f"left out ({why})" for name, why in left_out.items()}
        self.columns_ = pd.Series(fates, name="treatment").loc[names]
        self.feature_names_in_, self.n_features_in_ = np.array(names, dtype=object), len(names)
        self.vector_columns_, self.left_out_ = vector_columns(rules), left_out
        self.rules_ = rules
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "rules_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


def _frame(X: pd.DataFrame) -> pd.DataFrame:
    """Return the table with its rows numbered from 0, and its names as text."""
    if hasattr(X, "toarray"):
        raise TypeError("X is a sparse matrix, which needs no encoding. Pass it on as it is.")
    frame = pd.DataFrame(X)
    if frame.empty:
        raise ValueError(f"X has the shape {frame.shape}. Give it rows and columns.")
    if unreal := [name for name, dtype in frame.dtypes.items() if dtype.kind == "c"]:
        raise ValueError(f"Complex data not supported: split {listed(unreal)} into two parts.")
    names = pd.Index([str(name) for name in frame.columns], dtype=object)
    if names.has_duplicates:
        repeated = listed(names[names.duplicated()].unique())
        raise ValueError(f"More than one column is called {repeated}. Rename all but one.")
    return frame.set_axis(names, axis=1).reset_index(drop=True)


def _features(encoded: Encoded, X: pd.DataFrame) -> pd.DataFrame:
    index = index_of(X)
    return (encoded if index is None else encoded._replace(rows=index)).frame()


def _storable(setting: object) -> object:
    if isinstance(setting, os.PathLike):
        return os.fspath(setting)
    return [*map(str, setting)] if pd.api.types.is_list_like(setting) else setting  # type: ignore


def _find(wanted: Names, setting: str, names: list[str]) -> list[str]:
    found = [] if wanted is None else [wanted] if isinstance(wanted, str) else [*map(str, wanted)]
    for name in found:
        if name not in names:
            hint = did_you_mean(name, names)
            raise ValueError(f"{setting} names {name!r}, and there is no such column. {hint}")
    return found


def _known_labels(y: ArrayLike | None, size: int) -> pd.Series:
    """Return the labels as text under their positions, without the usual marks of no label."""
    text = as_text(pd.Series(one_label_each([None] * size if y is None else y), dtype=object))
    if len(text) != size:
        raise ValueError(f"X has {size:,} rows and y has {len(text):,} labels.")
    markers = ["", "-1"] if (text == "").any() else [*filter(is_likely_marker, text.unique())]
    return text[~text.isin(markers)]
