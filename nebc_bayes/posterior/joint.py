"""From B, a base with parameters and some labels to their joint `Posterior`."""

from dataclasses import replace

import jax
import numpy as np
from numpy.typing import ArrayLike
from numpyro.distributions import Distribution

from nebc_bayes._checks import check_alpha, check_count
from nebc_bayes._types import MatrixLike
from nebc_bayes.bases.programs import Program, ProgramBase, check_program, logistic_base
from nebc_bayes.ddd.observed import read_observed
from nebc_bayes.posterior.inference import (
    NUTS_WARMUP,
    from_atoms,
    warn_of_problems,
)
from nebc_bayes.posterior.problem import Problem, WalkLike, read_classes, read_schedule, read_walk
from nebc_bayes.posterior.result import Posterior
from nebc_bayes.posterior.solved import require_room_for_labels
from nebc_bayes.samplers import joint
from nebc_bayes.samplers.driver import run_chains

JOINT_SAMPLES = 1000  # a chain; with 250 the base's scales fall short of 100 effective draws


def sample_joint_posterior(
    B: WalkLike,
    features: ArrayLike,
    y: MatrixLike,
    base: Program = logistic_base,
    alpha: float | Distribution | None = None,
    *,
    num_samples: int = JOINT_SAMPLES,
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
            For any other model, use `dependent_dirichlet` and `DDDGibbs`.
        alpha: a number to hold α fixed, or its prior. The default is LogNormal(0, 1.5).
        classes: names for the classes. By default there are `max(y) + 1` of them, or as many as
            counts have columns.

    The other arguments are those of `sample_posterior`. The result's `alpha` holds its draws, and
    `parameters` those of the base's sample and deterministic sites.
    """
    walk, dropped = read_walk(B)
    size, num_classes = walk.shape[0], _num_classes(y, classes)
    observed = read_observed(y, size, num_classes)
    if not len(observed.rows):
        raise ValueError("No row is labelled, so there is nothing to learn the base from.")
    features = check_program(base, features, size, num_classes)
    schedule = read_schedule(num_samples, num_chains, num_warmup, seed, progress)
    require_room_for_labels(schedule, size)

    data = joint.prepare(walk, features, observed, _prior(alpha), base, num_classes, num_warmup)
    run = run_chains(joint.SAMPLER, data, schedule, walk.dot)
    sites = run.kept["sites"]
    drawn = sites.pop("alpha") if isinstance(data.alpha, Distribution) else float(data.alpha)
    flat = jax.tree.map(lambda draws: draws.reshape(-1, *draws.shape[2:]), sites)
    learned, names = (
        ProgramBase(features, flat, base, num_classes),
        read_classes(classes, num_classes),
    )
    problem = Problem(walk, dropped, learned, observed.codes(size), names, None, observed.repeats())
    posterior = from_atoms("joint", problem, drawn, run, schedule, [])
    return warn_of_problems(replace(posterior, parameters=sites | run.kept["deterministic"]))


def _num_classes(y: MatrixLike, classes: ArrayLike | None) -> int:
    if classes is not None:
        count = np.size(classes)
    else:
        count = np.shape(y)[1] if np.ndim(y) == 2 else int(np.asarray(y).max()) + 1
    return check_count(count, "The number of classes", minimum=2)


def _prior(alpha: float | Distribution | None) -> float | Distribution:
    if alpha is None:
        return joint.default_alpha_prior()
    if isinstance(alpha, Distribution):
        return alpha
    if check_alpha(alpha) == 0:
        raise ValueError("Joint sampling needs a positive alpha. Try a small one, such as 0.01.")
    return np.float64(alpha)
