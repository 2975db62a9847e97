"""A ρ/λ `Posterior` that has its probabilities, and sweeps only once a joint question asks."""

import numpy as np

from nebc_bayes._messages import Message, Setting
from nebc_bayes._numerics import require_memory
from nebc_bayes.bases.moments import base_moments
from nebc_bayes.posterior.problem import Problem, read_schedule
from nebc_bayes.posterior.result import Posterior
from nebc_bayes.posterior.rho_lambda import solve_marginals
from nebc_bayes.samplers.schedule import Schedule


def solved_posterior(
    problem: Problem,
    alpha: float,
    num_samples: int,
    num_chains: int,
    num_warmup: int | None,
    seed: int,
    progress: bool | None,
) -> Posterior:
    schedule = read_schedule(num_samples, num_chains, num_warmup or 0, seed, progress)
    require_room_for_labels(schedule, len(problem.y))
    base = base_moments(problem.base)
    proba, warmup = solve_marginals(problem, alpha, base.mean)
    if num_warmup is None:
        schedule = schedule._replace(num_warmup=warmup)
    # Only the base's draws add noise. The marginals average σ over neighbours, and the error of σ
    # itself stands in for theirs.
    mcse = np.sqrt(base.variance / max(schedule.num_draws, problem.base.num_draws), dtype="f4")
    mcse[problem.y >= 0] = 0
    return Posterior("rho_lambda", alpha, proba, mcse, schedule, problem, cache={"base": base})


def require_room_for_labels(schedule: Schedule, size: int) -> None:
    what = f"{schedule.num_draws:,} draws of {size:,} labels"
    remedy = Message("Lower ", Setting("num_samples"), ".")
    require_memory(2.0 * schedule.num_draws * size, what, remedy)
