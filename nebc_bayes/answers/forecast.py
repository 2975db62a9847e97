"""What would another batch of labels add?

The batch's own errors are put right. Of the other rows' errors it removes the share

    learning rate × batch / (labels + batch)

as on a learning curve that falls with a power of the number of labels.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from nebc_bayes.answers.accuracy import expected_accuracy
from nebc_bayes.answers.constants import CONSTANTS, AnswerConstants
from nebc_bayes.inference.fit import Fit


class Outlook(NamedTuple):
    """What a forecast rests on, as shares of the rows that are unlabelled now."""

    error: float
    corrected: float  # the errors inside the batch
    learnable: float  # the others that it would remove at a learning rate of 1
    noise: float  # the scale of the forecast's own error

    def gain(self, constants: AnswerConstants) -> float:
        return self.corrected + constants.learning_rate * self.learnable


def forecast(fit: Fit, batch: int, level: float) -> pd.Series:
    now = expected_accuracy(fit.posterior, level)
    ahead = outlook(fit, batch, 1 - now["mean"])
    gain = ahead.gain(CONSTANTS)
    margin = ndtri((1 + level) / 2) * CONSTANTS.gain_spread * ahead.noise
    bounds = np.clip([gain - margin, gain + margin], -now["mean"], max(1 - now["lower"], gain))
    if batch >= len(fit.posterior.unlabelled):
        bounds = np.array([1 - now["upper"], 1 - now["lower"]])
    index = ["accuracy", "lower", "upper", "gain", "gain_lower", "gain_upper"]
    return pd.Series([now["mean"], now["lower"], now["upper"], gain, *bounds], index)


def outlook(fit: Fit, batch: int, error: float) -> Outlook:
    posterior, rows = fit.posterior, fit.posterior.unlabelled
    doubts = np.sort(1 - posterior.proba.max(axis=1)[rows])[::-1] + 1e-12
    inside = doubts[:batch].sum() / doubts.sum()
    step = batch / (len(fit.rows.y) - len(rows) + batch)
    return Outlook(error, error * inside, error * step * (1 - inside), error**0.5 * step)
