"""What share of the predictions is right?

The model's own draws are too sure of the answer, and a few held-out labels too noisy, so the law
is an equal mixture of the two.
"""

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import expit, logit

from nebc_bayes.calibration.held_out_labels import HeldOutLabels
from nebc_bayes.inference.probability_draws import equal_tails
from nebc_bayes.inference.sample import Sample


def expected_accuracy(sample: Sample, level: float) -> pd.Series:
    rows = sample.unlabelled
    if not rows.size:
        raise ValueError("Every row is labelled, so there is no prediction to be right about.")
    probs = sample.proba[rows]
    predicted, mean = probs.argmax(axis=1), probs.max(axis=1).mean()
    draws = np.array([(draw[rows] == predicted).mean() for draw in sample.label_draws])
    if sample.held_out is not None:
        rng = np.random.default_rng([sample.seed, 6])
        rates = hit_rates(sample.held_out, sample.drawn_counts() / len(rows), mean, rng)
        draws = np.append(draws, rng.binomial(len(rows), rates) / len(rows))
        mean = (mean + rates.mean()) / 2
    lower, upper = equal_tails(draws, level)
    return pd.Series({"mean": mean, "lower": lower, "upper": upper})


def hit_rates(
    labels: HeldOutLabels, shares: Float[np.ndarray, "S K"], own: float, rng: np.random.Generator
) -> Float[np.ndarray, " S"]:
    """Draw the accuracy from the held-out hits. Labels picked per class tell each class's alone."""
    groups = labels.classes
    if labels.design != "per_class" or not len(groups):
        groups, shares = np.zeros_like(groups), np.ones((len(shares), 1))
    size = shares.shape[1]
    hits, misses = (np.bincount(groups, h, size) for h in (labels.hits, ~labels.hits))
    prior = (labels.prior_weight * np.array([own, 1 - own]) + 0.5) / size
    rates = (shares * rng.beta(hits + prior[0], misses + prior[1], shares.shape)).sum(axis=1)
    if labels.design != "chosen" or not len(groups):
        return rates.clip(0, 1)
    # Chosen rows are harder or easier than the rest. They tell by what factor the model misjudges
    # the odds of an error, and that only roughly.
    expected = (labels.probs.max(axis=1).sum() + prior[0]) / (len(groups) + prior.sum())
    shift = logit(rates) - logit(expected) + rng.normal(0, labels.error_spread, len(rates))
    return expit(logit(np.clip(own, 1e-3, 1 - 1e-3)) + shift)
