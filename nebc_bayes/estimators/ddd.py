"""The dependent Dirichlet classifier."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Float, Int
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from nebc_bayes._checks import (
    check_alpha,
    check_base_probs,
    check_choice,
    check_count,
    check_gamma,
    check_level,
)
from nebc_bayes._numerics import require_memory
from nebc_bayes.bases import held_out
from nebc_bayes.bases.draws import mean_probs
from nebc_bayes.bases.fitted import FittedBase, given_base
from nebc_bayes.bases.graph_features import GraphFeatures, class_gap, graph_features, num_modes
from nebc_bayes.bases.graph_gp import fit_graph_gp
from nebc_bayes.bases.programs import BlockProgram, logistic_base
from nebc_bayes.bases.proportions import matching_tilts, tilted
from nebc_bayes.estimators import ddd_answers
from nebc_bayes.estimators.ddd_base import (
    NAMED_BASES,
    BaseExtension,
    dense_features,
    fit_classifier_base,
    fit_standardizer,
    logistic_classifier,
)
from nebc_bayes.estimators.graph_classifier import GraphClassifier
from nebc_bayes.graph.affinity import transition_matrix
from nebc_bayes.graph.build import Attachment, Graph
from nebc_bayes.graph.dense_walk import walk_matrix
from nebc_bayes.graph.spectrum import Spectrum, lowest_modes
from nebc_bayes.graph.truncation import TruncatedWalk, truncate
from nebc_bayes.posterior.inference import (
    NUTS_WARMUP,
    SAMPLERS,
    announce,
    sample_joint_posterior,
    sample_problem,
)
from nebc_bayes.posterior.problem import Problem
from nebc_bayes.posterior.result import Posterior

WHOLE_WALK_LIMIT = 500  # rows; above it B is truncated unless max_atoms says otherwise
DEFAULT_ATOMS = 32


class DDDClassifier(GraphClassifier):
    """Fill in missing labels, with a posterior that says how sure each one is.

    Args:
        base: the base classifier σ. "graph_gp" is a Gaussian process on the graph, whose own
            uncertainty is carried along. Also "uniform", "logistic", any scikit-learn classifier
            with `predict_proba`, an array of shape (N, K) or (draws, N, K), or, for
            sampler="joint", a NumPyro function as in `sample_joint_posterior`.
        sampler: "rho_lambda" (approximate), "collapsed" (exact given the base), "nuts", or "joint",
            which samples the base's parameters and α too.
        alpha: α from 0 to inf, or None to take it from the labels and a prior.
        gamma: γ in [0, 1), or None likewise.
        class_proportions: each class's known share of all rows, as a mapping or in class order.
        num_samples: draws per chain. "auto" is 250, falling to 50 from 10,000 to 50,000 rows.
        num_chains: chains, which are spread over JAX's devices.
        num_warmup: sweeps discarded first. None suits the sampler.
        max_atoms: entries kept in each row of B. "auto" keeps all up to 500 rows and 32 above;
            None always keeps all.
        progress: whether to show a bar. By default a long run does, on a terminal or in a notebook.
        random_state: the seed.
        graph, n_neighbors, length_scales, unlabeled, classes: see `GraphClassifier`.

    Attributes:
        posterior_: the `Posterior` of the fitted rows.
        alpha_, gamma_: the values used. If α was sampled, `alpha_` is its median.
        base_settings_: what the "graph_gp" base chose; empty for other bases.
        graph_helped_: whether held-out labels were predicted better with the graph than without,
            or None if they cannot tell.

    >>> X = np.concatenate([np.linspace(0, 1, 20), np.linspace(3, 4, 20)])[:, None]
    >>> model = DDDClassifier().fit(X, ["low", *[None] * 38, "high"])
    >>> model.transduction_[[10, 30]].tolist()
    ['low', 'high']
    """

    def __init__(
        self,
        *,
        base: Any = "graph_gp",
        sampler: str = "rho_lambda",
        alpha: float | None = None,
        gamma: float | None = None,
        class_proportions: Any = None,
        num_samples: int | str = "auto",
        num_chains: int = 4,
        num_warmup: int | None = None,
        max_atoms: int | str | None = "auto",
        graph: str = "knn",
        n_neighbors: int = 10,
        length_scales: Any = None,
        unlabeled: Any = -1,
        classes: Any = None,
        progress: bool | None = None,
        random_state: Any = 0,
    ) -> None:
        self.base = base
        self.sampler = sampler
        self.alpha = alpha
        self.gamma = gamma
        self.class_proportions = class_proportions
        self.num_samples = num_samples
        self.num_chains = num_chains
        self.num_warmup = num_warmup
        self.max_atoms = max_atoms
        self.graph = graph
        self.n_neighbors = n_neighbors
        self.length_scales = length_scales
        self.unlabeled = unlabeled
        self.classes = classes
        self.progress = progress
        self.random_state = random_state

    def results(self, X: Any = None, *, level: float = 0.9) -> pd.DataFrame:
        """Return one row of answers per fitted row, or per row of X. A DataFrame keeps its index.

        Beyond the columns of every estimator there are `prediction_set`, the bounds `lower` and
        `upper` on the predicted class's probability, `entropy_evidence` and `entropy_overlap`.
        Fitted rows also get their `given` label, the chance `label_doubt` that it is wrong, and
        `query_rank`, which numbers the ten rows to label next.
        """
        check_is_fitted(self)
        if X is None:
            return ddd_answers.of_fitted_rows(self, super().results(), check_level(level))
        return ddd_answers.of_new_rows(self, *self._table_of_new_rows(X), check_level(level))

    def suspect_labels(self) -> pd.DataFrame:
        """Rank the given labels by `label_doubt`, the chance that they are wrong, worst first.

        Each is predicted from all the others, and 5% of labels are assumed wrong beforehand. A
        class's only label cannot be judged and is left out.
        """
        check_is_fitted(self)
        return ddd_answers.suspect_labels(self)

    def rows_to_label(self, count: int = 10) -> Int[np.ndarray, " count"]:
        """Return positions of the rows to label next, best first, with no two redundant."""
        check_is_fitted(self)
        return self.posterior_.rows_to_label(count)

    def summary(self) -> str:
        """Say in words what was fitted, what was chosen, and how far it can be trusted."""
        check_is_fitted(self)
        return ddd_answers.summary(self)

    def _check_settings(self, size: int) -> None:
        check_choice(self.sampler, "sampler", (*SAMPLERS, "joint"))
        check_count(self.num_chains, "num_chains")
        if isinstance(self.base, str):
            check_choice(self.base, "base", NAMED_BASES)
        if self.alpha is not None:
            check_alpha(self.alpha)
        if self.gamma is not None:
            check_gamma(self.gamma)
        if self.num_samples != "auto":
            check_count(self.num_samples, "num_samples", minimum=4)
        if self.max_atoms is None:
            what = f"Sampling with a dense B of {size:,} rows"
            require_memory(100.0 * size**2, what, 'Use max_atoms="auto", which truncates B.')
        elif self.max_atoms != "auto":
            check_count(self.max_atoms, "max_atoms")

    def _infer(self, X: Any, codes: Int[np.ndarray, " N"]) -> Float[np.ndarray, "N K"]:
        seed = self.random_state
        if not isinstance(seed, int):
            seed = int(check_random_state(seed).randint(2**31))
        automatic = int(np.clip(2_500_000 // len(codes), 50, 250))
        num_samples = automatic if self.num_samples == "auto" else int(self.num_samples)
        self.base_settings_: dict[str, float] = {}
        sample = self._sample_jointly if self.sampler == "joint" else self._sample_given_base
        self.posterior_ = sample(X, codes, num_samples, check_count(seed, "random_state", 0))
        self.alpha_ = float(np.median(self.posterior_.alpha))
        return self.posterior_.proba

    def _sample_given_base(self, X: Any, y: np.ndarray, num_samples: int, seed: int) -> Posterior:
        base, without_graph, saw_labels = self._fit_base(X, y, num_samples * self.num_chains, seed)
        transition = transition_matrix(self._graph.affinity)
        self.gamma_, alpha = held_out.choose_smoothing(
            transition, y, base.held_out, self.gamma, self.alpha
        )
        self._label_check = held_out.check_labels(
            transition, y, base.held_out, without_graph, self.gamma_, alpha
        )
        self.graph_helped_ = self._label_check.graph_helped
        draws = base.draws
        if self.class_proportions is not None:
            self._extension.tilts = matching_tilts(draws, self._proportions(self.class_proportions))
            draws = tilted(draws, self._extension.tilts)
        problem = Problem(*self._walk(), draws, y, self.classes_, self._graph.ordering)
        options = num_samples, self.num_chains, self.num_warmup, seed, self.progress
        posterior = sample_problem(problem, alpha, self.sampler, *options)
        return announce(replace(posterior, _base_saw_labels=saw_labels), stacklevel=5)

    def _fit_base(
        self, X: Any, y: np.ndarray, num_draws: int, seed: int
    ) -> tuple[FittedBase, held_out.HeldOut | None, bool]:
        """Return the base, its held-out form without the graph, and whether it saw the labels."""
        num_classes, base = len(self.classes_), self.base
        name = base if isinstance(base, str) else None
        if name == "graph_gp":
            features, gap = self._graph_features()
            gp = fit_graph_gp(features, gap, y, num_classes, num_draws, seed)
            self._extension, self.base_settings_ = BaseExtension(features), gp.settings
            return gp.base, gp.held_out_without_graph, True
        if name == "logistic" or hasattr(base, "predict_proba"):
            template = logistic_classifier(X) if name else base
            fitted, model = fit_classifier_base(template, X, y, self.classes_)
            self._extension = BaseExtension(classifier=model)
            return fitted, fitted.held_out, True
        if callable(base) or hasattr(base, "fit"):
            raise ValueError(
                "A classifier as base needs predict_proba, and a NumPyro function needs "
                'sampler="joint".'
            )
        probs = np.full((len(y), num_classes), 1 / num_classes) if name else base
        probs = check_base_probs(probs, len(y))
        if probs.shape[-1] != num_classes:
            raise ValueError(
                f"base has {probs.shape[-1]} columns, but there are {num_classes} classes. Give it "
                f"one per class in sorted order, and declare unlabelled classes with classes=."
            )
        fitted, self._extension = given_base(probs), BaseExtension()
        return fitted, fitted.held_out, False

    def _sample_jointly(self, X: Any, y: np.ndarray, num_samples: int, seed: int) -> Posterior:
        if self.class_proportions is not None:
            raise ValueError('class_proportions does not combine with sampler="joint". Drop one.')
        name = self.base if isinstance(self.base, str) else None
        program: Any
        if name == "graph_gp":
            blocks, _ = self._graph_features()
            program, features = BlockProgram(tuple(blocks.widths.items())), blocks.values
            self._extension = BaseExtension(blocks)
        elif name == "logistic":
            standardizer = fit_standardizer(X)
            program, features = logistic_base, standardizer(X)
            self._extension = BaseExtension(standardizer=standardizer)
        elif callable(self.base):
            program, features, self._extension = self.base, dense_features(X), BaseExtension()
        else:
            raise ValueError(
                'sampler="joint" needs base="graph_gp", "logistic" or a NumPyro function.'
            )
        # Choosing γ from the labels would use them twice, which this sampler exists to avoid.
        self.gamma_ = held_out.GAMMA_PRIOR[0] if self.gamma is None else self.gamma
        posterior = sample_joint_posterior(
            self._walk(),
            features,
            y,
            program,
            self.alpha,
            num_samples=num_samples,
            num_chains=self.num_chains,
            num_warmup=NUTS_WARMUP if self.num_warmup is None else self.num_warmup,
            seed=seed,
            classes=self.classes_,
            progress=self.progress,
        )
        self._label_check, self.graph_helped_ = ddd_answers.check_joint_labels(posterior), None
        return posterior

    def _build_graph(self, X: Any) -> Graph:
        graph = super()._build_graph(X)
        if graph is not getattr(self, "_graph", None):
            self._spectrum: Spectrum | None = None
        return graph

    def _graph_features(self) -> tuple[GraphFeatures, float]:
        size, count = len(self._codes), num_modes(len(self.classes_))
        require_memory(
            24.0 * size * count, "The graph_gp base", 'Use base="logistic", or fewer rows.'
        )
        if self._spectrum is None or len(self._spectrum.values) != min(count, size):
            self._spectrum = lowest_modes(self._graph.affinity, count, self._graph.ordering)
        spectrum, num_classes = self._spectrum, len(self.classes_)
        return graph_features(self._graph, spectrum, num_classes), class_gap(spectrum, num_classes)

    def _walk(self) -> TruncatedWalk:
        affinity, limit = self._graph.affinity, self.max_atoms
        size = affinity.shape[0]
        if limit is None or (limit == "auto" and size <= WHOLE_WALK_LIMIT):
            return TruncatedWalk(sp.csr_array(walk_matrix(affinity, self.gamma_)), np.zeros(size))
        atoms = DEFAULT_ATOMS if limit == "auto" else int(limit)
        return truncate(affinity, self.gamma_, atoms, self._graph.ordering)

    def _extend(self, X: Any, attachment: Attachment) -> Float[np.ndarray, "n K"]:
        """A new row stays on an empty atom of its own, or steps into the graph and walks on."""
        problem = self.posterior_._problem
        expected = problem.walk @ self.posterior_._exact_atoms().atom_mean
        own = mean_probs(self._extension(problem.base, X, attachment, self.classes_))
        onward = self.gamma_ * attachment.transition
        probs = (1 - onward.sum(axis=1))[:, None] * own + onward @ expected
        fitted = np.where(self._codes[:, None] < 0, self.label_distributions_, expected)
        probs = self._answer_duplicates(probs, attachment, fitted)
        return probs / probs.sum(axis=1, keepdims=True)
