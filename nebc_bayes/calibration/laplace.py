"""Draws from the label model: Laplace's approximation, corrected by importance sampling."""

from typing import NamedTuple

import numpy as np
import scipy.linalg as la
from jaxtyping import Float, Int
from scipy.special import softmax

from nebc_bayes._numerics import blocks
from nebc_bayes.bases.held_out import LEAST_PROBABILITY, likelihoods_of
from nebc_bayes.bases.pooled import normal_quantiles
from nebc_bayes.bases.softmax import Normal
from nebc_bayes.calibration.label_model import LabelModel

_MAX_STEPS = 30
_MAX_PROPOSALS = 8  # for each draw
_BUDGET = 10**7  # proposals × rows × classes that importance sampling may evaluate
_IN_CACHE = 2**18  # numbers
_LEAST_EFFECTIVE = 0.5  # the effective number of proposals, as a share of the draws wanted


class Expansion(NamedTuple):
    """The log posterior around one θ, without the Cauchy factor, and the shares there."""

    slope: Float[np.ndarray, " P"]
    curvature: Float[np.ndarray, "P P"]  # the expected information, which is positive
    log_shares: Float[np.ndarray, " K"]  # less their mean
    share_slopes: Float[np.ndarray, "K P"]


def draw_parameters(
    model: LabelModel, count: int, rng: np.random.Generator
) -> Float[np.ndarray, "count P"]:
    """Draw the θ that apply to unlabelled rows.

    The labels tell which θ suit the held-out scores, but the unlabelled rows are scored by the
    experts that saw every label. So each draw raises σ / π, the evidence that a row has for a
    class, to a log-normal power λ, whose uncertainty is in proportion to that of θ's own scale.
    """
    normal = laplace(model)
    spread = model.carry_over * carry_over_sd(normal)
    powers = np.exp(spread * normal_quantiles(count, rng))[:, None]
    thetas = posterior_draws(model, normal, count, rng)
    experts, size, rows = model.population.scores.shape
    spans = blocks(count, _IN_CACHE // (size * rows))
    log_shares = np.vstack([model.log_shares(thetas[span].astype(np.float32)) for span in spans])
    thetas *= powers
    thetas[:, experts:] += (1 - powers) * log_shares
    return thetas


def carry_over_sd(normal: Normal) -> float:
    """Return the standard deviation of a common factor on θ. From 1/2 on, θ may as well be 0."""
    return float(max(normal.mean @ normal.precision @ normal.mean, 4) ** -0.5)


def laplace(model: LabelModel) -> Normal:
    """Return the most probable θ and the curvature there, by Newton's method.

    The variance behind the Cauchy factor is estimated along the way by MacKay's rule, which allows
    for what is still unknown of the shares. The joint mode would pool them far too tightly.
    """
    theta, variance = model.prior.mean.astype(float), model.share_scale**2
    for _ in range(_MAX_STEPS):
        slope, curvature, log_shares, share_slopes = _expand(model, theta)
        precision = curvature + share_slopes.T @ share_slopes / variance
        factor = la.cho_factor(precision)
        step = la.cho_solve(factor, slope - log_shares @ share_slopes / variance)
        before = model.log_density(theta[None], variance)
        while model.log_density((theta + step)[None], variance) < before - 1e-9:
            step /= 2
        theta, last = theta + step, variance
        unknown = np.sum(share_slopes.T * la.cho_solve(factor, share_slopes.T)) / variance
        variance = (model.share_scale**2 + log_shares @ log_shares) / (len(log_shares) - unknown)
        if step @ precision @ step < 1e-3 and np.isclose(variance, last, rtol=0.02):
            break
    return Normal(theta, precision)


def _expand(model: LabelModel, theta: np.ndarray) -> Expansion:
    population, rest = model.population, model.population.probabilities(theta)
    labels = likelihoods_of(model.classes, len(rest))
    _, gradient, information = model.labelled.loss(theta, labels, model.powers)
    shares = rest.mean(axis=1) + LEAST_PROBABILITY
    members = rest / (shares * rest.shape[1])[:, None]  # p(row | class)
    share_slopes = population.by_class(members) - members @ population.by_row(rest)

    powers = model.class_powers
    slope = -gradient - powers @ share_slopes
    if model.per_class:  # Only the differences among the rows of one class carry information.
        between = (share_slopes.T * powers) @ share_slopes
        curvature = population.information(rest, powers[:, None] * members) - between
    else:
        curvature = information()
    log_shares, share_slopes = np.log(shares)[model.pooled], share_slopes[model.pooled]
    return Expansion(
        slope - model.prior.precision @ (theta - model.prior.mean),
        curvature + model.prior.precision,
        log_shares - log_shares.mean(),
        share_slopes - share_slopes.mean(axis=0),
    )


def posterior_draws(
    model: LabelModel, normal: Normal, count: int, rng: np.random.Generator
) -> Float[np.ndarray, "count P"]:
    """Propose from a Student law around the mode, and resample by importance.

    A model too large for that keeps the normal draws. It has many labels, which make it nearly
    normal, or many classes, among which the proposals would find nothing better.
    """
    width, rows = len(normal.mean), len(model.classes) + model.population.scores.shape[2]
    cost = rows * model.labelled.scores.shape[1]
    root = la.inv(la.cholesky(normal.precision))
    size = min(_BUDGET // cost, _MAX_PROPOSALS * count)
    if size < count:
        noise = rng.standard_normal((-(-count // 2), width))
        return normal.mean + rng.permutation(np.vstack([noise, -noise]))[:count] @ root.T

    freedom = width + 4
    noise = rng.standard_normal((size, width)) / np.sqrt(rng.chisquare(freedom, (size, 1)))
    proposals = (normal.mean + np.sqrt(freedom) * noise @ root.T).astype(np.float32)
    target = [model.log_density(proposals[span]) for span in blocks(size, _IN_CACHE // cost)]
    ratios = np.concatenate(target) + (freedom + width) / 2 * np.log1p((noise**2).sum(axis=1))
    return proposals[_resample(ratios, count, rng)].astype(float)


def _resample(
    log_ratios: np.ndarray, count: int, rng: np.random.Generator
) -> Int[np.ndarray, " count"]:
    """Resample systematically. Ratios that would leave few distinct draws are tempered first."""
    weights = softmax(log_ratios)
    while 1 / (weights @ weights) < _LEAST_EFFECTIVE * count:
        log_ratios = 0.8 * log_ratios
        weights = softmax(log_ratios)
    points = (rng.permutation(count) + rng.random()) / count
    return np.searchsorted(np.cumsum(weights[:-1]), points)
