"""What are the classes' shares π in a later batch, whose mix may have changed?

If each class looks as it did, the batch's mean prediction is q = π A, where row k of A is the mean
prediction of class k's rows: the probabilistic adjusted count. Each imputation of the fitted rows
gives an A, and is solved for π by least squares, with noise on q and a draw from π's Dirichlet(1)
prior. The batch's confidence and novelty must follow from the same π, which checks the assumption.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from nebc_bayes._messages import warn
from nebc_bayes.answers import novelty
from nebc_bayes.answers.imputation import impute, intervals
from nebc_bayes.inference.fit import Fit

_NOVEL = 0.97
_SAMPLES = 2  # A batch's rows repeat and cluster, so it errs as much again as the fitted sample.
_STANDARD_ERRORS, _SLACK = 3, 0.05  # New rows are answered a little differently from fitted ones.


def batch_totals(answers: pd.DataFrame) -> dict[str, float]:
    """Sum a table of `results`, which may be Dask's. The totals of a batch's pieces add up."""
    probs = answers[[name for name in answers.columns if name.startswith("p_")]]
    signs = probs.assign(sure=probs.max(axis=1), novel=answers["novelty"] > _NOVEL, rows=1)
    return dict(zip(signs.columns, np.asarray(signs.sum(), float), strict=True))


def batch_shares(fit: Fit, totals: Mapping[str, float], level: float) -> pd.DataFrame:
    sample, size = fit.posterior, len(fit.rows.classes)
    rows, labels = sample.unlabelled, sample.held_out or fit.label_check
    probs = fit.proba[rows]
    if labels.probs is not None:
        rows, probs = np.append(rows, labels.rows), np.vstack([probs, labels.probs])
    if not len(rows) or not totals["rows"]:
        raise ValueError("The batch needs rows, and the fit unlabelled rows or held-out labels.")
    names = [*(f"p_{name}" for name in fit.rows.classes.tolist()), "sure", "novel", "rows"]
    seen = np.array([totals[name] for name in names]) / totals["rows"]
    novel = novelty.of_fitted_rows(fit)[rows] > _NOVEL
    signs = np.column_stack([probs, probs.max(axis=1), novel, np.ones(len(rows))])
    sums = np.array([(y[rows] == np.arange(size)[:, None]) @ signs for y in impute(sample, [])])
    sums += 1e-9 * signs.mean(axis=0)  # for a class that a draw leaves empty
    means, sizes = sums / sums[..., -1:], sums[..., -1].mean(axis=0)
    # The noise of q, and of A as a sample of its classes.
    within = (signs.T @ signs - (sums.swapaxes(1, 2) @ means).mean(axis=0)) / len(rows)
    noise = within * (1 / totals["rows"] + _SAMPLES * seen[:size] ** 2 @ (1 / (sizes + 1)))
    spread = (noise + np.cov(seen[:size] @ means, rowvar=False))[:size, :size]
    whiten = np.linalg.inv(np.linalg.cholesky(spread + 1e-8 * np.eye(size)))
    rng, firmness = np.random.default_rng([sample.seed, 23]), np.sqrt(size * (size + 1))
    noisy = rng.multivariate_normal(seen, noise, len(means), check_valid="ignore")
    shares = rng.dirichlet(np.ones(size), len(means))
    for share, A, q in zip(shares, means[..., :size], noisy[:, :size], strict=True):
        design = np.vstack([whiten @ A.T, firmness * np.eye(size)])
        share[:] = nnls(design, np.append(whiten @ q, firmness * share))[0]
    shares /= shares.sum(axis=1, keepdims=True)
    misfit = noisy - np.einsum("sk,ski->si", shares, means)
    if (np.abs(misfit.mean(axis=0)) > _STANDARD_ERRORS * misfit.std(axis=0) + _SLACK).any():
        warn(
            f"The batch differs from the fitted rows by more than its classes' shares, so those "
            f"may be wrong: {seen[-2]:.0%} of its rows are novel, and the mean confidence is "
            f"{seen[-3]:.0%}. Label some of its rows at random, and fit with them."
        )
    return intervals(shares, level, pd.Index(fit.rows.classes, name="class"))
