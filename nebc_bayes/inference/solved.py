"""A ρ/λ posterior that has its probabilities, and sweeps only once a joint question asks."""

import numpy as np

from nebc_bayes._messages import Message, Setting
from nebc_bayes._numerics import require_memory
from nebc_bayes.bases.moments import base_moments
from nebc_bayes.inference.marginals import solve_marginals
from nebc_bayes.inference.problem import Problem
from nebc_bayes.inference.trace import Memo, Trace
from nebc_bayes.samplers.schedule import Schedule


def solved_posterior(problem: Problem, alpha: float, schedule: Schedule) -> Trace:
    require_room_for_labels(schedule, len(problem.y))
    base = base_moments(problem.base)
    proba, warmup = solve_marginals(problem, alpha, base.mean)
    schedule = schedule.warmed(warmup)
    # Only the base's draws add noise. The marginals average σ over neighbours, and the error of σ
    # itself stands in for theirs.
    mcse = np.sqrt(base.variance / max(schedule.num_draws, problem.base.num_draws), dtype="f4")
    mcse[problem.y >= 0] = 0
    return Trace("rho_lambda", alpha, proba, mcse, schedule, problem, memo=Memo(base_moments=base))


def require_room_for_labels(schedule: Schedule, size: int) -> None:
    what = f"{schedule.num_draws:,} draws of {size:,} labels"
    remedy = Message("Lower ", Setting("num_samples"), ".")
    require_memory(2.0 * schedule.num_draws * size, what, remedy)
