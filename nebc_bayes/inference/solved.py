"""A ρ/λ posterior that has its probabilities, and sweeps only once a joint question asks.

sampler="auto" keeps it where it is close to the exact posterior, and only there. The check is the
short NumPy chain over the labels' atoms, which the rows' intervals need anyway.
"""

from dataclasses import replace

import numpy as np

from nebc_bayes._messages import Message, Setting
from nebc_bayes._numerics import require_memory
from nebc_bayes.bases.draws import base_moments
from nebc_bayes.ddd.observed import are_many
from nebc_bayes.inference.atom_moments import atom_moments
from nebc_bayes.inference.exact import MAX_GAP, NEARLY_ZERO
from nebc_bayes.inference.marginals import solve_marginals
from nebc_bayes.inference.problem import Problem
from nebc_bayes.inference.trace import Memo, Trace
from nebc_bayes.samplers.schedule import Schedule

_QUICK_MIXING = 0.03  # from this α on, the short chain of the check can also stand as the answer
_CROWDED = 2  # rows for each atom; beyond it ρ/λ needs many nodes, and is not tried
_MAX_ERROR = 0.03  # by Monte Carlo, in any probability; stuck chains disagree by more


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


def check_rho_lambda(
    problem: Problem, alpha: float, schedule: Schedule
) -> tuple[Trace | None, str]:
    """Return the ρ/λ posterior, or the short chain's, or None if neither will do; and say why."""
    if alpha < NEARLY_ZERO or are_many(problem.counts):
        return None, "ρ/λ is far off " + ("near α = 0" if alpha < NEARLY_ZERO else "on counts")
    if len(problem.y) > _CROWDED * np.count_nonzero(problem.walk.sum(axis=0)):
        return _short_chain(problem, alpha, schedule), "few atoms hold all the rows"
    solved = replace(solved_posterior(problem.squared(), alpha, schedule), by_moments=True)
    if not solved.unlabelled.size:
        return solved, "no label is missing"
    base_mean = solved.base_moments().mean
    exact = solved.problem.walk @ solved.moments().mean
    gap = np.abs(exact - solved.proba)[solved.unlabelled].max()
    if gap < MAX_GAP:
        return solved, f"it is within {gap:.3f} of the exact posterior"
    choice = f"ρ/λ is off by up to {gap:.2f}"
    if alpha < _QUICK_MIXING or problem.counts is not None:
        return None, choice
    # What a label adds to an atom lies between 0 and 1, so its mean bounds its variance.
    added = np.abs(solved.moments().mean - base_mean) / (1 + alpha)
    noise = problem.walk.power(2) @ added / np.prod(solved.label_atoms().shape[:2])
    mcse = np.sqrt(solved.proba_mcse**2 + 2 * noise, dtype="f4") * (problem.y < 0)[:, None]
    proba = problem.with_given_labels(exact)
    return replace(solved, sampler="collapsed", proba=proba, proba_mcse=mcse), choice


def _short_chain(problem: Problem, alpha: float, schedule: Schedule) -> Trace | None:
    """Return the short chain's posterior, if its independent runs agree."""
    if problem.counts is not None:
        return None
    unknown, free = np.zeros(0), problem.y[:, None] < 0
    trace = Trace(
        "collapsed", alpha, unknown, unknown, schedule.warmed(0), problem, by_moments=True
    )
    base, classes = trace.base_moments(), problem.labelled()[1]
    runs = np.array_split(trace.label_atoms(), 8)
    means = [
        problem.walk @ atom_moments(base, alpha, 0, np.concatenate(z), classes).mean for z in runs
    ]
    mcse = np.std(means, axis=0, ddof=1) / np.sqrt(len(runs)) * free
    proba = problem.with_given_labels(problem.walk @ trace.moments().mean)
    return replace(trace, proba=proba, proba_mcse=mcse) if mcse.max() < _MAX_ERROR else None
