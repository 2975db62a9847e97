"""Laplace's approximation to the label model: a normal law of θ for each τ of its grid."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import softmax

from nebc_bayes.bases.held_out import LEAST_PROBABILITY, likelihoods_of
from nebc_bayes.calibration.label_model import LabelModel
from nebc_bayes.calibration.priors import SHARE_SPREADS

_MAX_STEPS = 20


class NormalMixture(NamedTuple):
    chances: Float[np.ndarray, " T"]
    means: Float[np.ndarray, "T P"]
    precisions: Float[np.ndarray, "T P P"]


class Expansion(NamedTuple):
    """The log posterior around one θ, without the shares' prior, and the shares there."""

    slope: Float[np.ndarray, " P"]
    curvature: Float[np.ndarray, "P P"]  # the expected information, which is positive
    gaps: Float[np.ndarray, " K"]
    gap_slopes: Float[np.ndarray, "K P"]


def laplace(model: LabelModel) -> NormalMixture:
    """Take Newton's steps under the likeliest τ. The last expansion serves every τ.

    τ is judged with θ integrated out. The joint mode would pool the shares far too tightly.
    """
    theta, firmness = model.prior.mean.astype(float), (model.share_scale * SHARE_SPREADS) ** -2
    for _ in range(_MAX_STEPS):
        slope, curvature, gaps, gap_slopes = _expand(model, theta)
        precisions = curvature + np.multiply.outer(firmness, gap_slopes.T @ gap_slopes)
        slopes = slope - np.outer(firmness, gaps @ gap_slopes)
        steps = np.linalg.solve(precisions, slopes[..., None])[..., 0]
        gains = (slopes * steps).sum(axis=1) - np.linalg.slogdet(precisions)[1]
        chances = softmax(model.log_share_prior(gaps) + gains / 2)
        best = chances.argmax()
        step, before = steps[best].copy(), model.log_density(theta[None])[0, best]
        while model.log_density((theta + step)[None])[0, best] < before - 1e-9:
            step /= 2
        found, theta = NormalMixture(chances, theta + steps, precisions), theta + step
        if step @ precisions[best] @ step < 1e-2:
            break
    return found._replace(means=found.means + theta - found.means[best])


def _expand(model: LabelModel, theta: np.ndarray) -> Expansion:
    population, rest = model.population, model.population.probabilities(theta)
    size, allowed = len(rest), model.covers[model.classes]
    coarse, labels = model.classes >= size, likelihoods_of(allowed > 0)
    _, gradient, information = model.labelled.loss(theta, labels, model.powers * ~coarse)
    shares = rest.mean(axis=1) + LEAST_PROBABILITY
    members = rest / (shares * rest.shape[1])[:, None]  # p(row | class)
    share_slopes = population.by_class(members) - members @ population.by_row(rest)

    powers, of_parents = np.split(model.class_powers, [size])
    between = (share_slopes.T * powers) @ share_slopes
    if model.per_class:  # Only the differences among the rows of one class carry information.
        curvature = population.information(rest, powers[:, None] * members) - between
    else:
        curvature = information() - between
    if model.members is not None:
        # A coarse label says nothing within its parent. Its score's square is the information.
        probs = model.labelled.probabilities(theta)
        scores = model.labelled.by_row(probs * (labels / (probs * labels).sum(axis=0) - 1))[coarse]
        parent_slopes = (model.members * shares) @ share_slopes / (model.members @ shares)[:, None]
        gradient = gradient - model.powers[coarse] @ scores + of_parents @ parent_slopes
        scores -= model.per_class * parent_slopes[model.classes[coarse] - size]
        curvature += (scores.T * model.powers[coarse]) @ scores
    return Expansion(
        -gradient - powers @ share_slopes - model.prior.precision @ (theta - model.prior.mean),
        curvature + model.prior.precision,
        model.gaps(np.log(shares)),
        share_slopes[model.pooled] - share_slopes[model.pooled].mean(axis=0),
    )
