"""The public functions that sample a posterior from a walk matrix B and a base."""

import numpy as np
from numpy.typing import ArrayLike
from numpyro.distributions import Distribution

from nebc_bayes._checks import check_alpha, check_count
from nebc_bayes._types import MatrixLike
from nebc_bayes.answers.posterior import Posterior
from nebc_bayes.bases.programs import Program, checked_program, logistic_base
from nebc_bayes.inference.problem import (
    Problem,
    WalkLike,
    read_codes,
    read_problem,
    read_schedule,
    read_walk,
)
from nebc_bayes.inference.sampling import NUTS_WARMUP, sample_jointly, sample_problem
from nebc_bayes.inference.solved import require_room_for_labels

JOINT_SAMPLES = 1000  # a chain; with 250 the base's scales fall short of 100 effective draws


def sample_posterior(
    B: WalkLike,
    sigma: ArrayLike,
    y: ArrayLike,
    alpha: float = 1.0,
    sampler: str = "auto",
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
        sampler: "rho_lambda" (approximate), "collapsed" (exact) or "nuts" (exact, slow). "auto"
            takes the first if a quick check puts it within 0.02 of the second, and else the second.
        num_samples: draws kept from each chain.
        num_warmup: sweeps discarded first. The default suits the sampler.
        classes: names for the K classes.
        progress: whether to show a bar. By default a long run does, on a terminal or in a notebook.

    >>> import numpy as np
    >>> B = np.array([[0.5, 0.5], [0.5, 0.5]])
    >>> sample_posterior(B, sigma=np.full((2, 2), 0.5), y=[0, -1]).proba.round(3)
    array([[1.   , 0.   ],
           [0.625, 0.375]])
    """
    problem = read_problem(B, sigma, y, classes)
    schedule = read_schedule(num_samples, num_chains, num_warmup, seed, progress)
    return Posterior.of(sample_problem(problem, alpha, sampler, schedule).warn_of_problems())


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
    schedule = read_schedule(num_samples, num_chains, num_warmup, seed, progress)
    walk, dropped = read_walk(B)
    seen = np.shape(y)[1] if np.ndim(y) == 2 else int(np.asarray(y).max()) + 1
    count = check_count(seen if classes is None else np.size(classes), "The number of classes", 2)
    observed = read_codes(y, len(dropped), count, classes)
    if (observed.y < 0).all():
        raise ValueError("No row is labelled, so there is nothing to learn the base from.")
    if not isinstance(alpha, Distribution | None) and check_alpha(alpha) == 0:
        raise ValueError("Joint sampling needs a positive alpha. Try a small one, such as 0.01.")
    require_room_for_labels(schedule, len(dropped))
    problem = Problem(walk, dropped, checked_program(base, features, len(dropped), count), observed)
    return Posterior.of(sample_jointly(problem, alpha, schedule).warn_of_problems())
