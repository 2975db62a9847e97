"""Shares by the adjusted count, for labels picked per class once there are enough of them.

    share_k = (mean p_k on unlabelled rows - on other classes) / (on class k - on other classes)

The last three means come from held-out labels. This is noisier than the case-control likelihood,
but that is biased wherever the base is not calibrated, and more labels do not cure it.
"""

import numpy as np
from jaxtyping import Float, Int

_SMALLEST_SHARE = 1e-3  # of an even one


def adjusted_shares(
    predicted: Float[np.ndarray, " K"],
    classes: Int[np.ndarray, " L"],
    probs: Float[np.ndarray, "L K"],
    widening: float,
    count: int,
    rng: np.random.Generator,
) -> Float[np.ndarray, "count K"] | None:
    """Draw shares, or return None if the held-out labels tell less of them than a guess."""
    size, counts = len(predicted), np.bincount(classes, minlength=len(predicted))
    if counts.min() < 2:
        return None
    means = np.array([probs[classes == k].mean(axis=0) for k in range(size)])
    variances = np.array([probs[classes == k].var(axis=0, ddof=1) for k in range(size)])
    # Each class also gets half a label that is taken for another, for errors not yet seen.
    unseen, wrong = 0.5 / (counts[:, None] + 0.5), (1 - np.eye(size)) / (size - 1)
    variances += unseen * (wrong - 2 * wrong * means + means**2)
    means += unseen * (wrong - means)
    elsewhere = (predicted @ means - predicted * means.diagonal()) / (1 - predicted + 1e-9)
    contrast = np.maximum(means.diagonal() - elsewhere, 1e-6)
    center = ((predicted - elsewhere) / contrast).clip(0, 1)
    error = np.sqrt((center / max(center.sum(), 1e-9)) ** 2 / counts @ variances) / contrast
    if error.mean() > 0.25 / size or not center.any():  # 90% would span nearly an even share
        return None
    noise = rng.standard_normal((count, size))
    noise = (noise - noise.mean(axis=1, keepdims=True)) * np.sqrt(size / (size - 1))  # sums to 0
    shares = np.maximum(center + widening * error * noise, _SMALLEST_SHARE / size)
    return shares / shares.sum(axis=1, keepdims=True)
