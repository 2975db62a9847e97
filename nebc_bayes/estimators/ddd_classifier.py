"""The dependent Dirichlet classifier."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from nebc_bayes._alignment import index_of, is_lazy, is_sorted
from nebc_bayes._checks import check_count, check_level
from nebc_bayes._progress import showing_progress
from nebc_bayes._types import LabelsLike, MatrixLike
from nebc_bayes.answers import audit, results_table, summary, unlabeled_groups
from nebc_bayes.answers.new_rows import new_proba, with_votes
from nebc_bayes.answers.posterior import Posterior
from nebc_bayes.bases.protocol import NewRows
from nebc_bayes.estimators.ddd_estimator import DDDEstimator, question, refuse_without_rows
from nebc_bayes.estimators.graph_estimator import GraphClassifier, adopt_rows
from nebc_bayes.estimators.weak_evidence import warn_of_flagged_rows, warn_of_weak_evidence
from nebc_bayes.inference.fit import Fit
from nebc_bayes.inference.pipeline import run
from nebc_bayes.inference.plan import plan_fit
from nebc_bayes.io.dask_frames import answering, lazy_answers
from nebc_bayes.observations.labels import has_label
from nebc_bayes.observations.reading import read_observations
from nebc_bayes.observations.record import Batches, LeftOut, ZeroShot
from nebc_bayes.observations.vote_tables import RowNames, vote_lines


@dataclass(kw_only=True, eq=False, repr=False)
class DDDClassifier(DDDEstimator, GraphClassifier):
    """Fill in missing labels, with a posterior that says how sure each one is.

    Args:
        base: the base classifier σ. "auto" weighs several experts by held-out labels, and carries
            their uncertainty along. "graph_gp" is its graph expert alone, a Gaussian process.
            Also "uniform", "logistic", any scikit-learn classifier
            with `predict_proba`, an array of shape (N, K) or (draws, N, K), your own `Base`,
            or, for sampler="joint", a NumPyro function as in `sample_joint_posterior`.
        sampler: "rho_lambda" (approximate), "collapsed" (exact given the base), "nuts", or "joint",
            which samples the base's parameters and α too. "auto" takes the first where a quick
            check puts it within 0.02 of the second, and else the second.
        alpha: α from 0 to inf, or None to take it from the labels and a prior.
        gamma: γ in [0, 1), or None likewise.
        anchors: how many rows have γ = 0, with γ = 1 on the rest, so that a label reaches far. None
            is the talk's B. "auto" lets held-out labels choose, unless γ is given or the base is
            "auto" or "graph_gp", which spread the labels themselves.
        class_proportions: each class's known share of all rows, as a mapping or in class order.
        costs: what each error costs, with a row for each true class and a column for each predicted
            one. Predictions then have the least expected cost. No probability changes.
        parents: each class's parent, and each parent's own, as a mapping. A label or a vote may
            then name a parent, which says only that the row is of one of its classes. Shares and
            counts are given for the parents too, and `results` adds the column `sure_label`.
        label_design: how the labels were picked, which the intervals depend on: "random",
            "per_class" (some of each), "chosen" (by `rows_to_label`, or by hand), or "auto" to
            allow for each by its chance. None assumes no design, and leaves the base as it is.
        num_samples: draws per chain. "auto" is 250, falling to 50 from 10,000 to 50,000 rows;
            sampler="joint" and counts take four times as many.
        num_chains: chains, which are spread over JAX's devices.
        num_warmup: sweeps discarded first. None suits the sampler.
        max_atoms: entries kept in each row of B, each a row where a walk can end (an atom).
            "auto" keeps all up to 500 rows and 32 above; 16 above 50,000 rows, and 4 with anchors.
            None always keeps all.
        progress: whether to show a bar. By default a long run does, on a terminal or in a notebook.
        random_state: the seed.
        graph: "knn" for nearest neighbours with local scales, "dense" for the Gaussian kernel (1),
            or "precomputed", in which case X is the affinity matrix.
        n_neighbors: neighbours per row in the "knn" graph.
        length_scales: one per column; distances are taken between rows of X / length_scales.
        vector_columns: a name and (start, stop) for each block of columns that is one vector of
            length 1, such as TF-IDF. By default they are those that `TableEncoder` marked.
        unlabeled: the label that marks a row as unlabelled. None, NaN, NA and empty text always do.
        classes: all classes, if some have no labelled row.

    Attributes:
        classes_: the classes, sorted or in the order of an ordered pandas Categorical as `y`.
        label_distributions_, transduction_: the fitted rows' probabilities, and predicted classes.
        unreached_, far_: whether no path leads from a row to a label; whether it lies far out.
        posterior_: the `Posterior` of the fitted rows.
        label_design_: the likeliest design; `design_note()` says what was assumed, and why.
        alpha_, gamma_: the values used. If α was sampled, `alpha_` is its median.
        batch_shifts_: with `batches`, a row for each of what was taken off X; else None.
        anchors_: the anchors' positions, or None. With anchors, `gamma_` is 1.
        base_weights_: the weight of each of the base's experts; empty if it has none.
        base_settings_: the graph expert's shares of variance, and the temperature; else empty.
        graph_helped_: whether held-out labels were predicted better with the graph than without,
            or None if they cannot tell.

    >>> X = np.concatenate([np.linspace(0, 1, 20), np.linspace(3, 4, 20)])[:, None]
    >>> model = DDDClassifier().fit(X, ["low", *[None] * 38, "high"])
    >>> model.transduction_[[10, 30]].tolist()
    ['low', 'high']
    """

    base: Any = "auto"
    sampler: str = "auto"
    anchors: int | str | None = "auto"
    costs: ArrayLike | None = None
    parents: Mapping[Hashable, Hashable] | None = None
    num_chains: int = 4
    num_warmup: int | None = None
    max_atoms: int | str | None = "auto"

    def fit(
        self,
        X: MatrixLike,
        y: LabelsLike | None = None,
        *,
        votes: ArrayLike | None = None,
        affinity: MatrixLike | None = None,
        prior_proba: ArrayLike | None = None,
        batches: ArrayLike | None = None,
        audit: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        strata: ArrayLike | None = None,
        label_probability: ArrayLike | None = None,
        sample: int | None = None,
        rows_left_out: int | LeftOut = 0,
    ) -> Self:
        """Fit to all rows of X, labelled or not.

        Args:
            y: the labels, which are taken as true. With `votes` or `prior_proba` there need be
                none. Or a table of counts, with a column for each class; base="auto" is then
                "logistic".
            votes: labels that may be wrong, from people, rules or language models. A table has a
                column for each source, empty where it said nothing; or a line for each vote, in
                the columns `row`, `source` and `label`. `row` is X's index, or else the position.
                crowd-kit's names, `task` and `worker`, serve too.
            affinity: (N, N) a network of the rows. It is the graph, and X has its nodes' features.
            prior_proba: (N, K) the probabilities of a model that did not see these labels. The
                features improve them, and the labels weigh them. A DataFrame names the classes.
            batches: (N,) each row's batch, such as its site, protocol or month. Each batch's shift
                is taken off X, and each has class shares of its own.
            audit: (N,) True at the labelled rows that were drawn at random, by `rows_to_audit`.
            groups: (N,) a name that rows share if they belong together, such as their subject.
                Whole groups are held out, so that siblings cannot vouch for one another.
            strata: (N,) each row's stratum, if the labels were drawn at random within each.
            label_probability: (N,) the chance that each row had of a label, if it is known. Only
                the labelled rows need one.
            sample: of a Dask DataFrame, all labelled rows are fitted and this many of the rest, at
                random. None is 100,000. Rows with votes are all fitted too, unless they are more.
            rows_left_out: if X is such a sample already, how many unlabelled rows are not in it.
                Class counts and `class_proportions` then cover them too.
        """
        beside = {"votes": votes, "prior_proba": prior_proba, "audit": audit, "groups": groups}
        beside |= {"strata": strata, "label_probability": label_probability, "batches": batches}
        options = self._options(affinity=affinity, dask=is_lazy(X) or None, **beside)
        inputs, is_labelled = {"X": X, "y": y, **beside}, partial(has_label, self.unlabeled)
        with showing_progress(self.progress):
            X, y, further = self._in_memory(inputs, is_labelled, sample, rows_left_out)
            features = self._read(X, y, affinity)
            further |= {"costs": self.costs, "shares": self.class_proportions, "takes_counts": True}
            further["parents"] = self.parents
            if zero_shot := prior_proba if isinstance(prior_proba, ZeroShot) else None:
                further["prior_proba"] = pd.DataFrame(
                    zero_shot(features.X), None, zero_shot.classes
                )
            size, index = features.X.shape[0], index_of(X)
            observed = read_observations(y, size, index, self.unlabeled, self.classes, **further)
            observed = replace(observed, zero_shot=zero_shot)
            self._require_room(size, len(observed.classes))
            plan = plan_fit(self, observed, features, options)
            with self.workspace.in_use():
                adopt_fit(self, run(features, observed, plan, self.workspace))
        warn_of_weak_evidence(self.rows_, self.label_distributions_)
        return self

    @question
    def predict_proba(
        self,
        X: MatrixLike,
        *,
        affinity: MatrixLike | None = None,
        prior_proba: ArrayLike | None = None,
        votes: ArrayLike | None = None,
        batches: ArrayLike | None = None,
    ) -> Float[np.ndarray, "n K"]:
        """Return class probabilities of new rows. Each row's answer is independent of the others.

        After a fit with `affinity`, that argument has their (n, N) links to the fitted
        ones; without it they have none. After a fit with `prior_proba`, they need theirs. After
        one with `votes`, they may bring theirs. With graph="precomputed", X holds the links.
        After one with `batches`, they need the names of fitted ones, or one name for all.
        Fitted rows that bring nothing are known by their features, and keep their answers.
        """
        new_rows = self._new_rows(
            X, affinity=affinity, prior_proba=prior_proba, votes=votes, batches=batches
        )
        warn_of_flagged_rows(*self.rows_.flags(new_rows))
        return new_proba(self.record_, new_rows)

    def predict(self, X: MatrixLike, **beside: Any) -> np.ndarray:
        """Return each new row's likeliest class, or least costly one. See `predict_proba`."""
        probs = self.predict_proba(X, **beside)
        return self.classes_[self.rows_.observed.decide(probs)]

    def score(
        self,
        X: MatrixLike,
        y: LabelsLike,
        sample_weight: ArrayLike | None = None,
        *,
        affinity: MatrixLike | None = None,
        prior_proba: ArrayLike | None = None,
        votes: ArrayLike | None = None,
        batches: ArrayLike | None = None,
    ) -> float:
        """Return the accuracy on the rows of X that have a label in y. See `predict_proba`."""
        beside = {"affinity": affinity, "prior_proba": prior_proba}
        beside |= {"votes": votes, "batches": batches}
        return self._score(X, y, sample_weight, **beside)

    @question
    def results(
        self,
        X: MatrixLike | None = None,
        *,
        level: float = 0.9,
        exact: bool | None = None,
        affinity: MatrixLike | None = None,
        prior_proba: ArrayLike | None = None,
        votes: ArrayLike | None = None,
        batches: ArrayLike | None = None,
    ) -> pd.DataFrame:
        """Return one row of answers per fitted row, or per row of X. A DataFrame keeps its index.

        Beyond the columns of every estimator there are `prediction_set`, the bounds `lower` and
        `upper` on the predicted class's probability, `entropy_evidence` and `entropy_overlap`.
        Fitted rows also get their `given` label, the chance `label_doubt` that it is wrong, and
        `query_rank`, which numbers the ten rows to label next. The last column is `novelty`: about
        the share of held-out labels that the other labels support better than they do this row.
        With `parents`, `sure_label` is the narrowest class or parent that has the chance `level`.
        Ordered classes add the `median` class, in a range from `median_lower` to `median_upper`.

        With `exact=True` the bounds and entropies come from draws of the class probabilities. With
        False they come from closed-form moments, many times sooner. None takes the moments under
        "rho_lambda" and "auto", unless that ran the sweeps, and else the draws.

        For a Dask DataFrame the result is one too, and is computed only when asked.
        """
        check_level(level)
        beside = {"affinity": affinity, "prior_proba": prior_proba}
        beside |= {"votes": votes, "batches": batches}
        if X is None:
            refuse_without_rows(beside)
            return results_table.of_fitted_rows(self.record_, level, exact)
        if is_lazy(X):
            fitted = self.rows_.observed.batches
            answer = answering(self, level=level, exact=exact)
            return lazy_answers(X, answer, fitted and fitted.names[0], **beside)
        return results_table.of_new_rows(self.record_, self._new_rows(X, **beside), level, exact)

    def class_shares_of(self, X: MatrixLike, *, level: float = 0.9, **beside: Any) -> pd.DataFrame:
        """Return the `mean`, `lower` and `upper` share of each class in a batch of new rows.

        Its mix may have changed, as long as each class looks as it did; a warning says if not. X
        may be a Dask DataFrame. The further arguments are `predict_proba`'s.
        """
        return self._shares_of(X, level, beside)[0]

    @question
    def rows_to_label(self, count: int = 10) -> Int[np.ndarray, " count"]:
        """Return positions of the rows to label next, best first, with no two redundant.

        Groups with no label are visited. No two rows are equal, so fewer come back if few differ.
        """
        return results_table.next_rows(self.record_, check_count(count, "count"))

    @question
    def unlabeled_groups(self) -> pd.DataFrame:
        """Return up to ten groups of rows that have no label, the most important first.

        `row` is the position of a typical member, and `members` holds those of all `size` of them.
        `chance` estimates how probably the group is a class that nobody has labelled; from 0.5
        `summary()` points it out. `novelty` is its mean, and `predicted` its class for now.
        """
        return unlabeled_groups.unlabeled_groups(self.record_)

    @question
    def audit_size(self, width: float, level: float = 0.9) -> pd.Series:
        """Return about how many random labels in all narrow the intervals to this full width.

        There is one number for the widest of the `class_shares`, and one for the `accuracy`. A
        width of 0.1 is ±5 points.
        """
        if not 0 < width < 1:
            raise ValueError(
                f"width is a share of the rows, such as 0.1 for ±5 points; got {width}."
            )
        return pd.Series(audit.audit_size(self.record_, width, check_level(level)), name="rows")

    @question
    def design_note(self) -> str:
        """Say how the labels are taken to have been picked, and what follows for the intervals."""
        return self.record_.design_note

    @question
    def summary(self, verbose: bool = False, *, level: float = 0.9) -> str:
        """Give the answer in words: the expected accuracy, the class counts, and any warning.

        `verbose` adds the chains, the base's weights, γ and α, and each approximation.
        """
        return summary.summary(self.record_, verbose, check_level(level))

    def _new_rows(self, X: MatrixLike, **beside: Any) -> NewRows:
        return self._with_votes(self._attach(X, **beside), beside["votes"], index_of(X))[0]

    def _with_votes(self, new_rows: NewRows, votes: Any, index: pd.Index | None) -> list[NewRows]:
        rows = RowNames(new_rows.X.shape[0], index)
        lines = None if votes is None else vote_lines(votes, rows, self.unlabeled)
        return [with_votes(self.record_, new_rows, lines)]

    def _named(self, completed: Int[np.ndarray, "N 1"]) -> np.ndarray | pd.Categorical:
        is_plain = self.classes_.dtype.kind in "biuf" and is_sorted(self.classes_)
        if self.rows_.observed.ordered and not is_plain:
            return pd.Categorical.from_codes(completed[:, 0], pd.Index(self.classes_), ordered=True)
        return self.classes_[completed[:, 0]]

    def _of_each(self, answer: Callable[[Fit], pd.DataFrame]) -> pd.DataFrame:
        return answer(self.record_)

    def _accuracy(self, level: float) -> pd.Series:
        return self.posterior_.expected_accuracy(level)


def adopt_fit(model: DDDClassifier, fit: Fit) -> DDDClassifier:
    """Make a classifier the one that has this fit, after `fit` or `load`."""
    model.record_, model.posterior_ = fit, Posterior.of(fit.posterior)
    model.alpha_, model.gamma_, model.base_settings_ = fit.alpha, fit.gamma, fit.base.describe()
    model.base_weights_ = pd.Series(fit.base.expert_weights, dtype=float, name="weight")
    model.label_design_, model.anchors_ = fit.design.name, fit.anchors
    model.graph_helped_ = fit.label_check.graph_helped
    batches = fit.observed.batches
    model.batch_shifts_ = batches and _shifts(batches, getattr(model, "feature_names_in_", None))
    adopt_rows(model, fit.rows, fit.proba)
    return model


def _shifts(batches: Batches, columns: np.ndarray | None) -> pd.DataFrame:
    frame = pd.DataFrame.sparse.from_spmatrix if sp.issparse(batches.shifts) else pd.DataFrame
    return frame(batches.shifts, batches.names, columns)
