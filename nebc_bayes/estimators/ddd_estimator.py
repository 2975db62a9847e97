"""What is alike for classes and for tags: sampling a large table, and most questions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Bool, Int
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from nebc_bayes._alignment import align_rows, as_pandas, index_of, is_lazy, read_positions
from nebc_bayes._checks import check_count, check_level
from nebc_bayes._numerics import require_memory
from nebc_bayes._progress import showing_progress
from nebc_bayes._types import Matrix, MatrixLike, Seed
from nebc_bayes.answers import acceptance, audit, explanations, later_rows, new_batch, results_table
from nebc_bayes.answers.altered_rows import Columns
from nebc_bayes.answers.estimates import estimate
from nebc_bayes.answers.imputation import impute
from nebc_bayes.answers.source_quality import source_quality
from nebc_bayes.bases.protocol import NewRows
from nebc_bayes.estimators.features import read_features
from nebc_bayes.estimators.graph_estimator import GraphEstimator
from nebc_bayes.inference.fit import Fit, unlabelled_rows
from nebc_bayes.inference.plan import read_seed
from nebc_bayes.io.dask_frames import sample_frames
from nebc_bayes.io.row_sample import DEFAULT_SAMPLE
from nebc_bayes.labelling.forecast import forecast
from nebc_bayes.observations.record import LeftOut

Method = TypeVar("Method", bound=Callable[..., Any])


def question(method: Method) -> Method:
    """Mark a method that needs a fit, and whose bars follow the estimator's `progress`."""

    @wraps(method)
    def asking(self: BaseEstimator, *args: Any, **kwargs: Any) -> Any:
        check_is_fitted(self)
        with showing_progress(getattr(self, "progress", None)):
            return method(self, *args, **kwargs)

    return cast(Method, asking)


def fits_of(model: Any) -> list[Fit]:
    """Return a classifier's one fit, or the fit of each tag."""
    return [part.record_ for part in getattr(model, "estimators_", [model])]


def refuse_without_rows(beside: Mapping[str, object]) -> None:
    if given := [name for name, value in beside.items() if value is not None]:
        raise ValueError(f"{given[0]} describes new rows, but none were given. Pass them as X.")


@dataclass(kw_only=True, eq=False, repr=False)
class DDDEstimator(GraphEstimator):
    """Base of `DDDClassifier` and `MultiLabelDDD`.

    With tags, a row is right if all of its tags are, and a table's index begins with the `tag`.
    """

    alpha: float | None = None
    gamma: float | None = None
    label_design: str | None = "auto"
    num_samples: int | str = "auto"
    vector_columns: Mapping[str, tuple[int, int]] | None = None
    progress: bool | None = None
    random_state: Seed = 0

    _bytes_per_row, _bytes_per_class = 3_000, 140

    @question
    def imputations(self, given: ArrayLike, count: int = 200) -> np.ndarray:
        """Return (count, N) completed labels, in X's order, for an analysis in any tool.

        Of tags it returns (count, N, tags) zeros and ones.

        Args:
            given: every column that the analysis relates to the labels, in X or not, with a row
                for each fitted row. Numbers and dates act with their squares and products.
                Text, truth values and pandas categories are groups. Pass [] if there is none.
        """
        size = check_count(count, "count") * len(self.rows_.y) * len(fits_of(self))
        require_memory(16.0 * size, "These imputations", "Lower count.")
        given = align_rows(given, self.rows_.observed.index, "given")
        drawn = impute([fit.posterior for fit in fits_of(self)], given, count)
        return np.array([np.asarray(self._named(each)) for each in drawn])

    @question
    def estimate(
        self,
        statistic: Callable[[np.ndarray], Any],
        given: ArrayLike,
        *,
        level: float = 0.9,
        population: bool = False,
        count: int = 200,
    ) -> pd.DataFrame:
        """Return the `mean`, `lower` and `upper` value of a statistic, were every label known.

        The held-out labels check the statistic and correct it, so it is called twice `count` times.
        Where their design allows no check, the table's columns are headed "unchecked".

        Args:
            statistic: takes one of the `imputations`, and returns a number, an array, a Series or
                a fitted statsmodels result. The answer has a row for each of its values.
                Tags come to it as a DataFrame, and ordered classes as a Categorical.
            given: the columns that the statistic uses, as in `imputations`.
            population: add the sampling error by Rubin's rules, so that the intervals are about the
                population that this table was drawn from. The statistic then returns a statsmodels
                result, or (value, standard error), or those and the degrees of freedom.
        """
        count = check_count(count, "count", minimum=round(2 / (1 - check_level(level))))
        given = align_rows(given, self.rows_.observed.index, "given")
        return estimate(
            fits_of(self), lambda y: statistic(self._named(y)), given, count, level, population
        )

    @question
    def accept(
        self,
        precision: float = 0.95,
        level: float = 0.9,
        *,
        X: MatrixLike | None = None,
        **beside: Any,
    ) -> Bool[np.ndarray, " n"]:
        """Mark the most unlabelled rows of which `precision` are right, with the chance `level`.

        With X they are those new rows. The further arguments are then `predict_proba`'s.
        """
        if X is None:
            refuse_without_rows(beside)
            return acceptance.accepted(fits_of(self), precision, check_level(level))
        answers = as_pandas(self.results(X, **beside))
        return acceptance.accepted_later(fits_of(self), answers, precision, check_level(level))

    @question
    def accept_note(self, precision: float = 0.95, level: float = 0.9) -> str:
        """Say how many rows `accept` marks, and how many more random labels would raise that."""
        return acceptance.accept_note(fits_of(self), precision, check_level(level))

    @question
    def suspect_labels(self) -> pd.DataFrame:
        """Rank the given labels by `label_doubt`, the chance that they are wrong, worst first.

        Each is predicted from all the others, which also tell how many are wrong. A
        class's only label cannot be judged and is left out.
        """
        table = self._of_each(results_table.suspect_labels)
        return table.sort_values("label_doubt", ascending=False, kind="stable")

    @question
    def source_quality(self, level: float = 0.9, *, confusions: bool = False) -> pd.DataFrame:
        """Return each source's `accuracy`, from `lower` to `upper`, with its number of `votes`.

        `checked` counts those on rows with a trusted label. With `confusions=True` there is a line
        for each source, true class and vote: the `mean`, `lower` and `upper` chance of that vote.
        """
        return self._of_each(lambda fit: source_quality(fit, check_level(level), confusions))

    @question
    def forecast(self, batch: int = 20, *, level: float = 0.9) -> pd.Series:
        """Return the `accuracy` to expect, and the `gain` from labelling `rows_to_label(batch)`.

        Both are shares of the rows that are unlabelled now. Their intervals are `lower` to `upper`
        and `gain_lower` to `gain_upper`. The gain comes from an empirical learning curve.
        """
        now = self._accuracy(check_level(level))
        return forecast(fits_of(self), now, check_count(batch, "batch"), level)

    @question
    def explain(
        self, rows: ArrayLike, *, count: int = 3, X: MatrixLike | None = None
    ) -> pd.DataFrame:
        """Name up to `count` labels and `count` columns that led to each fitted row's answer.

        Each line has the `row`, its `predicted` class, and a reason of one `kind`:

        - "label": `source` is a labelled row's position, `value` its class, and `weight` about its
          share among all the labels that bear on the row.
        - "vote": `source` voted for that class, and `weight` is how often it is right to do so.
        - "column": `source` is a column or word, `value` the row's value there, and `weight` what
          that adds to the probability of the predicted class.

        Args:
            rows: one position, several, or a boolean mask.
            X: the fitted table. Only a model that was given its graph needs it, to name columns.
        """
        rows = read_positions(rows, size := len(self.rows_.y), self.rows_.observed.index, "rows")
        X = None if self.graph == "precomputed" else align_rows(X, self.rows_.observed.index, "X")
        X = None if X is None else read_features(self, X, reset=False)
        if X is not None and X.shape[0] != size:
            raise ValueError(f"X must be the {size:,} fitted rows, but has {X.shape[0]:,}.")
        if X is not None and (batches := self.rows_.observed.batches) is not None:
            X = X - sp.csr_array(batches.shifts)[batches.of_row]
        columns = self._columns(X)
        count = check_count(count, "count")
        return self._of_each(lambda fit: explanations.explain(fit, rows, count, columns))

    @question
    def rows_to_audit(
        self, count: int = 50, among: ArrayLike | None = None
    ) -> Int[np.ndarray, " count"]:
        """Return positions of unlabelled rows, drawn at random. Label all, and fit with `audit`.

        `among` is a mask of the rows to draw from, such as those that came after an earlier audit.
        """
        rows, seed = np.flatnonzero(unlabelled_rows(fits_of(self))), fits_of(self)[0].posterior.seed
        if among is not None:
            wanted = read_positions(among, len(self.rows_.y), self.rows_.observed.index, "among")
            rows = np.intersect1d(rows, wanted)
        return audit.rows_to_audit(rows, check_count(count, "count"), seed)

    def _columns(self, X: Matrix | None = None) -> Columns | None:
        if X is None and self.rows_.graph.geometry is None:
            return None
        names = getattr(self, "feature_names_in_", None)
        return Columns(self.rows_, X, self.n_features_in_, names, self.length_scales)

    @question
    def _shares_of(self, X: MatrixLike, level: float, beside: dict[str, Any]) -> list[pd.DataFrame]:
        """Return the shares in a later batch under each fit. Warn if more than those changed."""
        fits, level = fits_of(self), check_level(level)
        if is_lazy(X):
            inputs = {"X": X, "votes": None, **beside}
            beside = sample_frames(inputs, None, new_batch.SAMPLE, fits[0].posterior.seed)[0]
            X = beside.pop("X")
        new_rows, columns = self._attach(X, **beside), self._columns()
        if columns is not None:
            new_rows = later_rows.within_range(fits, columns, new_rows)
        each = self._with_votes(new_rows, beside.get("votes"), index_of(X))
        found = [
            new_batch.shares_of(*pair, level, hasattr(self, "tags_"))
            for pair in zip(fits, each, strict=True)
        ]
        for fit, (table, misfit) in zip(fits, found, strict=True):
            if misfit:
                shares = table["mean"].to_numpy()[: len(fit.rows.classes)]
                later_rows.warn_of_change(fit, shares, misfit, columns, new_rows)
                break
        return [table for table, _ in found]

    def _with_votes(self, new_rows: NewRows, votes: Any, index: pd.Index | None) -> list[NewRows]:
        """Return the new rows as each fit takes them."""
        raise NotImplementedError

    def _in_memory(
        self, inputs: dict[str, Any], is_labelled: Callable, size: int | None, left_out: Any
    ) -> tuple[Any, Any, dict[str, Any]]:
        """Return X, y and the other inputs, and among those what a sample of them `left_out`."""
        left_out = left_out if isinstance(left_out, LeftOut) else LeftOut(left_out)
        before = check_count(left_out.rows, "rows_left_out", 0)
        if is_lazy(inputs["X"]):
            size = DEFAULT_SAMPLE if size is None else check_count(size, "sample")
            inputs, left_out = sample_frames(
                inputs, is_labelled, size, read_seed(self.random_state)
            )
            left_out = LeftOut(left_out.rows + before, left_out.has_all_votes)
        elif size is not None:
            raise ValueError(
                "sample applies to a Dask DataFrame. Pass dask.dataframe.from_pandas(X), or pass "
                "a sample of your own and rows_left_out."
            )
        return inputs.pop("X"), inputs.pop("y"), inputs | {"left_out": left_out}

    def _named(self, completed: Int[np.ndarray, "N fits"]) -> Any:
        """Return one imputation as the user's statistic takes it."""
        raise NotImplementedError

    def _of_each(self, answer: Callable[[Fit], pd.DataFrame]) -> pd.DataFrame:
        """Return the one fit's table, or those of all tags."""
        raise NotImplementedError

    def _accuracy(self, level: float) -> pd.Series:
        """Return the `mean`, `lower` and `upper` share of the unlabelled rows that are right."""
        raise NotImplementedError
