"""The ρ/λ chain in two steps: its marginals by a linear solve, and its sweeps when asked for."""

import numpy as np
from jaxtyping import Float, Int

from nebc_bayes.ddd.conditionals import Conditionals, factor_conditionals
from nebc_bayes.graph.ordering import Ordering, local_ordering
from nebc_bayes.inference.problem import Problem
from nebc_bayes.samplers.schedule import Schedule


def solve_marginals(
    problem: Problem, alpha: float, base_mean: Float[np.ndarray, "N K"]
) -> tuple[Float[np.ndarray, "N K"], int]:
    """Return the marginals, which are linear in σ, and the warm-up that the sweeps will need."""
    conditionals, (old, new) = _factor(problem, alpha)
    return conditionals.marginals(base_mean[old], problem.y[old])[new], conditionals.warmup()


def sweep_labels(
    problem: Problem, alpha: float, schedule: Schedule
) -> Int[np.ndarray, "chains draws N"]:
    from nebc_bayes.samplers import driver, rho_lambda  # JAX, which nothing before needs

    base = problem.base.on_rows(slice(None))
    data = rho_lambda.prepare(*_factor(problem, alpha), base, problem.y)
    return driver.run_chains(rho_lambda.SAMPLER, data, schedule).kept["y"]


def _factor(problem: Problem, alpha: float) -> tuple[Conditionals, Ordering]:
    # There is no use in computing to 13 digits with a B that is good to two.
    digits = 4 if problem.dropped_mass.mean() > 1e-3 else 13
    ordering = problem.ordering or local_ordering(problem.walk)
    return factor_conditionals(ordering.apply(problem.walk), alpha, digits), ordering
