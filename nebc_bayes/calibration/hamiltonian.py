"""Draws from the label model, by many short chains of Hamiltonian Monte Carlo, side by side.

They start from draws of Laplace's approximation, resampled by importance, and its precision is
their mass matrix. The trajectories repair what poor weights leave, and a Gibbs step moves τ between
them. All is in NumPy, so nothing is compiled.
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import logsumexp, softmax

from nebc_bayes._numerics import blocks
from nebc_bayes.bases.pooled import normal_quantiles
from nebc_bayes.calibration.label_model import LabelModel
from nebc_bayes.calibration.laplace import NormalMixture, laplace
from nebc_bayes.calibration.priors import SHARE_SPREADS

_WARMUP, _KEPT, _LEAPS = 5, 8, 3  # trajectories of a chain, and the steps of each
_ACCEPTANCE = 0.75  # to which the warm-up tunes the steps' length
_BUDGET = 300_000  # chains × rows × classes
_FEWEST_CHAINS, _STARTS = 12, 12  # the second are tried for each chain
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
    Under `per_class` each offset also moves by what is unknown of its class's own recall.
    """
    normals = laplace(model)
    powers = np.exp(model.carry_over * carry_over_sd(normals) * normal_quantiles(count, rng))
    thetas, acceptance = posterior_draws(model, normals, count, rng)
    log_shares = log_shares_of(model, thetas)
    thetas *= powers[:, None]
    thetas[:, -log_shares.shape[1] :] += (1 - powers[:, None]) * log_shares
    noise = np.array([normal_quantiles(count, rng) for _ in log_shares.T]).T
    noise *= recall_sds(model, normals)
    for under in () if model.per_class or model.members is None else sorted(model.members, key=sum):
        # The labels tell a parent's share, which its classes therefore keep.
        within = softmax(log_shares[:, under], axis=1)
        noise[:, under] -= logsumexp(noise[:, under], 1, within, keepdims=True)
    thetas[:, -log_shares.shape[1] :] += noise
    return Draws(thetas, acceptance)


def log_shares_of(model: LabelModel, thetas: np.ndarray) -> Float[np.ndarray, "S K"]:
    spans = blocks(len(thetas), _IN_CACHE // math.prod(model.population.scores.shape[1:]))
    return np.vstack([model.log_shares(thetas[span].astype(np.float32)) for span in spans])


def carry_over_sd(normals: NormalMixture) -> float:
    """Return the standard deviation of a common factor on θ. From 1/2 on, θ may as well be 0."""
    _, mean, precision = (part[normals.chances.argmax()] for part in normals)
    return float(max(mean @ precision @ mean, 4) ** -0.5)


def recall_sds(model: LabelModel, normals: NormalMixture) -> Float[np.ndarray, " K"]:
    """Return the binomial error of each class's log recall, if the shares rest on that.

    A share is then about the predicted one over the recall. The model has one w for all classes,
    and so takes their recalls to be alike, which a few labels of each cannot show. The shares
    rest on it if the labels were picked per class, and among siblings as far as they are coarse.
    """
    probs = model.population.probabilities(normals.means[normals.chances.argmax()])
    recall = min((probs**2).sum(axis=0).mean(), 1)
    exact = (model.scored + model.unscored)[: len(probs)] + 0.5
    return np.sqrt((1 / recall - 1) * (1 / exact - (not model.per_class) / model.counts).clip(0))


def posterior_draws(
    model: LabelModel, normals: NormalMixture, count: int, rng: np.random.Generator
) -> Draws:
    """A model too large for the chains keeps the normal draws.

    It has many labels, which make it nearly normal, or very many classes.
    """
    roots = np.linalg.inv(np.linalg.cholesky(normals.precisions))  # noise @ root has their law
    _, size, rows = model.population.scores.shape
    room = _BUDGET // ((rows + len(model.classes)) * size)
    if room < _FEWEST_CHAINS:
        return Draws(rng.permutation(_normal_draws(normals, roots, count, rng)[0]), 0.0)

    chains = min(max(count // _KEPT // _USES, _FEWEST_CHAINS), room)
    starts, spread, log_proposal = _normal_draws(normals, roots, _STARTS * chains, rng)
    densities = np.vstack([*map(model.log_density, np.split(starts.astype("f4"), _STARTS))])
    ratios = densities[np.arange(len(starts)), spread] - log_proposal
    # No start is taken twice, so that one large weight cannot put all the chains in one place.
    best = np.argsort(-ratios - rng.gumbel(size=len(starts)))[:chains]
    thetas, densities = starts[best].astype(np.float32), densities[best]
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


def _normal_draws(
    normals: NormalMixture, roots: Float[np.ndarray, "T P P"], count: int, rng: np.random.Generator
) -> tuple[Float[np.ndarray, "count P"], Int[np.ndarray, " count"], Float[np.ndarray, " count"]]:
    """Return draws of θ in mirrored pairs, the number of each one's τ, and their log density."""
    spread = rng.choice(len(roots), count, p=normals.chances)
    noise = rng.standard_normal((count, roots.shape[1]))
    noise[1::2], spread[1::2] = -noise[:-1:2], spread[:-1:2]
    thetas = normals.means[spread]
    for each in np.unique(spread):
        thetas[spread == each] += noise[spread == each] @ roots[each]
    peaks = np.log(normals.chances[spread]) - np.linalg.slogdet(roots)[1][spread]
    return thetas, spread, peaks - (noise**2).sum(axis=1) / 2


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
