"""Draws from the label model, by many short chains of Hamiltonian Monte Carlo, side by side.

They start from Laplace's approximation, whose precision is also their mass matrix. A Gibbs step
moves τ between the trajectories. All is in NumPy, so nothing is compiled.
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from nebc_bayes._numerics import blocks
from nebc_bayes.bases.pooled import normal_quantiles
from nebc_bayes.calibration.label_model import LabelModel
from nebc_bayes.calibration.laplace import NormalMixture, laplace
from nebc_bayes.calibration.priors import SHARE_SPREADS

_WARMUP, _KEPT, _LEAPS = 6, 8, 3  # trajectories of a chain, and the steps of each
_ACCEPTANCE = 0.75  # to which the warm-up tunes the steps' length
_BUDGET = 300_000  # chains × rows × classes
_FEWEST_CHAINS = 12
_USES = 2  # of one θ, each time with another λ and other deviations of the experts
_IN_CACHE = 2**18  # numbers


class Draws(NamedTuple):
    thetas: Float[np.ndarray, "count P"]
    acceptance: float  # the share of the trajectories that moved; 0 for Laplace's draws alone


def draw_parameters(model: LabelModel, count: int, rng: np.random.Generator) -> Draws:
    """Draw the θ that apply to unlabelled rows.

    The labels tell which θ suit the held-out scores, but the unlabelled rows are scored by the
    experts that saw every label. So each draw raises σ / π, the evidence that a row has for a
    class, to a log-normal power λ, whose uncertainty is in proportion to that of θ's own scale.
    """
    normals = laplace(model)
    powers = np.exp(model.carry_over * carry_over_sd(normals) * normal_quantiles(count, rng))
    thetas, acceptance = posterior_draws(model, normals, count, rng)
    log_shares = log_shares_of(model, thetas)
    thetas *= powers[:, None]
    thetas[:, -log_shares.shape[1] :] += (1 - powers[:, None]) * log_shares
    return Draws(thetas, acceptance)


def log_shares_of(model: LabelModel, thetas: np.ndarray) -> Float[np.ndarray, "S K"]:
    spans = blocks(len(thetas), _IN_CACHE // math.prod(model.population.scores.shape[1:]))
    return np.vstack([model.log_shares(thetas[span].astype(np.float32)) for span in spans])


def carry_over_sd(normals: NormalMixture) -> float:
    """Return the standard deviation of a common factor on θ. From 1/2 on, θ may as well be 0."""
    _, mean, precision = (part[normals.chances.argmax()] for part in normals)
    return float(max(mean @ precision @ mean, 4) ** -0.5)


def posterior_draws(
    model: LabelModel, normals: NormalMixture, count: int, rng: np.random.Generator
) -> Draws:
    """A model too large for the chains keeps the normal draws.

    It has many labels, which make it nearly normal, or very many classes.
    """
    roots = np.linalg.inv(np.linalg.cholesky(normals.precisions))  # noise @ root has their law
    _, size, rows = model.population.scores.shape
    room = _BUDGET // ((rows + len(model.classes)) * size)
    chains = (
        min(max(count // _KEPT // _USES, _FEWEST_CHAINS), room) if room >= _FEWEST_CHAINS else count
    )
    spread = rng.choice(len(roots), chains, p=normals.chances)
    thetas = normals.means[spread]
    for each in np.unique(spread):
        noise = rng.standard_normal((np.sum(spread == each), thetas.shape[1]))
        noise[1::2] = -noise[:-1:2]
        thetas[spread == each] += noise @ roots[each]
    if room < _FEWEST_CHAINS:
        return Draws(thetas, 0.0)

    densities = model.log_density(thetas := thetas.astype(np.float32))
    length, kept, moved = 1.2 * thetas.shape[1] ** -0.25, [], 0.0
    for sweep in range(-_WARMUP, _KEPT):
        spread = (densities + rng.gumbel(size=densities.shape)).argmax(axis=1)
        # Steps of unequal lengths let a chain leave a place where the density is steep.
        steps = roots[spread] * length * np.exp(rng.uniform(-1.2, 0.4, (chains, 1, 1)))
        proposed, gain = _trajectory(model, thetas, SHARE_SPREADS[spread], steps, rng)
        theirs = model.log_density(proposed)
        gain += (theirs - densities)[np.arange(chains), spread]
        accepted = -rng.standard_exponential(chains) < gain
        thetas[accepted], densities[accepted] = proposed[accepted], theirs[accepted]
        if sweep < 0:
            length *= np.exp(accepted.mean() - _ACCEPTANCE)
        else:
            kept.append(thetas.astype(float))
            moved += accepted.mean() / _KEPT
    return Draws(np.resize(rng.permutation(np.vstack(kept)), (count, thetas.shape[1])), moved)


def _trajectory(
    model: LabelModel,
    thetas: Float[np.ndarray, "S P"],
    spreads: Float[np.ndarray, " S"],
    steps: Float[np.ndarray, "S P P"],
    rng: np.random.Generator,
) -> tuple[Float[np.ndarray, "S P"], Float[np.ndarray, " S"]]:
    """Leap from random momenta. Return where that ends, and the kinetic energy that was lost."""
    first = momenta = rng.standard_normal(thetas.shape)
    for _ in range(_LEAPS):
        thetas = (thetas + np.einsum("sp,spq->sq", momenta, steps) / 2).astype(np.float32)
        momenta = momenta + np.einsum("spq,sq->sp", steps, model.slopes(thetas, spreads))
        thetas = (thetas + np.einsum("sp,spq->sq", momenta, steps) / 2).astype(np.float32)
    return thetas, (first**2 - momenta**2).sum(axis=1) / 2
