"""Decisions that follow from a posterior: prediction sets, and which rows to label next."""

import numpy as np
from jaxtyping import Bool, Float, Int


def prediction_sets(probs: Float[np.ndarray, "N K"], level: float) -> Bool[np.ndarray, "N K"]:
    """Return each row's smallest set of classes with probability `level`. Ties all enter."""
    ordered = -np.sort(-probs, axis=1)
    last = (np.cumsum(ordered, axis=1)[:, :-1] < level - 1e-12).sum(axis=1)
    return probs >= np.take_along_axis(ordered, last[:, None], axis=1) - 1e-12


def choose_queries(probs: Float[np.ndarray, "S R K"], count: int) -> Int[np.ndarray, " count"]:
    """Choose rows whose labels would most reduce the variance of all rows' probabilities.

    `probs` holds posterior draws. Each pick is the best under a linear update by its label, and
    what that label would explain is then removed, so that the next pick is not redundant.
    """
    num_draws, _, num_classes = probs.shape
    mean = probs.mean(axis=0)
    spread = ((probs - mean) / np.sqrt(num_draws)).astype(np.float32).transpose(1, 0, 2)
    # The variance of a label given its probabilities, which no other label can remove.
    noise = (probs * (1 - probs)).mean(axis=0) + 1e-2 / num_classes
    chosen: list[int] = []
    for _ in range(count):
        flat = np.ascontiguousarray(spread.transpose(1, 0, 2)).reshape(num_draws, -1)
        # |Cov(everything, one entry)|², through the draws' Gram matrix.
        explained = (((flat @ flat.T) @ flat) * flat).sum(axis=0).reshape(mean.shape)
        gain = (explained / ((flat**2).sum(axis=0).reshape(mean.shape) + noise)).sum(axis=1)
        gain[chosen] = -np.inf
        chosen.append(int(gain.argmax()))
        # The square-root Kalman update of the draws.
        whitened = spread[chosen[-1]] / np.sqrt(noise[chosen[-1]])
        directions, sizes, _ = np.linalg.svd(whitened, full_matrices=False)
        shrink = (directions * (1 - 1 / np.sqrt(1 + sizes**2))).astype(np.float32)
        flat -= shrink @ (directions.T.astype(np.float32) @ flat)
        spread = flat.reshape(num_draws, -1, num_classes).transpose(1, 0, 2)
    return np.array(chosen, dtype=int)
