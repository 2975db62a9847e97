"""What a sampler leaves behind. Every question of a `Posterior` is a function of this record."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from jaxtyping import Float, Int
from sklearn.exceptions import ConvergenceWarning

from nebc_bayes._messages import Message, Setting, warn
from nebc_bayes.bases.draws import BaseMoments, base_moments
from nebc_bayes.calibration.groups import HeldOutLabels
from nebc_bayes.ddd.observed import are_many
from nebc_bayes.ddd.urn import finite_alpha
from nebc_bayes.inference.atom_moments import (
    AtomMoments,
    atom_moments,
    beta_uncertainty,
    neighbour_correlation,
)
from nebc_bayes.inference.diagnostics import Diagnostics, diagnose
from nebc_bayes.inference.exact import (
    COLLAPSED_WARMUP,
    MAX_GAP,
    NEARLY_ZERO,
    Exact,
    frozen_atoms,
    labels_given_atoms,
    run_collapsed,
)
from nebc_bayes.inference.marginals import sweep_labels
from nebc_bayes.inference.probability_draws import Atoms, RowUncertainty, row_uncertainty
from nebc_bayes.inference.problem import Problem
from nebc_bayes.observations.record import Observations
from nebc_bayes.samplers.label_atoms import sample_label_atoms
from nebc_bayes.samplers.schedule import Schedule

MAX_BELIEF_DRAWS = 1000


@dataclass
class Memo:
    """What is computed on first use. A sampler or a stored file may fill some of it beforehand."""

    labels: Int[np.ndarray, "chains draws N"] | None = None
    exact: Exact | None = None
    label_atoms: Int[np.ndarray, "chains draws L"] | None = None
    base_moments: BaseMoments | None = None
    moments: AtomMoments | None = None
    accuracy: tuple[float, Float[np.ndarray, " draws"]] | None = None  # its mean and its draws


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    sampler: str
    alpha: Any  # a number, or its (chains, draws)
    proba: Float[np.ndarray, "N K"]
    proba_mcse: Float[np.ndarray, "N K"]
    schedule: Schedule
    problem: Problem
    stats: dict[str, np.ndarray] = field(default_factory=dict)  # each (chains, draws)
    known_problems: list[str] = field(default_factory=list)
    memo: Memo = field(default_factory=Memo)
    parameters: dict[str, np.ndarray] = field(default_factory=dict)
    base_saw_labels: bool = False
    notes: tuple[str, ...] = ()  # approximations that were made before the sampler ran
    by_moments: bool = False  # whether a row's bounds and entropies come from moments by default
    totals_by_moments: bool = False  # whether counts and the accuracy do, and so need no sweep
    held_out: HeldOutLabels | None = None  # None leaves the accuracy and the sets to the model
    choice: str = ""  # why sampler="auto" took this sampler

    @property
    def observed(self) -> Observations:
        return self.problem.observed

    @property
    def seed(self) -> int:
        return self.schedule.seed

    @property
    def labels(self) -> Int[np.ndarray, "chains draws N"]:
        """Joint draws of all labels. They may be made on first use, and warn of any trouble."""
        if self.memo.labels is None:
            given = self.problem, self.alpha, self.schedule
            if self.sampler == "rho_lambda":
                self.memo.labels = sweep_labels(*given)
            else:
                self.memo.labels = labels_given_atoms(*given, self.label_atoms())
            self.warn_of_problems()
        return self.memo.labels

    @property
    def diagnostics(self) -> Diagnostics:
        """R-hat and effective sample sizes, and any problem in plain words."""
        shape, classes = self.labels.shape[:2], self.problem.classes
        drawn = self.drawn_counts(self.unlabelled).T.reshape(-1, *shape)
        watched = {f"the count of class {k}": c for k, c in zip(classes, drawn, strict=True)}
        if "log_joint" in self.stats:
            watched["the log joint density"] = self.stats["log_joint"]
        if np.ndim(self.alpha):
            watched["alpha"] = self.alpha
        for name, draws in self.parameters.items():
            for i, entry in enumerate(np.moveaxis(draws.reshape(*shape, -1), 2, 0)[:10]):
                watched[f"{name}[{i}]"] = entry
        problems = list(self.known_problems)
        if diverged := int(np.sum(self.stats.get("diverging", 0))):
            problems.append(
                f"{diverged} NUTS steps diverged, so the draws may be biased. Raise num_warmup, "
                f"or soften a base that is nearly certain."
            )
        return diagnose(watched, problems)

    @property
    def trouble(self) -> list[str]:
        """The problems of the chains that have run, or that the totals need."""
        idle = self.totals_by_moments and self.memo.labels is None
        return [] if idle else list(self.diagnostics.problems)

    def warn_of_problems(self) -> Self:
        for problem in self.diagnostics.problems:
            warn(problem, ConvergenceWarning)
        return self

    def drawn_counts(self, rows: np.ndarray) -> Int[np.ndarray, "draws K"]:
        """Return, for each draw, how many of these rows are in each class."""
        size = len(self.problem.classes)
        return np.array([np.bincount(draw[rows], minlength=size) for draw in self.label_draws])

    @property
    def approximations(self) -> tuple[str, ...]:
        """How this result departs from the exact posterior. Empty if only by sampling noise."""
        notes: list[str] = []
        if self.sampler == "rho_lambda" and self.alpha != np.inf:
            remedy = Setting("sampler", "collapsed", words="gap_to_exact()")
            notes.append(Message("ρ/λ conditionals approximate the exact ones; see ", remedy, "."))
        if (dropped := self.problem.dropped_mass).any():
            notes.append(f"B is truncated: a row lost {dropped.mean():.1%} on average.")
        if self.base_saw_labels and (self.observed.named >= 0).any():
            notes.append("The base was fitted to the labels, which the Dirichlet layer uses again.")
        elif self.problem.base.num_draws > 1 and self.sampler != "joint":
            notes.append("The base's draws are averaged over, not reweighted by the labels.")
        if self.by_moments and self.sampler == "collapsed" and self.problem.base.num_draws > 1:
            notes.append("The labels' atoms were drawn under the mean of the base.")
        if self.by_moments:
            notes.append(
                Message(
                    "A row's bounds and entropies come from Beta laws with its moments, and new "
                    "rows rest on the base's mean; ",
                    Setting("exact", words="results(exact=True)"),
                    " draws them.",
                )
            )
        if self.totals_by_moments:
            notes.append("The intervals of counts and accuracy come from their moments in a draw.")
        if left_out := self.observed.rows_left_out:
            size = len(self.problem.y)
            notes.append(
                f"The fit saw {size:,} of {size + left_out:,} rows: all labelled ones "
                f"and a random sample. Class counts are extended to the rest."
            )
        return (*notes, *self.notes)

    @property
    def unlabelled(self) -> Int[np.ndarray, " U"]:
        return np.flatnonzero(self.problem.y < 0)

    @property
    def label_draws(self) -> Int[np.ndarray, "draws N"]:
        return self.labels.reshape(-1, self.labels.shape[2])

    def exact(self) -> Exact:
        """Return z_L, running the collapsed sampler on first use if another one ran."""
        if self.memo.exact is None and self.by_moments and self.sampler == "collapsed":
            z, shape = np.concatenate(self.label_atoms()), self.schedule[1::-1]
            z = np.resize(z, (*shape, z.shape[1]))  # in the order in which `labels` takes them
            self.memo.exact = Exact(z, self.moments().mean)
        if self.memo.exact is None:
            warmup = min(self.schedule.num_samples, COLLAPSED_WARMUP)
            schedule = self.schedule._replace(num_warmup=warmup)
            run = run_collapsed(self.problem, self.alpha, schedule, draw_labels=False)
            self.memo.exact = Exact.of(run)
            for problem in frozen_atoms(self.problem, self.alpha, self.memo.exact.z):
                warn(problem, ConvergenceWarning)
        return self.memo.exact

    def gap_to_exact(self) -> Float[np.ndarray, " N"]:
        """Return each row's largest difference in probability from the exact, collapsed sampler.

        For `rho_lambda` this measures the error of the ρ/λ conditional (18), up to sampling noise.
        """
        exact = self.problem.walk @ self.exact().atom_mean
        return np.where(self.problem.y < 0, np.abs(self.proba - exact).max(axis=1), 0)

    def atoms(self, limit: int = MAX_BELIEF_DRAWS) -> Atoms:
        """Return the posterior of g*, as at most `limit` draws."""
        (z, _, g_star), noise = self.exact(), 1.5 / np.sqrt(self.schedule.num_draws)
        if self.sampler == "rho_lambda" and (gap := self.gap_to_exact().max()) > MAX_GAP + noise:
            cause = f"The ρ/λ probabilities are off by up to {gap:.2f}, and these draws are exact."
            warn(Message(cause, " Use ", Setting("sampler", "auto"), "."), ConvergenceWarning)
        alpha = np.broadcast_to(self.alpha, z.shape[:2]).ravel()
        numbers, z = spread_evenly(len(alpha), limit), z.reshape(len(alpha), z.shape[2])
        y = self.problem.by_label()[1] if g_star is None else self.problem.y[:0]
        base, drawn = self.problem.base, None if g_star is None else np.concatenate(g_star)[numbers]
        return Atoms(base, numbers, alpha[numbers], z[numbers], y[y >= 0], self.seed, drawn)

    def is_exact(self, exact: bool | None) -> bool:
        """Read an `exact` argument, in which None asks for this result's default."""
        return are_many(self.problem.counts) or (not self.by_moments if exact is None else exact)

    def label_atoms(self) -> Int[np.ndarray, "chains draws L"]:
        """Return z_L: the sampler's own, or those of a short chain under the mean of σ."""
        if self.memo.label_atoms is None:
            if not (self.by_moments or self.sampler == "rho_lambda") or self.alpha < NEARLY_ZERO:
                return self.exact().z
            count, mean = min(self.schedule.num_draws, MAX_BELIEF_DRAWS), self.base_moments().mean
            z = sample_label_atoms(
                *self.problem.labelled(), mean, finite_alpha(self.alpha), count, self.seed
            )
            self.memo.label_atoms = z
        return self.memo.label_atoms

    def moments(self) -> AtomMoments:
        """Return the posterior of g*, by its first two moments."""
        if self.memo.moments is None and are_many(self.problem.counts):
            _, mean, g_star = self.exact()
            variance = np.asarray(g_star).var(axis=(0, 1))
            self.memo.moments = AtomMoments(mean, variance, np.zeros_like(mean), 0.0)
        if self.memo.moments is None:
            walk, y, z = self.problem.walk, self.problem.by_label()[1], self.label_atoms()
            self.memo.moments = atom_moments(
                self.base_moments(),
                float(np.median(self.alpha)),
                neighbour_correlation(self.problem.base, walk),
                np.concatenate(z),
                y[y >= 0],
            )
            self.memo.base_moments = None  # nothing needs them again
        return self.memo.moments

    def atom_mean(self, exact: bool | None = None) -> Float[np.ndarray, "N K"]:
        """Return E[g* | y_L]. An exact sampler has it at no further cost."""
        drawn = self.sampler != "rho_lambda" or self.is_exact(exact)
        return self.exact().atom_mean if drawn else self.moments().mean

    def row_uncertainty(
        self, chosen: Int[np.ndarray, " N"], level: float, exact: bool | None
    ) -> RowUncertainty:
        """Summarise each row's g, with bounds on the probability of its chosen class."""
        if not self.is_exact(exact):
            return beta_uncertainty(self.moments().mix(self.problem.walk), chosen, level)
        atoms = self.atoms()
        return row_uncertainty(atoms.of_rows(self.problem.walk), len(atoms.z), chosen, level)

    def base_moments(self) -> BaseMoments:
        if self.memo.base_moments is None:
            self.memo.base_moments = base_moments(self.problem.base)
        return self.memo.base_moments


def spread_evenly(total: int, limit: int) -> Int[np.ndarray, " n"]:
    return np.linspace(0, total - 1, min(total, limit)).round().astype(int)
