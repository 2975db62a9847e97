"""Several tags on a row."""

import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nebc_bayes._alignment import align_rows, check_rows, index_of
from nebc_bayes._checks import check_count
from nebc_bayes._labels import NO_TAG
from nebc_bayes._messages import Message
from nebc_bayes._types import MatrixLike, Seed
from nebc_bayes.answers.audit import rows_to_audit
from nebc_bayes.answers.new_rows import new_proba
from nebc_bayes.answers.results_table import add_advice
from nebc_bayes.answers.suspects import probability_wrong
from nebc_bayes.bases.tag_stack import tag_bases
from nebc_bayes.estimators.ddd_classifier import DDDClassifier
from nebc_bayes.estimators.extras import Extras
from nebc_bayes.estimators.tag_table import read_tags
from nebc_bayes.estimators.weak_evidence import warn_of_flagged_rows
from nebc_bayes.estimators.workspace import Workspace
from nebc_bayes.exceptions import DataWarning
from nebc_bayes.labelling.next_rows import rows_to_label


@dataclass(kw_only=True, eq=False, repr=False)
class MultiLabelDDD(MultiOutputMixin, ClassifierMixin, BaseEstimator):
    """Fill in missing tags, of which a row may have none or several.

    Each tag has a `DDDClassifier`, whose arguments these are. They share the graph, B and most
    experts, and each learns from the other tags. The most evenly split tag chooses γ and α.

    Args:
        separator: if Y is one column of text, what stands between the tags of a cell.
        classes: all tags in their order, if Y does not name them all.

    Attributes:
        tags_, estimators_, classes_: each tag's name, its classifier, and its classes 0 and 1.
        label_distributions_, transduction_: (N, tags) each tag's probability, and its 0 or 1.
    """

    separator: str | None = None
    classes: ArrayLike | None = None
    alpha: float | None = None
    gamma: float | None = None
    label_design: str | None = "auto"
    num_samples: int | str = "auto"
    graph: str = "knn"
    n_neighbors: int = 10
    length_scales: ArrayLike | None = None
    vector_columns: Mapping[str, tuple[int, int]] | None = None
    progress: bool | None = None
    random_state: Seed = 0

    def fit(
        self,
        X: MatrixLike,
        Y: ArrayLike,
        *,
        affinity: MatrixLike | None = None,
        audit: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        rows_left_out: int = 0,
    ) -> Self:
        """Fit to all rows. Y is (N, tags) of 0, 1, and -1 or a missing value where unlabelled."""
        self.__dict__.pop("estimators_", None)
        check_rows(Y, index_of(X), "Y")
        tags, codes = read_tags(Y, self.separator, self.classes, to_fit=True)
        extras: dict[str, Any] = {"affinity": affinity, "audit": audit, "groups": groups}
        settings = self.get_params() | {"classes": [0, 1], "sampler": "rho_lambda", "anchors": None}
        del settings["separator"]
        if self.num_samples == "auto":
            settings["num_samples"] = int(np.clip(5_000_000 // codes.size, 50, 250))
        base_of, fitted = tag_bases(codes), dict[int, DDDClassifier]()
        rarer = np.minimum((codes == 0).sum(axis=0), (codes == 1).sum(axis=0))
        for tag in np.argsort(-rarer, kind="stable"):
            model = DDDClassifier(base=base_of(tag), **settings)
            if fitted and not rarer[tag] and self.label_design == "auto":  # It cannot show one.
                model.label_design = next(iter(fitted.values())).label_design_
            model.__dict__["_workspace"] = self.__dict__.setdefault("_workspace", Workspace())
            with warnings.catch_warnings():
                # What is amiss with the rows is said once. A rare tag may be nowhere likely.
                warnings.filterwarnings("ignore", "" if fitted else ".* was assigned", DataWarning)
                y = pd.Series(codes[:, tag], index_of(Y))
                model.fit(X, y, rows_left_out=rows_left_out, **extras)
            fitted[tag] = model.set_params(base="auto")
            settings |= {"gamma": model.gamma_, "alpha": model.alpha_}
        return self.keep_records(tags, [fitted[tag] for tag in range(len(tags))])

    def keep_records(self, tags: np.ndarray, estimators: list[DDDClassifier]) -> Self:
        """Set the fitted attributes. For `fit` and `load`, not for users."""
        self.tags_, self.classes_ = tags, np.array([model.classes_ for model in estimators])
        self.label_distributions_ = np.array([m.label_distributions_[:, 1] for m in estimators]).T
        self.transduction_ = (self.label_distributions_ > 0.5).astype(int)
        for name in {"n_features_in_", "feature_names_in_", "rows_"} & vars(estimators[0]).keys():
            setattr(self, name, getattr(estimators[0], name))
        self.estimators_ = estimators
        return self

    def predict_proba(
        self, X: MatrixLike, *, affinity: MatrixLike | None = None
    ) -> Float[np.ndarray, "n T"]:
        """Return the probability that each new row has each tag."""
        table = self.results(X, affinity=affinity)
        warn_of_flagged_rows(table["unreached"].to_numpy(), table["far"].to_numpy())
        return table.iloc[:, 2 : 2 + len(self.tags_)].to_numpy()

    def predict(self, X: MatrixLike, **links: MatrixLike) -> Int[np.ndarray, "n T"]:
        """Return 1 where a new row more probably has a tag than not, and 0 elsewhere."""
        return (self.predict_proba(X, **links) > 0.5).astype(int)

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of the labelled rows of X whose labelled tags are all predicted."""
        check_rows(y, index_of(X))
        predicted, codes = self.predict(X), read_tags(y, self.separator, self.tags_)[1]
        weights = align_rows(1 if sample_weight is None else sample_weight, index_of(X), "weight")
        right, labelled = (predicted != 1 - codes).all(axis=1), (codes >= 0).any(axis=1)
        return float(np.average(right, weights=labelled * np.asarray(weights)))

    def results(
        self, X: MatrixLike | None = None, *, affinity: MatrixLike | None = None
    ) -> pd.DataFrame:
        """Return one row of answers per fitted row, or per row of X. A DataFrame keeps its index.

        `predicted` holds the tags that are more probable than not, and `confidence` is the chance
        that all tags are right, were their errors independent. Then come `p_<tag>`, `unreached`
        and `far`. Fitted rows get `label_doubt`, the chance of a wrong tag, and `query_rank`.
        """
        check_is_fitted(self)
        first, probs, new_rows = self.estimators_[0], self.label_distributions_, None
        if X is not None:
            new_rows = first._attach(X, Extras(affinity))  # noqa: SLF001
            probs = np.array([new_proba(m.record_, new_rows)[:, 1] for m in self.estimators_]).T
        table = self.rows_._replace(classes=self.tags_).table(probs, new_rows)
        likely = [tuple(self.tags_[row].tolist()) for row in probs > 0.5]
        joined = self.separator and [self.separator.join(tags) or NO_TAG for tags in likely]
        table["predicted"] = joined or likely
        table["confidence"] = np.maximum(probs, 1 - probs).prod(axis=1)
        if X is None:
            doubts = pd.concat([probability_wrong(m.record_) for m in self.estimators_], axis=1)
            # Beforehand a row is as doubtful as one label, and the error may be in any tag.
            odds = (doubts / (1 - doubts)).mean(axis=1)
            add_advice(table, 1 - 1 / (1 + odds), self.rows_to_label())
        return table

    def tag_shares(
        self, level: float = 0.9, *, by: ArrayLike | None = None, versus: Hashable | None = None
    ) -> pd.DataFrame:
        """Return the share of all rows that has each tag, as `Posterior.class_shares` would."""
        check_is_fitted(self)
        shares = [m.posterior_.class_shares(level, by=by, versus=versus) for m in self.estimators_]
        table = pd.concat(shares, keys=self.tags_.tolist(), names=["tag"])
        return table.xs(1, level=-1)

    def rows_to_label(self, count: int = 10) -> Int[np.ndarray, " count"]:
        """Return positions of rows to label next, best first. Wholly unlabelled rows lead."""
        check_is_fitted(self)
        lead, *others = (model.posterior_ for model in self.estimators_)
        labels = np.array([posterior.problem.y for posterior in (lead, *others)])
        y = labels.max(axis=0) if (labels < 0).all(axis=0).any() else labels.min(axis=0)
        lead = replace(lead, problem=lead.problem._replace(y=y))
        return rows_to_label(lead, check_count(count, "count"), self.rows_.graph, others=others)

    def rows_to_audit(self, count: int = 50) -> Int[np.ndarray, " count"]:
        """Return positions of random rows that lack a label. Label all, and fit with `audit`."""
        check_is_fitted(self)
        rows = np.unique(np.concatenate([m.posterior_.unlabelled for m in self.estimators_]))
        return rows_to_audit(rows, check_count(count, "count"), self.estimators_[0].posterior_.seed)

    def summary(self, verbose: bool = False, *, level: float = 0.9) -> str:
        """Give each tag's share in words. `verbose` adds the summary of each tag's classifier."""
        line = "  {!r}: {:.1%} ({:.1%} to {:.1%})"
        lines = [line.format(*row) for row in self.tag_shares(level).itertuples()]
        lines += dict.fromkeys(model.design_note() for model in self.estimators_)
        for tag, model in zip(self.tags_.tolist(), self.estimators_, strict=True):
            lines += [f"Tag {tag!r}:", model.summary(True, level=level)] if verbose else []
        return Message.of_lines([f"Shares of all rows, with {100 * level:g}% intervals:", *lines])

    def answering(self, **_: object) -> Any:
        """Return `results` as a function to send to workers. For streaming, not for users."""
        return self.results

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimators_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = DDDClassifier(graph=self.graph).__sklearn_tags__().input_tags
        tags.target_tags.single_output = False
        tags.classifier_tags = replace(tags.classifier_tags, multi_class=False, multi_label=True)
        return tags
