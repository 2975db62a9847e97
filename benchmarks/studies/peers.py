"""The other ways to answer a study. Each returns the lower and upper bounds of 90% intervals."""

import numpy as np
from scipy.special import expit, ndtri

from benchmarks.kept import kept

Z = ndtri(0.95)


def logistic_fit(design, outcome):
    """Return the coefficients and their standard errors. A faint ridge keeps them finite."""
    theta, ridge = np.zeros(design.shape[1]), 1e-4 * np.eye(design.shape[1])
    for _ in range(30):
        probs = expit(design @ theta)
        covariance = np.linalg.inv((design.T * probs * (1 - probs)) @ design + ridge)
        theta += (step := covariance @ (design.T @ (outcome - probs) - ridge @ theta))
        if np.abs(step).max() < 0.01:
            break
    return theta, np.sqrt(np.diag(covariance))


def labels_alone(design, member, rows, rng):
    """Jeffreys' interval for the difference and Wald's for the slopes, times √(1 - n/N)."""
    counts = np.bincount(2 * design[rows, 1].astype(int) + member[rows], minlength=4) + 0.5
    draws = rng.beta(counts[3], counts[2], 4000) - rng.beta(counts[1], counts[0], 4000)
    slopes, errors = (part[1:] for part in logistic_fit(design[rows], member[rows]))
    centre = np.append(draws.mean(), slopes)
    reach = np.column_stack(
        [np.quantile(draws, [0.05, 0.95]) - draws.mean(), np.outer([-Z, Z], errors)]
    )
    return centre + reach * np.sqrt(1 - len(rows) / len(member))


def prediction_powered(design, member, rows, held_out, others, predicted):
    """PPI++ with its defaults. Each group's mean has an interval, and their errors add."""
    import ppi_py

    outcome, means = member[rows].astype(float), []
    for side in 0, 1:
        ours, theirs = design[rows, 1] == side, design[others, 1] == side
        means.append(np.ravel(ppi_py.ppi_mean_ci(outcome[ours], held_out[ours], predicted[theirs])))
    centre, width = np.mean(means, axis=1), np.ptp(means, axis=1)
    difference = centre[1] - centre[0] + np.hypot(*width) * np.array([-0.5, 0.5])
    try:
        slopes = ppi_py.ppi_logistic_ci(design[rows], outcome, held_out, design[others], predicted)
    except np.linalg.LinAlgError:  # A column separates the labels. The peer is not charged for it.
        slopes = np.full((2, 3), np.nan)
    return np.column_stack([difference, np.array(slopes)[:, 1:]])


@kept("quapy", "scikit-learn")
def quantifiers(X, classes):
    """Return QuaPy's EM and adjusted count, on its default logistic regression."""
    from quapy.method.aggregative import ACC, EMQ

    return {"QuaPy's EM": EMQ().fit(X, classes), "QuaPy's adjusted count": ACC().fit(X, classes)}
