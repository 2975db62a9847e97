"""From B, a base with parameters and some labels to their joint posterior."""

from dataclasses import replace

import jax
import numpy as np
from numpy.typing import ArrayLike
from numpyro.distributions import Distribution

from nebc_bayes._checks import check_alpha, check_count
from nebc_bayes._types import MatrixLike
from nebc_bayes.bases.programs import Program, ProgramBase, check_program
from nebc_bayes.ddd.observed import read_given
from nebc_bayes.inference.problem import Problem, WalkLike, read_classes, read_walk
from nebc_bayes.inference.sample import Sample
from nebc_bayes.inference.sampling import from_atoms
from nebc_bayes.inference.solved import require_room_for_labels
from nebc_bayes.ppl import joint_chain
from nebc_bayes.samplers.driver import run_chains
from nebc_bayes.samplers.schedule import Schedule


def sample_jointly(
    B: WalkLike,
    features: ArrayLike,
    y: MatrixLike,
    base: Program,
    alpha: float | Distribution | None,
    schedule: Schedule,
    classes: ArrayLike | None,
) -> Sample:
    walk, dropped = read_walk(B)
    size, num_classes = walk.shape[0], _num_classes(y, classes)
    codes, counts = read_given(y, size, num_classes)
    if (codes < 0).all():
        raise ValueError("No row is labelled, so there is nothing to learn the base from.")
    features = check_program(base, features, size, num_classes)
    require_room_for_labels(schedule, size)

    prior, warmup = _prior(alpha), schedule.num_warmup
    data = joint_chain.prepare(walk, features, codes, counts, prior, base, num_classes, warmup)
    run = run_chains(joint_chain.SAMPLER, data, schedule, walk.dot)
    sites = run.kept["sites"]
    drawn = sites.pop("alpha") if isinstance(data.alpha, Distribution) else float(data.alpha)
    flat = jax.tree.map(lambda draws: draws.reshape(-1, *draws.shape[2:]), sites)
    learned = ProgramBase(features, flat, base, num_classes)
    names = read_classes(classes, num_classes)
    problem = Problem(walk, dropped, learned, codes, names, None, counts)
    posterior = from_atoms("joint", problem, drawn, run, schedule, [])
    return replace(posterior, parameters=sites | run.kept["deterministic"]).warn_of_problems()


def _num_classes(y: MatrixLike, classes: ArrayLike | None) -> int:
    if classes is not None:
        count = np.size(classes)
    else:
        count = np.shape(y)[1] if np.ndim(y) == 2 else int(np.asarray(y).max()) + 1
    return check_count(count, "The number of classes", minimum=2)


def _prior(alpha: float | Distribution | None) -> float | Distribution:
    if alpha is None:
        return joint_chain.default_alpha_prior()
    if isinstance(alpha, Distribution):
        return alpha
    if check_alpha(alpha) == 0:
        raise ValueError("Joint sampling needs a positive alpha. Try a small one, such as 0.01.")
    return np.float64(alpha)
