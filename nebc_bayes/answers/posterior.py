"""The `Posterior` that users get: a sampler's record, with a method for each question."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from nebc_bayes._alignment import align_probs, align_rows
from nebc_bayes._checks import check_count, check_level
from nebc_bayes._messages import Message
from nebc_bayes._numerics import require_memory
from nebc_bayes.answers import (
    arviz_export,
    class_shares,
    prediction_sets,
    totals,
)
from nebc_bayes.answers.predictive import compare_labels, prior_atoms, replicate_counts
from nebc_bayes.inference.probability_draws import equal_tails, in_row_blocks
from nebc_bayes.inference.trace import Trace
from nebc_bayes.labelling import next_rows

RowsLike = int | Sequence[int] | np.ndarray | slice | None


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Trace):
    """The posterior of the missing labels. `sample_posterior` and `DDDClassifier` make one.

    Attributes:
        sampler: the sampler that ran.
        alpha: α, or its (chains, draws) if it was learned.
        proba: (N, K) P(y_n = k | y_L), Rao-Blackwellised. A labelled row is its labels' shares.
        proba_mcse: (N, K) the Monte Carlo standard error of `proba`.
        labels: (chains, draws, N) joint draws of all labels, as class numbers. They know only X:
            to relate labels to any column, use `DDDClassifier.imputations`.
        parameters: draws of the base's parameters, if they were sampled jointly.
        classes, ordered, index: the classes, whether they are ordered, and the rows' pandas index.
        choice: why "auto" took this sampler.
        dropped_mass: (N,) what truncation took from each row of B.
    """

    @classmethod
    def of(cls, trace: Trace) -> Self:
        """Put the questions on a sampler's record. The two share whatever either computes."""
        return cls(**vars(trace))

    @property
    def index(self) -> pd.Index | None:
        """The fitted rows' pandas index, if they had one. Arguments are aligned to it."""
        return self.observed.index

    @property
    def ordered(self) -> bool:
        """Whether the classes are grades, from the lowest."""
        return self.observed.ordered

    @property
    def classes(self) -> np.ndarray:
        """The class names, in the order of `proba`'s columns."""
        return self.problem.classes

    @property
    def dropped_mass(self) -> Float[np.ndarray, " N"]:
        """The mass that each row of B lost to truncation. All zero if B is whole."""
        return self.problem.dropped_mass

    def class_counts(self) -> Int[np.ndarray, "draws K"]:
        """Return, for each draw of all chains, how many unlabelled rows are in each class."""
        return totals.class_counts(self)

    def class_count_intervals(self, level: float = 0.9) -> pd.DataFrame:
        """Return the `mean`, `lower` and `upper` number of unlabelled rows in each class."""
        return totals.count_intervals(self, check_level(level))

    def class_shares(
        self,
        level: float = 0.9,
        *,
        by: ArrayLike | None = None,
        versus: Hashable | None = None,
        weights: ArrayLike | None = None,
        population: bool = False,
        clusters: ArrayLike | None = None,
    ) -> pd.DataFrame:
        """Return the `mean`, `lower` and `upper` share of each class among all rows, labelled too.

        Args:
            by: each fitted row's group, such as its batch, to get the shares within each group.
                They come from `DDDClassifier.imputations`, and small groups borrow from the rest.
                Several columns give a group for each of their combinations.
            versus: one of the groups, to get the others' shares less its own, and the chance
                `p_greater` that a class is more common in them.
            weights: each row's survey weight.
            population: add the sampling error, so that the intervals are about the population.
            clusters: each row's cluster, if the survey drew whole clusters, such as schools.
        """
        if self.problem.counts is not None:
            raise ValueError(
                "A row with counts has no one class, so the rows have no class shares. Use "
                "composition(), and weight its rows by the totals that you care about."
            )
        if not population and all(each is None for each in (by, versus, weights, clusters)):
            return class_shares.class_shares(self, check_level(level))
        named = {"by": by, "weights": weights, "clusters": clusters}
        by, weights, clusters = (align_rows(v, self.index, name) for name, v in named.items())
        return class_shares.shares_by_group(
            self, check_level(level), by, versus, weights, population, clusters
        )

    def expected_accuracy(self, level: float = 0.9) -> pd.Series:
        """Return the `mean`, `lower` and `upper` share of unlabelled rows predicted rightly."""
        return totals.expected_accuracy(self, check_level(level))

    def prediction_sets(
        self,
        level: float = 0.9,
        *,
        per_class: bool = False,
        calibrated: bool = False,
        proba: ArrayLike | None = None,
    ) -> Bool[np.ndarray, "N K"]:
        """Return each row's smallest set of classes that has probability `level`.

        Of ordered classes, every kind of set is a range.

        Args:
            per_class: cover that share of each class's rows instead, a rare class's too.
            calibrated: cover that share of all rows instead, which smaller sets can. It needs
                held-out labels that were picked at random or per class.
            proba: new rows' probabilities from `predict_proba`, in place of the fitted rows'.
        """
        proba = align_probs(proba, self.classes, None, "proba", ours=True)
        probs, level = self.proba if proba is None else np.asarray(proba, float), check_level(level)
        if probs.shape[1:] != self.classes.shape:
            raise ValueError(f"proba must have a column for each class; got shape {probs.shape}.")
        if per_class or calibrated:
            return prediction_sets.calibrated_sets(self, probs, level, per_class)
        return prediction_sets.prediction_sets(probs, level, self.ordered)

    def probability_draws(self, rows: RowsLike = None) -> Float[np.ndarray, "draws R K"]:
        """Return up to 1,000 draws of the class probabilities g, for all rows or the given ones."""
        walk, atoms = self.problem.walk[self._row_numbers(rows)], self.atoms()
        shape = len(atoms.numbers), walk.shape[0], len(self.classes)
        require_memory(4 * np.prod(shape, dtype=float), "These draws", "Pass fewer rows.")
        return np.fromiter(atoms.of_rows(walk), (np.float32, shape[1:]), shape[0])

    def credible_intervals(
        self, level: float = 0.9, rows: RowsLike = None
    ) -> Float[np.ndarray, "R K 2"]:
        """Return equal-tailed intervals for the class probabilities g_nk, of all or some `rows`.

        For a labelled row, g is the law of a second label at the same point.
        """
        check_level(level)
        chosen = self._row_numbers(rows)

        def intervals(block: slice) -> np.ndarray:
            return equal_tails(self.probability_draws(chosen[block]), level).astype(float)

        return in_row_blocks(len(chosen), len(self.atoms().z) * len(self.classes), intervals)

    def composition(self, level: float = 0.9) -> pd.DataFrame:
        """Return the `mean`, `lower` and `upper` value of g, with a line for each row and class.

        For a row with counts this is its smoothed composition, where `proba` has its raw shares.
        """
        bounds, mean = self.credible_intervals(level), self.problem.walk @ self.exact().atom_mean
        rows = range(len(mean)) if self.index is None else self.index.to_flat_index()
        index = pd.MultiIndex.from_product([rows, self.classes], names=["row", "class"])
        values = np.dstack([mean, bounds]).reshape(-1, 3)
        return pd.DataFrame(values, index, ["mean", "lower", "upper"])

    def uncertainty(self, level: float = 0.9, *, exact: bool | None = None) -> pd.DataFrame:
        """Return, for each row, what the posterior of g says.

        `lower` and `upper` bound the probability of the predicted class. The entropy of E[g], in
        nats, is split into `entropy_evidence`, which more labels could remove, and
        `entropy_overlap`, which would remain. `exact` is that of `DDDClassifier.results`.
        """
        answers = self.row_uncertainty(self.observed.decide(self.proba), check_level(level), exact)
        return pd.DataFrame(answers._asdict())

    def rows_to_label(self, count: int = 10) -> Int[np.ndarray, " count"]:
        """Return positions of unlabelled rows, best first, whose labels would teach the most.

        Rows that would teach the same thing are not chosen together. Above 3,000 unlabelled rows,
        or fewer with over 20 classes, a sample is searched that favours the unsure ones.
        """
        return next_rows.rows_to_label(self, check_count(count, "count"))

    def predictive_check(self, *, prior: bool = False, level: float = 0.9) -> pd.DataFrame:
        """Compare the given labels with replicates of them from the posterior, or from the prior.

        For each statistic there is the `observed` value, the replicates' `mean`, `lower` and
        `upper`, and the share `p_value` of replicates above it. One near 0 or 1 shows a misfit.
        """
        atoms = prior_atoms(self.atoms(), self.base_saw_labels) if prior else self.atoms()
        return compare_labels(
            self.problem, replicate_counts(self.problem, atoms), check_level(level)
        )

    def to_arviz(
        self,
        *,
        probabilities: bool = False,
        log_likelihood: bool = False,
        predictive: bool = False,
        by_row: bool = False,
    ) -> Any:
        """Return the draws for ArviZ: a `DataTree`, or an `InferenceData` under ArviZ 0.x.

        Args:
            probabilities: add draws of g, which take N × K numbers each.
            log_likelihood: add log p(y_i | the rest) for each label, for `az.loo` and `az.compare`.
                The scores carry a little noise, as ArviZ cannot fit a tail to ties. It leaves the
                leave-one-out score as it is, and makes `p_loo` a little high. A base that was
                fitted to the labels gives their held-out scores, where `p_loo` means nothing.
            predictive: add replicates of the given labels, from the posterior and, if the base is
                fixed, from the prior.
            by_row: make a row's counts one observation, so that `az.loo` leaves out whole rows.
        """
        return arviz_export.for_arviz(
            arviz_export.to_datatree(self, probabilities, log_likelihood, predictive, by_row)
        )

    def __repr__(self) -> str:
        chains, draws, size = self.labels.shape
        alpha = f"α ≈ {np.median(self.alpha):.3g}" if np.ndim(self.alpha) else f"α = {self.alpha:g}"
        lines = [
            f"Posterior of {len(self.unlabelled):,} missing labels among {size:,} rows, "
            f"{len(self.classes)} classes, {alpha}",
            f"Sampler: {self.sampler}, {chains} chains of {draws:,} draws"
            + (f" (chosen because {self.choice})" if self.choice else ""),
            *(Message("Approximate: ", note) for note in self.approximations),
            self.diagnostics.__repr__(),
            f"Monte Carlo error of a probability: at most {error:.2g}."
            if (error := self.proba_mcse.max())
            else "The probabilities have no Monte Carlo error.",
        ]
        return Message.of_lines(lines)

    def _row_numbers(self, rows: RowsLike) -> Int[np.ndarray, " R"]:
        if isinstance(rows, pd.Series) and pd.api.types.is_bool_dtype(rows):
            rows = align_rows(rows, self.index, "rows")
        return np.atleast_1d(np.arange(len(self.proba))[slice(None) if rows is None else rows])
