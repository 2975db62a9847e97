"""What would another batch of labels add?

The batch's own errors are put right. The other rows gain

    learning rate × √error × batch / (labels + batch)

as on a learning curve that falls with a power of the number of labels. The root is there because
many errors mostly mean that the classes overlap, which no label mends. Each tag has such a curve,
and its gain counts on the rows whose other tags are right.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from nebc_bayes.inference.fit import Fit, unlabelled_rows

# `benchmarks/labelling.py` fits these two, and prints them when it is measured.
LEARNING_RATE = 0.126
GAIN_SPREAD = 0.055


class Outlook(NamedTuple):
    """What a forecast rests on, as shares of the rows that are unlabelled now."""

    error: float
    corrected: float  # the errors inside the batch
    learnable: float  # the others that it would remove at a learning rate of 1
    noise: float  # the scale of the forecast's own error

    def gain(self, learning_rate: float) -> float:
        return min(self.corrected + learning_rate * self.learnable, self.error)


def forecast(fits: Sequence[Fit], now: pd.Series, batch: int, level: float) -> pd.Series:
    """`now` has the `mean`, `lower` and `upper` accuracy that the posterior expects."""
    ahead = outlook(fits, batch, 1 - now["mean"])
    gain = ahead.gain(LEARNING_RATE)
    margin = ndtri((1 + level) / 2) * GAIN_SPREAD * ahead.noise
    bounds = np.clip([gain - margin, gain + margin], -now["mean"], max(1 - now["lower"], gain))
    if batch >= unlabelled_rows(fits).sum():
        bounds = np.array([1 - now["upper"], 1 - now["lower"]])
    index = ["accuracy", "lower", "upper", "gain", "gain_lower", "gain_upper"]
    return pd.Series([now["mean"], now["lower"], now["upper"], gain, *bounds], index)


def outlook(fits: Sequence[Fit], batch: int, error: float) -> Outlook:
    rows = unlabelled_rows(fits)
    confidence = np.array([fit.posterior.proba[rows].max(axis=1) for fit in fits])
    doubts = np.sort(1 - confidence.prod(axis=0))[::-1] + 1e-12
    inside, step = doubts[:batch].sum() / doubts.sum(), batch / (np.sum(~rows) + batch)
    parts = (1 - confidence).sum(axis=1) + 1e-12
    parts /= parts.sum()  # of the error, for each tag
    root = np.sqrt(1 - (1 - error) ** parts) @ (1 - error) ** (1 - parts)
    return Outlook(error, error * inside, root * step * (1 - inside), (root * step) ** 0.5)
