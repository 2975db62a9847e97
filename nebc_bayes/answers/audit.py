"""Which rows make a random audit, and how many does a wanted width need?"""

import math

import numpy as np
from jaxtyping import Int
from scipy.special import ndtri

from nebc_bayes.inference.fit import Fit


def rows_to_audit(rows: Int[np.ndarray, " U"], count: int, seed: int) -> Int[np.ndarray, " count"]:
    """Draw some of the unlabelled `rows` at random. That needs no model."""
    return np.random.default_rng([seed, len(rows), 7]).permutation(rows)[:count]


def audit_size(fit: Fit, width: float, level: float) -> dict[str, int]:
    """Return how many random labels in all bring the intervals to this width, by the normal law.

    Each variance is the larger of what the model expects and what held-out labels show. Those of
    chosen labels are left aside, since such rows are the hard ones.
    """
    probs, labels = fit.posterior.proba[fit.posterior.unlabelled], fit.posterior.held_out
    if not len(probs):
        return {"class_shares": 0, "accuracy": 0}
    residual, accuracy = (probs * (1 - probs)).mean(axis=0), probs.max(axis=1).mean()
    if labels is not None and labels.design != "chosen" and len(labels.classes):
        errors = (labels.classes[:, None] == np.arange(len(residual))) - labels.probs
        residual = np.maximum(residual, errors.var(axis=0))
        accuracy = min(accuracy, max(np.mean(labels.probs.argmax(axis=1) == labels.classes), 0.5))

    def size(variance: float) -> int:
        # Solve width = 2 z √(variance / n + 1 / n²), whose second term is for errors not yet seen.
        target = (width / 2 / ndtri((1 + level) / 2)) ** 2
        return min(
            math.ceil((variance + np.sqrt(variance**2 + 4 * target)) / (2 * target)), len(probs)
        )

    return {"class_shares": size(residual.max()), "accuracy": size(accuracy * (1 - accuracy))}
