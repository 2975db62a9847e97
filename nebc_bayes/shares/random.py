"""Offsets when labels are a random sample: prediction-powered inference, by a Bayesian bootstrap.

    shares = the unlabelled rows' mean prediction + the mean of (label - its held-out prediction)

The samplers add the noise of drawing each row's label, so it is not counted here.
"""

import numpy as np
from jaxtyping import Float

from nebc_bayes.bases.draws import mean_probs
from nebc_bayes.shares.constants import Constants
from nebc_bayes.shares.matching import matching_offsets
from nebc_bayes.shares.sources import Sources

_UNSEEN_ERRORS = 2.0  # the weight, in labels, of errors that no label has shown
_LARGEST_OFFSET = 2.0  # so that an unlikely share cannot overturn clear rows
_MAX_RESIDUALS = 2_000
_SMALLEST_SHARE = 0.05  # of the predicted one


def random_offsets(
    sources: Sources,
    residuals: Float[np.ndarray, "n K"],
    num_draws: int,
    rng: np.random.Generator,
    constants: Constants,
) -> Float[np.ndarray, "draws K"]:
    errors = bootstrap_errors(residuals, _UNSEEN_ERRORS, num_draws, rng)
    errors += (constants.widening - 1) * (errors - errors.mean(axis=0))
    predicted = sources.weights @ mean_probs(sources.base) + 1e-6
    shares = np.maximum(predicted + errors, _SMALLEST_SHARE * predicted)
    shares /= shares.sum(axis=1, keepdims=True)
    tolerance = 0.05 * shares.std(axis=0)
    return matching_offsets(sources.base, sources.weights, shares, tolerance, _LARGEST_OFFSET)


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
