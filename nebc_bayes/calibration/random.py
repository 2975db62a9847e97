"""Offsets when labels are a random sample: prediction-powered inference, by a Bayesian bootstrap.

    shares = the unlabelled rows' mean prediction + the mean of (label - its held-out prediction)

The samplers add the noise of drawing each row's label, so it is not counted here.
"""

import numpy as np
from jaxtyping import Float, Int

from nebc_bayes.bases.draws import mean_probs
from nebc_bayes.bases.held_out import LabelCheck
from nebc_bayes.calibration.matching import matching_offsets
from nebc_bayes.calibration.offset_constants import Constants
from nebc_bayes.calibration.sources import Sources

_UNSEEN_ERRORS = 2.0  # the weight, in labels, of errors that no label has shown
_LARGEST_OFFSET = 2.0  # so that an unlikely share cannot overturn clear rows
_MAX_RESIDUALS = 2_000
_MOST_SHRINKAGE = 0.5  # standard errors, so that the intervals hold under a biased base too
_SMALLEST_SHARE = 0.05  # of the predicted one


def random_offsets(
    sources: Sources,
    y: Int[np.ndarray, " N"],
    check: LabelCheck,
    num_draws: int,
    rng: np.random.Generator,
    constants: Constants,
) -> Float[np.ndarray, "draws K"]:
    """`y` has the labels of the random sample alone."""
    predicted = sources.weights @ mean_probs(sources.base) + 1e-6
    residuals = held_out_residuals(y, check, predicted / predicted.sum())
    errors = bootstrap_errors(residuals, _UNSEEN_ERRORS, num_draws, rng)
    mean, limit = errors.mean(axis=0), _MOST_SHRINKAGE * errors.std(axis=0)
    # Few residuals are mostly noise, so the base's own shares have a say too.
    shrinkage = mean * constants.base_labels / (len(residuals) + constants.base_labels)
    errors = mean - shrinkage.clip(-limit, limit) + constants.widening * (errors - mean)
    shares = np.maximum(predicted + errors, _SMALLEST_SHARE * predicted)
    shares /= shares.sum(axis=1, keepdims=True)
    tolerance = 0.05 * shares.std(axis=0)
    return matching_offsets(sources.base, sources.weights, shares, tolerance, _LARGEST_OFFSET)


def held_out_residuals(
    y: Int[np.ndarray, " N"], check: LabelCheck, predicted: Float[np.ndarray, " K"]
) -> Float[np.ndarray, "n K"]:
    """Return each label less its held-out prediction.

    A class's only label cannot be held out. Leaving it aside would count the mass that the others
    give its class as pure error, so it is compared with the mean prediction.
    """
    rows = np.flatnonzero(y >= 0)
    residuals = np.tile(-predicted, (len(rows), 1))
    if check.probs is not None:
        residuals[np.isin(rows, check.rows)] = -check.probs[y[check.rows] >= 0]
    residuals[np.arange(len(rows)), y[rows]] += 1
    return residuals


def bootstrap_errors(
    residuals: Float[np.ndarray, "n K"], unseen: float, num_draws: int, rng: np.random.Generator
) -> Float[np.ndarray, "draws K"]:
    """Draw the mean residual. K more, (one-hot k) - 1/K, share the weight of `unseen` labels."""
    size, num_classes = residuals.shape
    mean, kept = residuals.mean(axis=0), rng.permutation(size)[:_MAX_RESIDUALS]
    weights = rng.standard_exponential((num_draws, len(kept)))
    # Beyond the limit, a part of the residuals has the variance of all and stands in for them.
    spread = np.sqrt(size / len(kept)) * (residuals[kept] - residuals[kept].mean(axis=0))
    total = weights.sum(axis=1, keepdims=True) * size / len(kept)
    extra = rng.standard_gamma(unseen / num_classes, (num_draws, num_classes))
    sums = total * mean + weights @ spread + extra - extra.mean(axis=1, keepdims=True)
    return sums / (total + extra.sum(axis=1, keepdims=True))
