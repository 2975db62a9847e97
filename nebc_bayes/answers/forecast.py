"""What would another batch of labels add?

The batch's own errors are put right. Of the other rows' errors it removes

    (a × error + b × reducible error) × batch / (labels + batch)

as on a learning curve that falls with a power of the number of labels. The reducible error is what
the posterior expects to vanish if the class probabilities were known.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import ndtr, ndtri

from nebc_bayes.answers.constants import AnswerConstants
from nebc_bayes.answers.record import Fit
from nebc_bayes.posterior.queries import margins, num_searched


class Outlook(NamedTuple):
    """What a forecast rests on, as shares of the rows that are unlabelled now."""

    error: float
    corrected: float  # the errors inside the batch
    learnable: Float[np.ndarray, " 2"]  # the formula's two terms, before a and b
    noise: float  # the scale of the forecast's own error

    def gain(self, constants: AnswerConstants) -> float:
        return min(self.corrected + float(self.learnable @ constants.learning_rates), self.error)


def forecast(fit: Fit, batch: int, level: float) -> pd.Series:
    now = fit.posterior.expected_accuracy(level)
    ahead = outlook(fit, batch, 1 - now["mean"])
    gain = ahead.gain(fit.constants)
    margin = ndtri((1 + level) / 2) * fit.constants.gain_spread * ahead.noise
    bounds = np.clip([gain - margin, gain + margin], -now["mean"], max(1 - now["lower"], gain))
    if batch >= len(fit.posterior.unlabelled):
        bounds = np.array([1 - now["upper"], 1 - now["lower"]])
    index = ["accuracy", "lower", "upper", "gain", "gain_lower", "gain_upper"]
    return pd.Series([now["mean"], now["lower"], now["upper"], gain, *bounds], index)


def outlook(fit: Fit, batch: int, error: float) -> Outlook:
    posterior, rows = fit.posterior, fit.posterior.unlabelled
    doubts = np.sort(1 - posterior.proba.max(axis=1)[rows])[::-1] + 1e-12
    inside = doubts[:batch].sum() / doubts.sum()
    count = min(num_searched(posterior), len(rows))
    leads = margins(posterior, np.random.default_rng(posterior.seed).choice(rows, count, False))
    # E max(0, -margin) for a normal margin: what knowing it would gain over acting on its mean.
    z = leads.mean / leads.sd
    reducible = np.mean(leads.sd * (np.exp(-z * z / 2) / np.sqrt(2 * np.pi) - z * ndtr(-z)))
    step = batch / (len(fit.rows.y) - len(rows) + batch)
    learnable = np.array([error, reducible]) * step * (1 - inside)
    return Outlook(error, error * inside, learnable, float(np.sqrt(error) * step))
