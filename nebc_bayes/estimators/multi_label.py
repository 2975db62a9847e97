"""Several tags on a row."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin
from sklearn.utils import Tags

from nebc_bayes._alignment import align_rows, check_rows, index_of, is_lazy
from nebc_bayes._checks import check_count
from nebc_bayes._label_cells import NO_TAG
from nebc_bayes._messages import Message
from nebc_bayes._progress import showing_progress
from nebc_bayes._types import MatrixLike
from nebc_bayes.answers import acceptance
from nebc_bayes.answers.new_rows import new_proba, with_votes
from nebc_bayes.answers.results_table import add_advice, probability_wrong
from nebc_bayes.bases.protocol import NewRows
from nebc_bayes.estimators.ddd_classifier import DDDClassifier, adopt_fit
from nebc_bayes.estimators.ddd_estimator import DDDEstimator, fits_of, question, refuse_without_rows
from nebc_bayes.estimators.weak_evidence import warn_of_flagged_rows
from nebc_bayes.inference.fit import Fit
from nebc_bayes.inference.pipeline import run_tags
from nebc_bayes.inference.plan import plan_fit
from nebc_bayes.io.dask_frames import answering, lazy_answers
from nebc_bayes.labelling.next_rows import rows_to_label
from nebc_bayes.observations import tag_table
from nebc_bayes.observations.record import LeftOut, Observations
from nebc_bayes.observations.vote_tables import RowNames


@dataclass(kw_only=True, eq=False, repr=False)
class MultiLabelDDD(MultiOutputMixin, DDDEstimator):
    """Fill in missing tags, of which a row may have none or several.

    Each tag has a `DDDClassifier`, whose arguments these are. They share the graph, B and most
    experts, and each learns from the other tags. The most evenly split tag chooses γ and α.

    Args:
        separator: if Y is one column of text, what stands between the tags of a cell.
        classes: all tags in their order, if Y does not name them all.
        n_neighbors, length_scales, vector_columns, label_design: as in `DDDClassifier`.

    Attributes:
        tags_, estimators_, classes_: each tag's name, its classifier, and its classes 0 and 1.
        label_distributions_, transduction_: (N, tags) each tag's probability, and its 0 or 1.
    """

    separator: str | None = None

    def fit(
        self,
        X: MatrixLike,
        Y: ArrayLike | None = None,
        *,
        votes: Any = None,
        affinity: MatrixLike | None = None,
        audit: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        strata: ArrayLike | None = None,
        label_probability: ArrayLike | None = None,
        sample: int | None = None,
        rows_left_out: int | LeftOut = 0,
    ) -> Self:
        """Fit to all rows. Y is (N, tags) of 0, 1, and -1 or a missing value where unlabelled.

        `votes` maps each source to a table like Y, which may lack some tags. With a `separator`
        they are `DDDClassifier`'s, with cells like Y's. So are the other arguments.
        """
        beside = {"votes": votes, "audit": audit, "groups": groups}
        beside |= {"strata": strata, "label_probability": label_probability}
        options = self._options(affinity=affinity, dask=is_lazy(X) or None, **beside)
        inputs, is_labelled = {"X": X, "y": Y, **beside}, partial(tag_table.has_tag, self.separator)
        with showing_progress(self.progress):
            X, Y, further = self._in_memory(inputs, is_labelled, sample, rows_left_out)
            features = self._read(X, Y, affinity)
            size, index = features.X.shape[0], index_of(X)
            tags, observed = tag_table.read_tag_observations(
                Y, size, index, self.separator, self.classes, **further
            )
            self._require_room(size, len(tags))
            template = self._of_one_tag(size * len(tags))
            best_known = max(observed, key=lambda tag: np.sum(tag.y >= 0))
            plan = plan_fit(template, best_known, features, options)
            with self.workspace.in_use():
                fits = run_tags(features, observed, plan, self.workspace)
        adopt_tags(self, tags, [adopt_fit(copy(template), fit) for fit in fits])
        warn_of_flagged_rows(self.rows_.unreached, np.zeros(0, bool))
        return self

    def predict_proba(self, X: MatrixLike, **beside: Any) -> Float[np.ndarray, "n T"]:
        """Return the probability that each new row has each tag. See `results`."""
        table = self.results(X, **beside)
        warn_of_flagged_rows(table["unreached"].to_numpy(), table["far"].to_numpy())
        return table.iloc[:, 2 : 2 + len(self.tags_)].to_numpy()

    def predict(self, X: MatrixLike, **beside: Any) -> Int[np.ndarray, "n T"]:
        """Return 1 where a new row more probably has a tag than not, and 0 elsewhere."""
        return (self.predict_proba(X, **beside) > 0.5).astype(int)

    def score(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        affinity: MatrixLike | None = None,
        votes: Any = None,
    ) -> float:
        """Return the share of the labelled rows of X whose labelled tags are all predicted."""
        check_rows(y, index_of(X))
        predicted = self.predict(X, affinity=affinity, votes=votes)
        codes = tag_table.read_tags(y, self.separator, self.tags_).to_numpy()
        weights = align_rows(1 if sample_weight is None else sample_weight, index_of(X), "weight")
        right, labelled = (predicted != 1 - codes).all(axis=1), (codes >= 0).any(axis=1)
        return float(np.average(right, weights=labelled * np.asarray(weights)))

    @question
    def results(
        self, X: MatrixLike | None = None, *, affinity: MatrixLike | None = None, votes: Any = None
    ) -> pd.DataFrame:
        """Return one row of answers per fitted row, or per row of X. A DataFrame keeps its index.

        `predicted` holds the tags that are more probable than not, and `confidence` is the chance
        that all tags are right, were their errors independent. Then come `p_<tag>`, `unreached`
        and `far`. Fitted rows get `label_doubt`, the chance of a wrong tag, and `query_rank`.

        New rows may bring `affinity` and `votes`, as in `DDDClassifier.predict_proba`.
        """
        beside = {"affinity": affinity, "votes": votes}
        probs, new_rows = self.label_distributions_, None
        if is_lazy(X):
            return lazy_answers(X, answering(self), **beside)
        if X is None:
            refuse_without_rows(beside)
        else:
            each = self._with_votes(new_rows := self._attach(X, **beside), votes, index_of(X))
            probs = np.array([both[:, 1] for both in map(new_proba, fits_of(self), each)]).T
        as_classes = self.rows_._replace(observed=Observations(self.tags_, self.rows_.y))
        table = as_classes.table(probs, new_rows)
        likely = [tuple(self.tags_[row].tolist()) for row in probs > 0.5]
        joined = self.separator and [self.separator.join(tags) or NO_TAG for tags in likely]
        table["predicted"] = joined or likely
        table["confidence"] = np.maximum(probs, 1 - probs).prod(axis=1)
        if X is None:
            table["confidence"] = acceptance.confidence(fits_of(self))  # as `accept` rounds it
            doubts = pd.concat(map(probability_wrong, fits_of(self)), axis=1)
            # Beforehand a row is as doubtful as one label, and the error may be in any tag.
            odds = (doubts / (1 - doubts)).mean(axis=1)
            add_advice(table, 1 - 1 / (1 + odds), self.rows_to_label())
        return table

    @question
    def tag_shares(self, level: float = 0.9, **question: Any) -> pd.DataFrame:
        """Return the share of all rows that has each tag. The `question` is `class_shares`'s."""
        shares = [model.posterior_.class_shares(level, **question) for model in self.estimators_]
        table = pd.concat(shares, keys=self.tags_.tolist(), names=["tag"])
        return table.xs(1, level=-1)

    def tag_shares_of(self, X: MatrixLike, *, level: float = 0.9, **beside: Any) -> pd.DataFrame:
        """Return each tag's share in a batch of new rows, as `class_shares_of` would."""
        shares = [table.loc[1] for table in self._shares_of(X, level, beside)]
        return pd.DataFrame(shares, pd.Index(self.tags_, name="tag"))

    @question
    def rows_to_label(self, count: int = 10) -> Int[np.ndarray, " count"]:
        """Return positions of rows to label next, best first. Wholly unlabelled rows lead."""
        lead, *others = (model.posterior_ for model in self.estimators_)
        labels = np.array([posterior.problem.y for posterior in (lead, *others)])
        y = labels.max(axis=0) if (labels < 0).all(axis=0).any() else labels.min(axis=0)
        lead = replace(lead, problem=lead.problem._replace(observed=replace(lead.observed, y=y)))
        graph = None if "votes" in self.rows_.inputs else self.rows_.graph
        return rows_to_label(lead, check_count(count, "count"), graph, others=others)

    def summary(self, verbose: bool = False, *, level: float = 0.9) -> str:
        """Give each tag's share in words. `verbose` adds the summary of each tag's classifier."""
        line = "  {!r}: {:.1%} ({:.1%} to {:.1%})"
        lines = [line.format(*row) for row in self.tag_shares(level).itertuples()]
        lines += dict.fromkeys(model.design_note() for model in self.estimators_)
        for tag, model in zip(self.tags_.tolist(), self.estimators_, strict=True):
            lines += [f"Tag {tag!r}:", model.summary(True, level=level)] if verbose else []
        return Message.of_lines([f"Shares of all rows, with {100 * level:g}% intervals:", *lines])

    def _of_one_tag(self, cells: int) -> DDDClassifier:
        """Return the classifier that each tag gets a copy of."""
        model = DDDClassifier(classes=[0, 1], sampler="rho_lambda", anchors=None)
        shared = {*self.get_params(), "n_features_in_", "feature_names_in_"}
        shared -= {"classes", "separator"}
        model.__dict__.update({name: value for name, value in vars(self).items() if name in shared})
        if self.num_samples == "auto":
            model.num_samples = int(np.clip(5_000_000 // cells, 50, 250))
        return model

    def _with_votes(self, new_rows: NewRows, votes: Any, index: pd.Index | None) -> list[NewRows]:
        fits, lines = fits_of(self), [None] * len(self.tags_)
        if votes is not None:
            rows = RowNames(new_rows.X.shape[0], index)
            said = tag_table.read_tag_votes(votes, self.separator, self.tags_, rows)
            lines = [tag_table.lines_of_tag(said[tag]) for tag in said]
        return list(map(with_votes, fits, repeat(new_rows), lines))

    def _named(self, completed: Int[np.ndarray, "N T"]) -> pd.DataFrame:
        return pd.DataFrame(completed, self.rows_.observed.index, self.tags_)

    def _of_each(self, answer: Callable[[Fit], pd.DataFrame]) -> pd.DataFrame:
        return pd.concat(map(answer, fits_of(self)), keys=self.tags_.tolist(), names=["tag"])

    def _accuracy(self, level: float) -> pd.Series:
        return acceptance.joint_accuracy(fits_of(self), level)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.single_output = False
        tags.classifier_tags = replace(tags.classifier_tags, multi_class=False, multi_label=True)
        return tags


def adopt_tags(model: MultiLabelDDD, tags: np.ndarray, estimators: list[DDDClassifier]) -> None:
    """Make a classifier the one that has these tags' classifiers, after `fit` or `load`."""
    model.tags_, model.estimators_ = tags, estimators
    model.classes_ = np.array([each.classes_ for each in estimators])
    model.rows_ = max((each.rows_ for each in estimators), key=lambda rows: len(rows.inputs))
    model.label_distributions_ = np.array([m.label_distributions_[:, 1] for m in estimators]).T
    model.transduction_ = (model.label_distributions_ > 0.5).astype(int)
