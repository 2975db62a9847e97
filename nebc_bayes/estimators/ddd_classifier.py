"""The dependent Dirichlet classifier."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from nebc_bayes._alignment import align_rows, read_positions
from nebc_bayes._checks import check_alpha, check_choice, check_count, check_gamma, check_level
from nebc_bayes._messages import Message, Setting
from nebc_bayes._numerics import require_memory
from nebc_bayes._progress import showing_progress
from nebc_bayes._types import LabelsLike, MatrixLike, Seed
from nebc_bayes.answers import (
    acceptance,
    explanations,
    new_batch,
    results_table,
    summary,
    suspects,
    unlabeled_groups,
)
from nebc_bayes.answers import audit as audits
from nebc_bayes.answers.altered_rows import Columns
from nebc_bayes.answers.imputation import estimate, impute
from nebc_bayes.answers.new_rows import new_proba
from nebc_bayes.answers.posterior import Posterior
from nebc_bayes.answers.source_quality import source_quality
from nebc_bayes.bases.choice import as_base
from nebc_bayes.bases.protocol import Data, NewRows
from nebc_bayes.bases.stack import Stack
from nebc_bayes.bases.voting import Voting
from nebc_bayes.calibration import design, priors
from nebc_bayes.calibration.wrong_labels import check_against_audit
from nebc_bayes.estimators.extras import Extras, read_audit, read_groups, vector_blocks
from nebc_bayes.estimators.features import read_features
from nebc_bayes.estimators.graph_classifier import GraphClassifier, question
from nebc_bayes.estimators.labels import read_labels
from nebc_bayes.inference.allowance import Picking
from nebc_bayes.inference.costs import decide, read_costs
from nebc_bayes.inference.fit import Fit
from nebc_bayes.inference.one_pass import Options, fit_counts, fit_given_base, fit_jointly
from nebc_bayes.inference.problem import SAMPLERS, read_schedule
from nebc_bayes.io.dask_frames import is_lazy, labelled_and_sample, lazy_answers
from nebc_bayes.io.row_sample import DEFAULT_SAMPLE, proportions_in_sample
from nebc_bayes.labelling.forecast import forecast


@dataclass(kw_only=True, eq=False, repr=False)
class DDDClassifier(GraphClassifier):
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
        label_design: how the labels were picked, which the intervals depend on: "random",
            "per_class" (some of each), "chosen" (by `rows_to_label`, or by hand), or "auto" to
            tell from the labels. None assumes no design, and leaves the base as it is.
        num_samples: draws per chain. "auto" is 250, falling to 50 from 10,000 to 50,000 rows;
            sampler="joint" and counts take four times as many.
        num_chains: chains, which are spread over JAX's devices.
        num_warmup: sweeps discarded first. None suits the sampler.
        max_atoms: entries kept in each row of B, each a row where a walk can end (an atom).
            "auto" keeps all up to 500 rows and 32 above, or 4 with anchors; None always keeps all.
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
        label_design_: the design that was assumed; `design_note()` says why, and what follows.
        alpha_, gamma_: the values used. If α was sampled, `alpha_` is its median.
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

    _bytes_per_row, _bytes_per_class = 3_000, 140
    _takes_counts = True

    base: Any = "auto"
    sampler: str = "auto"
    alpha: float | None = None
    gamma: float | None = None
    anchors: int | str | None = "auto"
    costs: ArrayLike | None = None
    label_design: str | None = "auto"
    num_samples: int | str = "auto"
    num_chains: int = 4
    num_warmup: int | None = None
    max_atoms: int | str | None = "auto"
    vector_columns: Mapping[str, tuple[int, int]] | None = None
    progress: bool | None = None
    random_state: Seed = 0

    def fit(
        self,
        X: MatrixLike,
        y: LabelsLike | None = None,
        *,
        votes: ArrayLike | None = None,
        affinity: MatrixLike | None = None,
        prior_proba: ArrayLike | None = None,
        audit: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        sample: int | None = None,
        rows_left_out: int = 0,
    ) -> Self:
        """Fit to all rows of X, labelled or not.

        Args:
            y: the labels, which are taken as true. With `votes` there need be none. Or a table
                of counts, with a column for each class; base="auto" is then "logistic".
            votes: labels that may be wrong, from people, rules or language models. A table has a
                column for each source, empty where it said nothing; or a line for each vote, in
                the columns `row`, `source` and `label`. `row` is X's index, or else the position.
            affinity: (N, N) a network of the rows. It is the graph, and X has its nodes' features.
            prior_proba: (N, K) the probabilities of a model that did not see these labels. They
                are one more expert of the default base.
            audit: (N,) True at the labelled rows that were drawn at random, by `rows_to_audit`.
            groups: (N,) a name that rows share if they belong together, such as their subject.
                Whole groups are held out, so that siblings cannot vouch for one another.
            sample: of a Dask DataFrame, all labelled rows are fitted and this many of the rest, at
                random. None is 100,000.
            rows_left_out: if X is such a sample already, how many unlabelled rows are not in it.
                Class counts and `class_proportions` then cover them too.
        """
        if prior_proba is not None and not getattr(as_base(self.base), "takes_prior_proba", False):
            raise ValueError(
                'This base makes no use of prior_proba. Use base="auto", or pass the probabilities '
                "as base= to take them as they are."
            )
        if votes is not None and (str(self.base) != "auto" or self.sampler == "joint"):
            needed = " needs ", Setting("base", "auto"), ", and any sampler but the joint one."
            raise ValueError(Message(Setting("votes"), *needed))
        seed, rows_left_out = self._seed(), check_count(rows_left_out, "rows_left_out", 0)
        if is_lazy(X):
            _refuse_beside_dask(affinity, prior_proba, votes, audit, groups)
            size = DEFAULT_SAMPLE if sample is None else check_count(sample, "sample")
            X, y, unseen = labelled_and_sample(
                X, cast(Any, y), partial(_is_labelled, self.unlabeled), size, seed
            )
            rows_left_out += unseen
        elif sample is not None:
            raise ValueError(
                "sample applies to a Dask DataFrame. Pass dask.dataframe.from_pandas(X), or pass "
                "a sample of your own and rows_left_out."
            )
        infer = partial(
            self._infer, seed=seed, rows_left_out=rows_left_out, audit=audit, groups=groups
        )
        with showing_progress(self.progress):
            return self._fit(X, y, infer, Extras(affinity, prior_proba, votes))

    @question
    def predict_proba(
        self,
        X: MatrixLike,
        *,
        affinity: MatrixLike | None = None,
        prior_proba: ArrayLike | None = None,
        votes: ArrayLike | None = None,
    ) -> Float[np.ndarray, "n K"]:
        """Return class probabilities of new rows. Each row's answer is independent of the others.

        After a fit with `affinity`, that argument has their (n, N) links to the fitted
        ones; without it they have none. After a fit with `prior_proba`, they need theirs. After
        one with `votes`, they may bring theirs. With graph="precomputed", X holds the links.
        """
        return self._flag_and_extend(self._attach(X, Extras(affinity, prior_proba, votes)))

    def predict(
        self,
        X: MatrixLike,
        *,
        affinity: MatrixLike | None = None,
        prior_proba: ArrayLike | None = None,
        votes: ArrayLike | None = None,
    ) -> np.ndarray:
        """Return each new row's likeliest class, or least costly one. See `predict_proba`."""
        probs = self.predict_proba(X, affinity=affinity, prior_proba=prior_proba, votes=votes)
        return self.classes_[decide(probs, self.rows_.costs)]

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
    ) -> pd.DataFrame:
        """Return one row of answers per fitted row, or per row of X. A DataFrame keeps its index.

        Beyond the columns of every estimator there are `prediction_set`, the bounds `lower` and
        `upper` on the predicted class's probability, `entropy_evidence` and `entropy_overlap`.
        Fitted rows also get their `given` label, the chance `label_doubt` that it is wrong, and
        `query_rank`, which numbers the ten rows to label next. The last column is `novelty`: about
        the share of held-out labels that the other labels support better than they do this row.
        Ordered classes add the `median` class, in a range from `median_lower` to `median_upper`.

        With `exact=True` the bounds and entropies come from draws of the class probabilities. With
        False they come from closed-form moments, many times sooner. None takes the moments under
        "rho_lambda" and "auto", unless that ran the sweeps, and else the draws.

        For a Dask DataFrame the result is one too, and is computed only when asked.
        """
        if X is None:
            return results_table.of_fitted_rows(self.record_, check_level(level), exact)
        if is_lazy(X):
            _refuse_beside_dask(affinity, prior_proba, votes)
            return lazy_answers(X, self.answering(level=level, exact=exact))
        new_rows = self._attach(X, Extras(affinity, prior_proba, votes))
        return results_table.of_new_rows(self.record_, new_rows, check_level(level), exact)

    @question
    def imputations(self, given: ArrayLike, count: int = 200) -> np.ndarray:
        """Return (count, N) completed labels, in X's order, for an analysis in any tool.

        Args:
            given: every column that the analysis relates to the labels, in X or not, with a row
                for each fitted row. Numbers act linearly, so add any square or interaction too.
                Text, truth values and pandas categories are groups. Pass [] if there is none.
        """
        count, given = check_count(count, "count"), align_rows(given, self.rows_.known_as, "given")
        require_memory(16.0 * count * len(self.rows_.y), "These imputations", "Lower count.")
        return self.classes_[np.array(list(impute(self.posterior_, given, count)))]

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

        Args:
            statistic: takes one of the `imputations`, and returns a number, an array, a Series or
                a fitted statsmodels result. The answer has a row for each of its values.
            given: the columns that the statistic uses, as in `imputations`.
            population: add a statsmodels result's sampling error by Rubin's rules, so that the
                intervals are about the population that this table was drawn from.
        """
        count = check_count(count, "count", minimum=round(2 / (1 - check_level(level))))
        completed = impute(self.posterior_, align_rows(given, self.rows_.known_as, "given"), count)
        return estimate((statistic(self.classes_[y]) for y in completed), level, population)

    def class_shares_of(self, X: MatrixLike, *, level: float = 0.9, **extras: Any) -> pd.DataFrame:
        """Return the `mean`, `lower` and `upper` share of each class in a batch of new rows.

        Its mix may have changed, as long as each class looks as it did; a warning says if not. X
        may be a Dask DataFrame. `extras` are `predict_proba`'s.
        """
        totals = new_batch.batch_totals(self.results(X, exact=False, **extras))
        return new_batch.batch_shares(self.record_, totals, check_level(level))

    @question
    def accept(self, precision: float = 0.95, level: float = 0.9) -> Bool[np.ndarray, " N"]:
        """Mark the most unlabelled rows of which `precision` are right, with the chance `level`."""
        least, _ = acceptance.accepted(self.record_, precision, check_level(level))
        confidence = self.rows_.table(self.label_distributions_)["confidence"].to_numpy()
        return (self.rows_.y < 0) & (confidence >= least)

    @question
    def accept_note(self, precision: float = 0.95, level: float = 0.9) -> str:
        """Say how many rows `accept` marks, and how many more random labels would raise that."""
        return acceptance.accept_note(self.record_, precision, check_level(level))

    @question
    def suspect_labels(self) -> pd.DataFrame:
        """Rank the given labels by `label_doubt`, the chance that they are wrong, worst first.

        Each is predicted from all the others, which also tell how many are wrong. A
        class's only label cannot be judged and is left out.
        """
        return suspects.suspect_labels(self.record_)

    @question
    def source_quality(self, level: float = 0.9, *, confusions: bool = False) -> pd.DataFrame:
        """Return each source's `accuracy`, from `lower` to `upper`, with its number of `votes`.

        `checked` counts those on rows with a trusted label. With `confusions=True` there is a line
        for each source, true class and vote: the `mean`, `lower` and `upper` chance of that vote.
        """
        return source_quality(self.record_, check_level(level), confusions)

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
    def forecast(self, batch: int = 20, *, level: float = 0.9) -> pd.Series:
        """Return the `accuracy` to expect, and the `gain` from labelling `rows_to_label(batch)`.

        Both are shares of the rows that are unlabelled now. Their intervals are `lower` to `upper`
        and `gain_lower` to `gain_upper`. The gain comes from an empirical learning curve.
        """
        now = self.posterior_.expected_accuracy(level)
        return forecast(self.posterior_, now, check_count(batch, "batch"), level)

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
        rows = read_positions(rows, size := len(self.rows_.y), self.rows_.known_as, "rows")
        X = None if self.graph == "precomputed" else align_rows(X, self.rows_.known_as, "X")
        X = None if X is None else read_features(self, X, reset=False)
        if X is not None and X.shape[0] != size:
            raise ValueError(f"X must be the {size:,} fitted rows, but has {X.shape[0]:,}.")
        names, columns = getattr(self, "feature_names_in_", None), None
        if X is not None or self.rows_.graph.geometry is not None:
            columns = Columns(self.rows_, X, self.n_features_in_, names, self.length_scales)
        return explanations.explain(self.record_, rows, check_count(count, "count"), columns)

    @question
    def rows_to_audit(self, count: int = 50) -> Int[np.ndarray, " count"]:
        """Return positions of unlabelled rows, drawn at random. Label all, and fit with `audit`."""
        rows, seed = self.posterior_.unlabelled, self.posterior_.seed
        return audits.rows_to_audit(rows, check_count(count, "count"), seed)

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
        return pd.Series(audits.audit_size(self.record_, width, check_level(level)), name="rows")

    @question
    def design_note(self) -> str:
        """Say how the labels are taken to have been picked, and what follows for the intervals."""
        return design.note(self.record_.design)

    @question
    def summary(self, verbose: bool = False, *, level: float = 0.9) -> str:
        """Give the answer in words: the expected accuracy, the class counts, and any warning.

        `verbose` adds the chains, the base's weights, γ and α, and each approximation.
        """
        return summary.summary(self.record_, verbose, check_level(level))

    def _check_settings(self, size: int) -> None:
        check_choice(self.sampler, "sampler", ("auto", *SAMPLERS, "joint"))
        if self.label_design is not None:
            check_choice(self.label_design, "label_design", design.DESIGNS)
        check_count(self.num_chains, "num_chains")
        as_base(self.base)
        if self.alpha is not None:
            check_alpha(self.alpha)
        if self.gamma is not None:
            check_gamma(self.gamma)
        if self.anchors not in (None, "auto"):
            check_count(self.anchors, "anchors")
            if self.gamma is not None:
                both = Setting("anchors"), " set γ to 0 or 1 on every row. Drop ", Setting("gamma")
                raise ValueError(Message(*both, "."))
        if self.num_samples != "auto":
            check_count(self.num_samples, "num_samples", minimum=4)
        if self.max_atoms is None:
            what = f"Sampling with a dense B of {size:,} rows"
            require_memory(100.0 * size**2, what, 'Use max_atoms="auto", which truncates B.')
        elif self.max_atoms != "auto":
            check_count(self.max_atoms, "max_atoms")

    def _seed(self) -> int:
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        return check_count(seed, "random_state", 0)

    def _infer(
        self,
        data: Data,
        codes: Int[np.ndarray, " N"],
        seed: int = 0,
        rows_left_out: int = 0,
        audit: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Float[np.ndarray, "N K"]:
        if rows_left_out and (codes >= 0).all():
            raise ValueError(
                "With rows left out, the sample needs unlabelled rows to stand for them."
            )
        self.rows_ = self.rows_._replace(costs=read_costs(self.costs, data.classes))
        if (shares := self._proportions()) is not None:
            shares = proportions_in_sample(shares, codes, rows_left_out)
        automatic = int(np.clip(2_500_000 // len(codes), 50, 250))
        if self.sampler == "joint" or data.counts is not None:
            automatic *= 4  # these draws are correlated
        samples = automatic if self.num_samples == "auto" else int(self.num_samples)
        audited = read_audit(audit, codes, self.rows_.known_as)
        check_against_audit(codes, audited, data.classes)
        name = self.base if isinstance(self.base, str) else type(self.base).__name__
        base = as_base(self.base) if data.votes is None else Voting(Stack())
        has_no_say = self.gamma is not None or name in ("auto", "graph_gp")
        if data.counts is not None:
            name, base = ("logistic", as_base("logistic")) if name == "auto" else (name, base)
            unfit_base = name == "graph_gp" and self.sampler != "joint"
            _refuse_beside_counts(unfit_base, shares, audit, groups, data.prior_proba)
        options = Options(
            base=base,
            base_name=name,
            anchors=None if self.anchors == "auto" and has_no_say else self.anchors,
            sampler=self.sampler,
            alpha=self.alpha,
            gamma=self.gamma,
            proportions=shares,
            picking=Picking(self.label_design, audited, priors.PRIORS),
            max_atoms=self.max_atoms,
            schedule=read_schedule(samples, self.num_chains, self.num_warmup, seed, self.progress),
        )
        blocks = vector_blocks(self.vector_columns, data.given, data.X.shape[1])
        data = data._replace(
            vector_columns=blocks, groups=read_groups(groups, len(codes), self.rows_.known_as)
        )
        one_pass = fit_given_base if data.counts is None else fit_counts
        fit = (fit_jointly if self.sampler == "joint" else one_pass)(data, self.rows_, options)
        posterior = replace(fit.posterior, rows_left_out=rows_left_out, ordered=data.ordered)
        self.keep_record(replace(fit, posterior=replace(posterior, costs=self.rows_.costs)))
        return self.posterior_.proba

    def keep_record(self, fit: Fit) -> None:
        """Set the attributes that show the record. For `fit` and `load`, not for users."""
        self.record_, self.posterior_ = fit, Posterior.of(fit.posterior, fit.rows.known_as)
        self.alpha_, self.gamma_, self.base_settings_ = fit.alpha, fit.gamma, fit.base.describe()
        self.base_weights_ = pd.Series(fit.base.expert_weights, dtype=float, name="weight")
        self.label_design_, self.anchors_ = fit.design.name, fit.anchors
        self.graph_helped_ = fit.label_check.graph_helped

    def _extend(self, new_rows: NewRows) -> Float[np.ndarray, "n K"]:
        return new_proba(self.record_, new_rows)


def _is_labelled(unlabeled: Hashable, y: pd.Series) -> np.ndarray:
    return read_labels(y, unlabeled)[1]


def _refuse_beside_counts(unfit_base: bool, *of_single_labels: object) -> None:
    if unfit_base or any(argument is not None for argument in of_single_labels):
        raise ValueError(
            'Counts take no class_proportions, audit, groups or prior_proba, and base="graph_gp" '
            'learns from them only under sampler="joint".'
        )


def _refuse_beside_dask(*row_by_row: object) -> None:
    if any(argument is not None for argument in row_by_row):
        raise ValueError(
            "A Dask DataFrame takes no other array with an entry for each row. Drop affinity, "
            "prior_proba, votes, audit and groups, or pass the rows in memory."
        )
