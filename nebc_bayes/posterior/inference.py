"""From B, a base and some labels to a `Posterior`."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike
from numpyro.distributions import Distribution
from sklearn.exceptions import ConvergenceWarning

from nebc_bayes._checks import check_alpha, check_choice, check_count, check_label_codes
from nebc_bayes._messages import Message, Setting, warn
from nebc_bayes.bases.draws import draw_of
from nebc_bayes.bases.programs import Program, ProgramBase, check_program, logistic_base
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
    read_classes,
    read_problem,
    read_schedule,
    read_walk,
    with_given_labels,
)
from nebc_bayes.posterior.result import Posterior
from nebc_bayes.posterior.rho_lambda import sweep_labels
from nebc_bayes.posterior.solved import require_room_for_labels, solved_posterior
from nebc_bayes.samplers import collapsed, joint, nuts
from nebc_bayes.samplers.driver import Run, run_chains
from nebc_bayes.samplers.schedule import Schedule
from nebc_bayes.samplers.tables import row_table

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
        y: (N,) class numbers, with -1 for an unlabelled row.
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
        posterior = solved_posterior(
            problem, alpha, num_samples, num_chains, num_warmup, seed, progress
        )
        posterior.cache["labels"] = sweep_labels(problem, alpha, posterior.schedule)
        return posterior
    schedule = read_schedule(num_samples, num_chains, num_warmup or 0, seed, progress)
    require_room_for_labels(schedule, len(problem.y))

    def warmed(default: int) -> Schedule:
        return schedule._replace(num_warmup=default) if num_warmup is None else schedule

    if sampler == "nuts" and alpha != np.inf:
        return _sample_nuts(problem, alpha, warmed(NUTS_WARMUP))
    # At α = ∞ the relaxed model has nothing left to sample, and these draws are independent.
    run = run_collapsed(problem, alpha, warmed(COLLAPSED_WARMUP))
    return _from_atoms(
        sampler, problem, alpha, run, schedule, frozen_atoms(problem, alpha, run.kept["z"])
    )


def sample_joint_posterior(
    B: WalkLike,
    features: ArrayLike,
    y: ArrayLike,
    base: Program = logistic_base,
    alpha: float | Distribution | None = None,
    *,
    num_samples: int = 500,
    num_chains: int = 4,
    num_warmup: int = NUTS_WARMUP,
    seed: int = 0,
    classes: ArrayLike | None = None,
    progress: bool | None = None,
) -> Posterior:
    """Sample the base's parameters, α and the missing labels together, exactly.

    Args:
        features: (N, D) what the base sees of each row.
        base: a NumPyro function `base(features, num_classes)` that samples continuous parameters
            and returns σ. It is called on subsets of the rows, so it must treat each row alone.
        alpha: a number to hold α fixed, or its prior. The default is LogNormal(0, 1.5).
        classes: names for the classes. By default there are `max(y) + 1` of them.

    The other arguments are those of `sample_posterior`. The result's `parameters` and `alpha`
    hold the draws.
    """
    walk, dropped = read_walk(B)
    size = walk.shape[0]
    num_classes = int(np.asarray(y).max()) + 1 if classes is None else np.size(classes)
    check_count(num_classes, "The number of classes", minimum=2)
    codes = check_label_codes(y, size, num_classes)
    if (codes < 0).all():
        raise ValueError("No row is labelled, so there is nothing to learn the base from.")
    features = check_program(base, features, size, num_classes)
    schedule = read_schedule(num_samples, num_chains, num_warmup, seed, progress)
    require_room_for_labels(schedule, size)
    prior: Any = joint.default_alpha_prior() if alpha is None else alpha
    if not isinstance(prior, Distribution):
        prior = np.float64(check_alpha(prior))
        if prior == 0:
            raise ValueError(
                "Joint sampling needs a positive alpha. Try a small one, such as 0.01."
            )

    labels = collapsed.labelled_rows(walk, codes)
    data = joint.Data(
        labels, row_table(walk), features, prior, codes, base, num_classes, num_warmup
    )
    run = run_chains(joint.SAMPLER, data, schedule, walk.dot)
    sites = run.kept["sites"]
    drawn_alpha = sites.pop("alpha") if isinstance(prior, Distribution) else float(prior)
    flat = jax.tree.map(lambda draws: draws.reshape(-1, *draws.shape[2:]), sites)
    learned = ProgramBase(features, flat, base, num_classes)
    problem = Problem(walk, dropped, learned, codes, read_classes(classes, num_classes))
    posterior = _from_atoms("joint", problem, drawn_alpha, run, schedule, [])
    return warn_of_problems(replace(posterior, parameters=sites))


def warn_of_problems(posterior: Posterior) -> Posterior:
    """Raise the posterior's problems as warnings."""
    for problem in posterior.diagnostics.problems:
        warn(problem, ConvergenceWarning)
    return posterior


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
    data = nuts.prepare(problem.walk, problem.base, problem.y, alpha, schedule.num_warmup)
    run = run_chains(nuts.SAMPLER, data, schedule, problem.walk.dot)
    return _from_atoms("nuts", problem, alpha, run, schedule, problems)


def _from_atoms(
    sampler: str, problem: Problem, alpha: Any, run: Run, schedule: Schedule, problems: list[str]
) -> Posterior:
    """Build the posterior from a run that averaged g*: P(y_n = k | y_L) = Σ_j b_nj E[g*_jk]."""
    assert run.mean is not None
    assert run.mcse is not None
    proba, free = with_given_labels(problem.walk @ run.mean, problem.y), problem.y[:, None] < 0
    stats = {name: v for name, v in run.kept.items() if name in ("log_joint", "diverging")}
    cache = {"labels": run.kept["y"]}
    if "z" in run.kept:
        cache["exact"] = Exact(run.kept["z"], run.mean)
    return Posterior(
        sampler, alpha, proba, run.mcse * free, schedule, problem, stats, problems, cache
    )
