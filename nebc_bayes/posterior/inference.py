"""From B, a base and some labels to a `Posterior`."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from nebc_bayes._checks import check_alpha, check_choice
from nebc_bayes._messages import Message, Setting, warn
from nebc_bayes.bases.draws import draw_of
from nebc_bayes.posterior.exact import (
    COLLAPSED_WARMUP,
    Exact,
    frozen_atoms,
    run_collapsed,
)
from nebc_bayes.posterior.problem import (
    SAMPLERS,
    Problem,
    WalkLike,
    read_problem,
    read_schedule,
    with_given_labels,
)
from nebc_bayes.posterior.result import Posterior
from nebc_bayes.posterior.solved import require_room_for_labels, solved_posterior
from nebc_bayes.samplers import nuts
from nebc_bayes.samplers.driver import Run, run_chains
from nebc_bayes.samplers.schedule import Schedule

NUTS_WARMUP = 300
_COLLAPSED = Setting("sampler", "collapsed")


def sample_posterior(
    B: WalkLike,
    sigma: ArrayLike,
    y: ArrayLike,
    alpha: float = 1.0,
    sampler: str = "rho_lambda",
    *,
    num_samples: int = 1000,
    num_chains: int = 4,
    num_warmup: int | None = None,
    seed: int = 0,
    classes: ArrayLike | None = None,
    progress: bool | None = None,
) -> Posterior:
    """Sample the missing labels under the dependent Dirichlet model.

    Args:
        B: (N, N) p(z_i = j), dense or sparse, or the result of `truncated_walk`.
        sigma: (N, K) the base's class probabilities, or (draws, N, K) draws to cycle through.
        y: (N,) class numbers, with -1 for an unlabelled row; or (N, K) counts of each row's labels.
        alpha: how closely g* follows the base, from 0 to inf.
        sampler: "rho_lambda" (approximate), "collapsed" (exact) or "nuts" (exact, slow).
        num_samples: draws kept from each chain.
        num_warmup: sweeps discarded first. The default suits the sampler.
        classes: names for the K classes.
        progress: whether to show a bar. By default a long run does, on a terminal or in a notebook.

    >>> B = np.array([[0.5, 0.5], [0.5, 0.5]])
    >>> sample_posterior(B, sigma=np.full((2, 2), 0.5), y=[0, -1]).proba.round(3)
    array([[1.   , 0.   ],
           [0.625, 0.375]])
    """
    problem = read_problem(B, sigma, y, classes)
    options = num_samples, num_chains, num_warmup, seed, progress
    return warn_of_problems(sample_problem(problem, alpha, sampler, *options))


def sample_problem(
    problem: Problem,
    alpha: float,
    sampler: str,
    num_samples: int,
    num_chains: int,
    num_warmup: int | None,
    seed: int,
    progress: bool | None = None,
) -> Posterior:
    """Run a sampler on a checked problem, and raise no warning."""
    alpha = check_alpha(alpha)
    check_choice(sampler, "sampler", SAMPLERS)
    if sampler == "rho_lambda":
        options = num_samples, num_chains, num_warmup, seed, progress
        return _sample_rho_lambda(problem, solved_posterior(problem.squared(), alpha, *options))
    schedule = read_schedule(num_samples, num_chains, num_warmup or 0, seed, progress)
    require_room_for_labels(schedule, len(problem.y))

    def warmed(default: int) -> Schedule:
        return schedule._replace(num_warmup=default) if num_warmup is None else schedule

    if sampler == "nuts" and alpha != np.inf:
        return _sample_nuts(problem, alpha, warmed(NUTS_WARMUP))
    # At α = ∞ the relaxed model has nothing left to sample, and these draws are independent.
    run = run_collapsed(problem, alpha, warmed(COLLAPSED_WARMUP))
    return from_atoms(
        sampler, problem, alpha, run, schedule, frozen_atoms(problem, alpha, run.kept["z"])
    )


def warn_of_problems(posterior: Posterior) -> Posterior:
    """Raise the posterior's problems as warnings."""
    for problem in posterior.diagnostics.problems:
        warn(problem, ConvergenceWarning)
    return posterior


def _sample_rho_lambda(problem: Problem, solved: Posterior) -> Posterior:
    """Sweep at once, and cut the posterior of `problem.squared()` back to the problem's rows."""
    size = len(problem.y)
    solved.cache["labels"] = solved.labels[..., :size]
    if problem.repeats is None:
        return solved
    proba = with_given_labels(solved.proba[:size], problem.y, problem.repeats)
    cache, mcse = {"labels": solved.labels}, solved.proba_mcse[:size]
    return replace(solved, problem=problem, proba=proba, proba_mcse=mcse, cache=cache)


def _sample_nuts(problem: Problem, alpha: float, schedule: Schedule) -> Posterior:
    if alpha == 0:
        raise ValueError(
            Message("NUTS cannot sample alpha=0, where g* is discrete. Use ", _COLLAPSED, ".")
        )
    smallest = alpha * draw_of(problem.base, 0).min()
    problems: list[str] = []
    if smallest < nuts.SMALLEST_CONCENTRATION * (1 - 1e-9):
        problems.append(
            Message(
                f"The smallest α σ is {smallest:.1g}, and NUTS is not reliable below "
                f"{nuts.SMALLEST_CONCENTRATION}. Raise alpha, soften sigma, or use ",
                _COLLAPSED,
                ".",
            )
        )
    walk, y = problem.by_label()
    data = nuts.prepare(walk, problem.base, y, alpha, schedule.num_warmup)
    run = run_chains(nuts.SAMPLER, data, schedule, problem.walk.dot)
    return from_atoms("nuts", problem, alpha, run, schedule, problems)


def from_atoms(
    sampler: str, problem: Problem, alpha: Any, run: Run, schedule: Schedule, problems: list[str]
) -> Posterior:
    """Build the posterior from a run that averaged g*: P(y_n = k | y_L) = Σ_j b_nj E[g*_jk]."""
    assert run.mean is not None
    assert run.mcse is not None
    proba = with_given_labels(problem.walk @ run.mean, problem.y, problem.repeats)
    free = problem.y[:, None] < 0
    stats = {name: v for name, v in run.kept.items() if name in ("log_joint", "diverging")}
    cache = {"labels": run.kept["y"][..., : len(problem.y)]}
    if "z" in run.kept:
        cache["exact"] = Exact(run.kept["z"], run.mean)
    return Posterior(
        sampler, alpha, proba, run.mcse * free, schedule, problem, stats, problems, cache
    )
