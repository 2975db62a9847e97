"""What a sampler leaves behind. Every question of a `Posterior` is a function of this record."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from sklearn.exceptions import ConvergenceWarning

from nebc_bayes._messages import Message, Setting, warn
from nebc_bayes.posterior.beliefs import Atoms
from nebc_bayes.posterior.exact import COLLAPSED_WARMUP, Exact, frozen_atoms, run_collapsed
from nebc_bayes.posterior.problem import Problem
from nebc_bayes.samplers.driver import Schedule

MAX_BELIEF_DRAWS = 1000


@dataclass(frozen=True, eq=False, repr=False)
class Sample:
    sampler: str
    alpha: Any  # a number, or its (chains, draws)
    proba: Float[np.ndarray, "N K"]
    proba_mcse: Float[np.ndarray, "N K"]
    labels: Int[np.ndarray, "chains draws N"]
    problem: Problem
    seed: int
    stats: dict[str, np.ndarray] = field(default_factory=dict)  # each (chains, draws)
    known_problems: list[str] = field(default_factory=list)
    # All that is computed on first use. A sampler or a file may fill it beforehand.
    cache: dict[str, Any] = field(default_factory=dict)
    parameters: dict[str, np.ndarray] = field(default_factory=dict)
    base_saw_labels: bool = False
    notes: tuple[str, ...] = ()  # approximations that were made before the sampler ran

    @property
    def approximations(self) -> tuple[str, ...]:
        """How this result departs from the exact posterior. Empty if only by sampling noise."""
        notes: list[str] = []
        if self.sampler == "rho_lambda" and self.alpha != np.inf:
            remedy = Setting("sampler", "collapsed", words="gap_to_exact()")
            notes.append(Message("ρ/λ conditionals approximate the exact ones; see ", remedy, "."))
        if (dropped := self.problem.dropped_mass).any():
            notes.append(f"B is truncated: a row lost {dropped.mean():.1%} on average.")
        if self.base_saw_labels:
            notes.append("The base was fitted to the labels, which the Dirichlet layer uses again.")
        elif self.problem.base.num_draws > 1 and self.sampler != "joint":
            notes.append("The base's draws are averaged over, not reweighted by the labels.")
        return (*notes, *self.notes)

    @property
    def unlabelled(self) -> Int[np.ndarray, " U"]:
        return np.flatnonzero(self.problem.y < 0)

    @property
    def label_draws(self) -> Int[np.ndarray, "draws N"]:
        return self.labels.reshape(-1, self.labels.shape[2])

    def exact(self) -> Exact:
        """Return z_L, running the collapsed sampler on first use if another one ran."""
        if "exact" not in self.cache:
            chains, draws, _ = self.labels.shape
            schedule = Schedule(draws, chains, min(draws, COLLAPSED_WARMUP), self.seed)
            run = run_collapsed(self.problem, self.alpha, schedule, draw_labels=False)
            assert run.mean is not None
            self.cache["exact"] = Exact(run.kept["z"], run.mean)
            for problem in frozen_atoms(self.problem, self.alpha, run.kept["z"]):
                warn(problem, ConvergenceWarning)
        return self.cache["exact"]

    def atoms(self, limit: int = MAX_BELIEF_DRAWS) -> Atoms:
        """Return the posterior of g*, as at most `limit` draws."""
        z, y = self.exact().z, self.problem.y
        alpha = np.broadcast_to(self.alpha, z.shape[:2]).ravel()
        numbers, z = spread_evenly(len(alpha), limit), z.reshape(len(alpha), z.shape[2])
        return Atoms(self.problem.base, numbers, alpha[numbers], z[numbers], y[y >= 0], self.seed)


def spread_evenly(total: int, limit: int) -> Int[np.ndarray, " n"]:
    return np.linspace(0, total - 1, min(total, limit)).round().astype(int)
