"""The rule by which a model stored in format 1 ranked its queries, so that it keeps its answers."""

import numpy as np
from jaxtyping import Float, Int

from nebc_bayes.bases.draws import on_device
from nebc_bayes.posterior.record import Sample, spread_evenly

_MAX_CANDIDATES = 4_000
_NUM_DRAWS = 500


def rows_to_label(sample: Sample, count: int) -> Int[np.ndarray, " count"]:
    rows, base = sample.unlabelled, sample.problem.base
    count = min(count, len(rows))
    limit = max(min(_MAX_CANDIDATES, 10 * _MAX_CANDIDATES // base.shape[1]), count)
    if len(rows) > limit:
        rows = np.sort(np.random.default_rng(sample.seed).choice(rows, limit, replace=False))
    walk = sample.problem.walk[rows]
    if base.num_draws == 1:
        draws = list(sample.atoms().of_rows(walk))
    else:
        draw = on_device(base)
        draws = [walk @ draw(number) for number in spread_evenly(base.num_draws, _NUM_DRAWS)]
    return rows[_choose(np.array(draws, np.float32), count)]


def _choose(probs: Float[np.ndarray, "S R K"], count: int) -> Int[np.ndarray, " count"]:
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
