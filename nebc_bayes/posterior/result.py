"""The `Posterior` that every sampler returns."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from sklearn.exceptions import ConvergenceWarning

from nebc_bayes._checks import check_count, check_level
from nebc_bayes._numerics import require_memory
from nebc_bayes.bases.draws import on_device
from nebc_bayes.posterior.beliefs import Atoms, equal_tails, in_row_blocks, row_uncertainty
from nebc_bayes.posterior.decisions import choose_queries, prediction_sets
from nebc_bayes.posterior.diagnostics import Diagnostics, diagnose
from nebc_bayes.posterior.exact import COLLAPSED_WARMUP, Exact, frozen_atoms, run_collapsed
from nebc_bayes.posterior.predictive import compare_labels, prior_atoms, replicate_labels
from nebc_bayes.posterior.problem import Problem
from nebc_bayes.samplers.driver import Schedule

_MAX_BELIEF_DRAWS = 1000
_MAX_CANDIDATES = 4000


@dataclass(eq=False, repr=False)
class Posterior:
    """The posterior of the missing labels. `sample_posterior` and `DDDClassifier` make one.

    Attributes:
        sampler: the sampler that ran.
        alpha: α, or its (chains, draws) if it was learned.
        proba: (N, K) P(y_n = k | y_L), Rao-Blackwellised. A labelled row is its own label.
        proba_mcse: (N, K) the Monte Carlo standard error of `proba`.
        labels: (chains, draws, N) joint draws of all labels, as class numbers.
        parameters: draws of the base's parameters, if they were sampled jointly.
    """

    sampler: str
    alpha: Any
    proba: Float[np.ndarray, "N K"]
    proba_mcse: Float[np.ndarray, "N K"]
    labels: Int[np.ndarray, "chains draws N"]
    _problem: Problem
    _seed: int
    _stats: dict[str, np.ndarray] = field(default_factory=dict)  # each (chains, draws)
    _known_problems: list[str] = field(default_factory=list)
    _exact: Exact | None = None
    parameters: dict[str, np.ndarray] = field(default_factory=dict)
    _base_saw_labels: bool = False

    @property
    def classes(self) -> np.ndarray:
        """The class names, in the order of `proba`'s columns."""
        return self._problem.classes

    @property
    def dropped_mass(self) -> Float[np.ndarray, " N"]:
        """The mass that each row of B lost to truncation. All zero if B is whole."""
        return self._problem.dropped_mass

    @property
    def approximations(self) -> tuple[str, ...]:
        """How this result departs from the exact posterior. Empty if only by sampling noise."""
        notes = []
        if self.sampler == "rho_lambda" and self.alpha != np.inf:
            notes.append("ρ/λ conditionals approximate the exact ones; see gap_to_exact().")
        if self.dropped_mass.any():
            notes.append(f"B is truncated: a row lost {self.dropped_mass.mean():.1%} on average.")
        if self._base_saw_labels:
            notes.append("The base was fitted to the labels, which the Dirichlet layer uses again.")
        elif self._problem.base.num_draws > 1 and self.sampler != "joint":
            notes.append("The base's draws are averaged over, not reweighted by the labels.")
        return tuple(notes)

    @property
    def diagnostics(self) -> Diagnostics:
        """R-hat and effective sample sizes, and any problem in plain words."""
        shape = self.labels.shape[:2]
        counts = self.class_counts().T.reshape(-1, *shape)
        watched = {f"the count of class {k}": c for k, c in zip(self.classes, counts, strict=True)}
        if "log_joint" in self._stats:
            watched["the log joint density"] = self._stats["log_joint"]
        if np.ndim(self.alpha):
            watched["alpha"] = self.alpha
        for name, draws in self.parameters.items():
            for i, entry in enumerate(np.moveaxis(draws.reshape(*shape, -1), 2, 0)[:10]):
                watched[f"{name}[{i}]"] = entry
        problems = list(self._known_problems)
        if diverged := int(np.sum(self._stats.get("diverging", 0))):
            problems.append(
                f"{diverged} NUTS steps diverged, so the draws may be biased. Raise num_warmup, "
                f"or soften a base that is nearly certain."
            )
        return diagnose(watched, problems)

    def class_counts(self) -> Int[np.ndarray, "draws K"]:
        """Return, for each draw of all chains, how many unlabelled rows are in each class."""
        unlabelled, size = self._unlabelled, len(self.classes)
        return np.array([np.bincount(draw[unlabelled], minlength=size) for draw in self._draws])

    def class_count_intervals(self, level: float = 0.9) -> pd.DataFrame:
        """Return the `mean`, `lower` and `upper` number of unlabelled rows in each class."""
        bounds = equal_tails(self.class_counts(), check_level(level), "inverted_cdf")
        columns = {"mean": self.proba[self._unlabelled].sum(axis=0)}
        columns |= {"lower": bounds[:, 0], "upper": bounds[:, 1]}
        return pd.DataFrame(columns, pd.Index(self.classes, name="class"))

    def expected_accuracy(self, level: float = 0.9) -> pd.Series:
        """Return the `mean`, `lower` and `upper` share of unlabelled rows predicted rightly."""
        unlabelled = self._unlabelled
        if not unlabelled.size:
            raise ValueError("Every row is labelled, so there is no prediction to be right about.")
        probs = self.proba[unlabelled]
        predicted = probs.argmax(axis=1)
        shares = np.array([(draw[unlabelled] == predicted).mean() for draw in self._draws])
        lower, upper = equal_tails(shares, check_level(level))
        return pd.Series({"mean": probs.max(axis=1).mean(), "lower": lower, "upper": upper})

    def prediction_sets(self, level: float = 0.9) -> Bool[np.ndarray, "N K"]:
        """Return each row's smallest set of classes that has probability `level`."""
        return prediction_sets(self.proba, check_level(level))

    def probability_draws(self, rows: Any = None) -> Float[np.ndarray, "draws R K"]:
        """Return up to 1,000 draws of the class probabilities g, for all rows or the given ones."""
        walk, atoms = self._walk_rows(rows), self._atoms()
        shape = len(atoms.numbers), walk.shape[0], len(self.classes)
        require_memory(4 * np.prod(shape, dtype=float), "These draws", "Pass fewer rows.")
        return np.fromiter(atoms.of_rows(walk), (np.float32, shape[1:]), shape[0])

    def credible_intervals(
        self, level: float = 0.9, rows: Any = None
    ) -> Float[np.ndarray, "R K 2"]:
        """Return equal-tailed intervals for the class probabilities g_nk.

        For a labelled row, g is the law of a second label at the same point.
        """
        check_level(level)
        chosen = self._row_numbers(rows)

        def intervals(block: slice) -> np.ndarray:
            return equal_tails(self.probability_draws(chosen[block]), level).astype(float)

        return in_row_blocks(len(chosen), len(self._atoms().z) * len(self.classes), intervals)

    def uncertainty(self, level: float = 0.9) -> pd.DataFrame:
        """Return, for each row, what the posterior of g says.

        `lower` and `upper` bound the probability of the predicted class. The entropy of E[g], in
        nats, is split into `entropy_evidence`, which more labels could remove, and
        `entropy_overlap`, which would remain.
        """
        return self._uncertainty(self.proba.argmax(axis=1), check_level(level))

    def rows_to_label(self, count: int = 10) -> Int[np.ndarray, " count"]:
        """Return positions of unlabelled rows, best first, whose labels would teach the most.

        Rows that would teach the same thing are not chosen together. Above 4,000 unlabelled rows,
        a random sample of that many is searched.
        """
        rows = self._unlabelled
        count = min(check_count(count, "count"), len(rows))
        if not count:
            return rows
        limit = max(min(_MAX_CANDIDATES, 10 * _MAX_CANDIDATES // len(self.classes)), count)
        if len(rows) > limit:
            rows = np.sort(np.random.default_rng(self._seed).choice(rows, limit, replace=False))
        base = self._problem.base
        if base.num_draws == 1:
            return rows[choose_queries(self.probability_draws(rows), count)]
        # Nearly all that one label says about distant rows passes through the base.
        draw, walk = on_device(base), self._problem.walk[rows]
        numbers = _spread_evenly(base.num_draws, _MAX_BELIEF_DRAWS // 2)
        return rows[choose_queries(np.array([walk @ draw(n) for n in numbers], np.float32), count)]

    def gap_to_exact(self) -> Float[np.ndarray, " N"]:
        """Return each row's largest difference in probability from the exact, collapsed sampler.

        For `rho_lambda` this measures the approximation in (18), up to sampling noise.
        """
        exact = self._problem.walk @ self._exact_atoms().atom_mean
        return np.where(self._problem.y < 0, np.abs(self.proba - exact).max(axis=1), 0)

    def predictive_check(self, *, prior: bool = False, level: float = 0.9) -> pd.DataFrame:
        """Compare the given labels with replicates of them from the posterior, or from the prior.

        For each statistic there is the `observed` value, the replicates' `mean`, `lower` and
        `upper`, and the share `p_value` of replicates above it. One near 0 or 1 shows a misfit.
        """
        atoms = prior_atoms(self._atoms(), self._base_saw_labels) if prior else self._atoms()
        return compare_labels(
            self._problem, replicate_labels(self._problem, atoms), check_level(level)
        )

    def to_arviz(
        self, *, probabilities: bool = False, log_likelihood: bool = False, predictive: bool = False
    ) -> Any:
        """Return the draws for ArviZ: a `DataTree`, or an `InferenceData` under ArviZ 0.x.

        Args:
            probabilities: add draws of g, which take N × K numbers each.
            log_likelihood: add log p(y_i | the rest) for each label, for `az.loo` and `az.compare`.
            predictive: add replicates of the given labels, from the posterior and, if the base is
                fixed, from the prior.
        """
        from nebc_bayes.posterior.export import for_arviz, to_datatree

        return for_arviz(to_datatree(self, probabilities, log_likelihood, predictive))

    def __repr__(self) -> str:
        chains, draws, size = self.labels.shape
        alpha = f"α ≈ {np.median(self.alpha):.3g}" if np.ndim(self.alpha) else f"α = {self.alpha:g}"
        lines = [
            f"Posterior of {len(self._unlabelled):,} missing labels among {size:,} rows, "
            f"{len(self.classes)} classes, {alpha}",
            f"Sampler: {self.sampler}, {chains} chains of {draws:,} draws",
            *(f"Approximate: {note}" for note in self.approximations),
            repr(self.diagnostics),
        ]
        return "\n".join(lines)

    @property
    def _unlabelled(self) -> Int[np.ndarray, " U"]:
        return np.flatnonzero(self._problem.y < 0)

    @property
    def _draws(self) -> Int[np.ndarray, "draws N"]:
        return self.labels.reshape(-1, self.labels.shape[2])

    def _uncertainty(self, chosen: Int[np.ndarray, " N"], level: float) -> pd.DataFrame:
        atoms = self._atoms()
        draws = atoms.of_rows(self._problem.walk)
        return pd.DataFrame(row_uncertainty(draws, len(atoms.z), chosen, level)._asdict())

    def _row_numbers(self, rows: Any) -> Int[np.ndarray, " R"]:
        return np.atleast_1d(np.arange(len(self.proba))[slice(None) if rows is None else rows])

    def _walk_rows(self, rows: Any) -> Any:
        return self._problem.walk if rows is None else self._problem.walk[self._row_numbers(rows)]

    def _exact_atoms(self) -> Exact:
        """Return z_L, running the collapsed sampler on first use if another one ran."""
        if self._exact is None:
            chains, draws, _ = self.labels.shape
            schedule = Schedule(draws, chains, min(draws, COLLAPSED_WARMUP), self._seed)
            run = run_collapsed(self._problem, self.alpha, schedule, draw_labels=False)
            assert run.mean is not None
            self._exact = Exact(run.kept["z"], run.mean)
            for problem in frozen_atoms(self._problem, self.alpha, self._exact.z):
                warnings.warn(problem, ConvergenceWarning, stacklevel=3)
        return self._exact

    def _atoms(self, limit: int = _MAX_BELIEF_DRAWS) -> Atoms:
        z, y = self._exact_atoms().z, self._problem.y
        numbers = _spread_evenly(len(self._draws), limit)
        alpha = np.broadcast_to(self.alpha, z.shape[:2]).ravel()
        z = z.reshape(len(alpha), z.shape[2])
        return Atoms(self._problem.base, numbers, alpha[numbers], z[numbers], y[y >= 0], self._seed)


def _spread_evenly(total: int, limit: int) -> Int[np.ndarray, " n"]:
    return np.linspace(0, total - 1, min(total, limit)).round().astype(int)
