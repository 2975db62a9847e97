"""Runs the chosen sampler on a checked problem."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpyro.distributions import Distribution

from nebc_bayes._checks import check_alpha, check_choice
from nebc_bayes._messages import Message, Setting
from nebc_bayes.bases.draws import draw_of
from nebc_bayes.bases.programs import ProgramBase
from nebc_bayes.inference.exact import COLLAPSED_WARMUP, Exact, frozen_atoms, run_collapsed
from nebc_bayes.inference.marginals import sweep_labels
from nebc_bayes.inference.problem import SAMPLERS, Problem
from nebc_bayes.inference.solved import check_rho_lambda, require_room_for_labels, solved_posterior
from nebc_bayes.inference.trace import Memo, Trace
from nebc_bayes.ppl import joint_chain, relaxed_chain
from nebc_bayes.samplers.driver import Run, run_chains
from nebc_bayes.samplers.schedule import Schedule

NUTS_WARMUP = 300
_COLLAPSED = Setting("sampler", "collapsed")


def sample_problem(problem: Problem, alpha: float, sampler: str, schedule: Schedule) -> Trace:
    """Run a sampler on a checked problem, and raise no warning."""
    alpha = check_alpha(alpha)
    check_choice(sampler, "sampler", ("auto", *SAMPLERS))
    if sampler == "auto":
        solved, choice = check_rho_lambda(problem, alpha, schedule)
        if solved is not None and solved.sampler == "rho_lambda":
            return replace(_sample_rho_lambda(problem, solved), by_moments=False, choice=choice)
        return replace(sample_problem(problem, alpha, "collapsed", schedule), choice=choice)
    if sampler == "rho_lambda":
        return _sample_rho_lambda(problem, solved_posterior(problem.squared(), alpha, schedule))
    require_room_for_labels(schedule, len(problem.y))

    if sampler == "nuts" and alpha != np.inf:
        return _sample_nuts(problem, alpha, schedule.warmed(NUTS_WARMUP))
    # At α = ∞ the relaxed model has nothing left to sample, and these draws are independent.
    schedule = schedule.warmed(COLLAPSED_WARMUP)
    run = run_collapsed(problem, alpha, schedule)
    problems = frozen_atoms(problem, alpha, Exact.of(run).z)
    return _from_atoms(sampler, problem, alpha, run, schedule, problems)


def sample_over_alphas(problem: Problem, alphas: np.ndarray, schedule: Schedule) -> Trace:
    """Run the collapsed sampler with a given α for each draw, as it takes the base's draws."""
    schedule = schedule.warmed(COLLAPSED_WARMUP)
    run, by_chain = run_collapsed(problem, alphas, schedule), alphas.reshape(schedule[1::-1])
    return _from_atoms("collapsed", problem, by_chain, run, schedule, [])


def sample_jointly(
    problem: Problem, alpha: float | Distribution | None, schedule: Schedule
) -> Trace:
    """Sample the base's parameters too, and α unless it is a number. None takes its usual prior."""
    base, schedule = problem.base, schedule.warmed(NUTS_WARMUP)
    assert isinstance(base, ProgramBase)
    if not isinstance(alpha, Distribution):
        alpha = joint_chain.default_alpha_prior() if alpha is None else np.float64(alpha)
    data = joint_chain.prepare(problem.walk, base, problem.observed, alpha, schedule.num_warmup)
    run = run_chains(joint_chain.SAMPLER, data, schedule, problem.walk.dot)
    sites = run.kept["sites"]
    drawn = sites.pop("alpha") if isinstance(alpha, Distribution) else float(alpha)
    base = replace(base, sites={name: np.concatenate(draws) for name, draws in sites.items()})
    trace = _from_atoms("joint", problem._replace(base=base), drawn, run, schedule, [])
    return replace(trace, parameters=sites | run.kept["deterministic"])


def _sample_rho_lambda(problem: Problem, solved: Trace) -> Trace:
    """Sweep at once, and cut the posterior of `problem.squared()` back to the problem's rows."""
    size = len(problem.y)
    solved.memo.labels = sweep_labels(solved.problem, solved.alpha, solved.schedule)[..., :size]
    if problem.counts is None:
        return solved
    proba = problem.with_given_labels(solved.proba[:size])
    memo, mcse = Memo(solved.labels), solved.proba_mcse[:size]
    return replace(solved, problem=problem, proba=proba, proba_mcse=mcse, memo=memo)


def _sample_nuts(problem: Problem, alpha: float, schedule: Schedule) -> Trace:
    if alpha == 0:
        raise ValueError(
            Message("NUTS cannot sample alpha=0, where g* is discrete. Use ", _COLLAPSED, ".")
        )
    smallest = alpha * draw_of(problem.base, 0).min()
    problems: list[str] = []
    if smallest < relaxed_chain.SMALLEST_CONCENTRATION * (1 - 1e-9):
        problems.append(
            Message(
                f"The smallest α σ is {smallest:.1g}, and NUTS is not reliable below "
                f"{relaxed_chain.SMALLEST_CONCENTRATION}. Raise alpha, soften sigma, or use ",
                _COLLAPSED,
                ".",
            )
        )
    walk, base, counts = problem.walk, problem.base, problem.tallies()
    data = relaxed_chain.prepare(walk, base, problem.y, counts, alpha, schedule.num_warmup)
    run = run_chains(relaxed_chain.SAMPLER, data, schedule, problem.walk.dot)
    return _from_atoms("nuts", problem, alpha, run, schedule, problems)


def _from_atoms(
    sampler: str, problem: Problem, alpha: Any, run: Run, schedule: Schedule, problems: list[str]
) -> Trace:
    """Build the posterior from a run that averaged g*: P(y_n = k | y_L) = Σ_j b_nj E[g*_jk]."""
    assert run.mean is not None
    assert run.mcse is not None
    proba = problem.with_given_labels(problem.walk @ run.mean)
    free = problem.y[:, None] < 0
    stats = {name: v for name, v in run.kept.items() if name in ("log_joint", "diverging")}
    memo = Memo(run.kept["y"][..., : len(problem.y)])
    if run.kept.keys() & {"z", "g_star"}:
        memo.exact = Exact.of(run)
    return Trace(sampler, alpha, proba, run.mcse * free, schedule, problem, stats, problems, memo)
