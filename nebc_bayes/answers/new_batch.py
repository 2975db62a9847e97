"""What are the classes' shares π in a later batch, whose mix may have changed?

If each class looks as it did, the batch's mean prediction is q = π A, where row k of A is the mean
prediction of class k's rows: the probabilistic adjusted count. Each imputation of the fitted rows
gives an A, and is solved for π by least squares, with noise on q and a draw from π's Dirichlet(1)
prior. The batch's confidence and novelty must follow from the same π, which checks the assumption.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.optimize import nnls

from nebc_bayes._messages import warn
from nebc_bayes.answers import novelty
from nebc_bayes.answers.imputation import impute, intervals
from nebc_bayes.inference.fit import Fit

_NOVEL = 0.97
_SAMPLES = 2  # A batch's rows repeat and cluster, so it errs as much again as the fitted sample.
_STANDARD_ERRORS, _SLACK = 3, 0.05  # New rows are answered a little differently from fitted ones.


def batch_totals(answers: pd.DataFrame) -> Float[np.ndarray, " K+3"]:
    """Sum a table of `results`. The totals of a batch's pieces add up."""
    return _signs(answers.filter(regex="^p_").to_numpy(), answers["novelty"] > _NOVEL).sum(axis=0)


def tag_totals(answers: pd.DataFrame) -> Float[np.ndarray, "tags 5"]:
    """Tags have no novelty, so the rows that lie far out stand for the novel ones."""
    each = (np.column_stack([1 - p, p]) for p in answers.filter(regex="^p_").to_numpy().T)
    return np.array([_signs(probs, answers["far"]).sum(axis=0) for probs in each])


def _signs(probs: np.ndarray, novel: np.ndarray) -> Float[np.ndarray, "n K+3"]:
    return np.column_stack([probs, probs.max(axis=1), novel, np.ones(len(probs))])


def shares_of(
    fits: Sequence[Fit], tags: np.ndarray | None, totals: Any, level: float
) -> pd.DataFrame:
    """Return the shares of the classes of one fit, or those of the `tags`."""
    if tags is None:
        return _shares(fits[0], totals, level)
    each = zip(fits, totals, tags.tolist(), strict=True)
    shares = [_shares(fit, own, level, tag).loc[1] for fit, own, tag in each]
    return pd.DataFrame(shares, pd.Index(tags, name="tag"))


def _shares(fit: Fit, totals: np.ndarray, level: float, tag: Hashable = None) -> pd.DataFrame:
    trace, size = fit.posterior, len(fit.rows.classes)
    rows, labels = trace.unlabelled, trace.held_out or fit.label_check
    probs = fit.proba[rows]
    if labels.probs is not None:
        rows, probs = np.append(rows, labels.rows), np.vstack([probs, labels.probs])
    if not len(rows) or not totals[-1]:
        raise ValueError("The batch needs rows, and the fit unlabelled rows or held-out labels.")
    novel = novelty.of_fitted_rows(fit) > _NOVEL if tag is None else fit.rows.graph.far
    seen, signs = totals / totals[-1], _signs(probs, novel[rows])
    sums = np.array([(y[rows] == np.arange(size)).T @ signs for y in impute([trace], [])])
    sums += 1e-9 * signs.mean(axis=0)  # for a class that a draw leaves empty
    means, sizes = sums / sums[..., -1:], sums[..., -1].mean(axis=0)
    # The noise of q, and of A as a sample of its classes.
    within = (signs.T @ signs - (sums.swapaxes(1, 2) @ means).mean(axis=0)) / len(rows)
    noise = within * (1 / totals[-1] + _SAMPLES * seen[:size] ** 2 @ (1 / (sizes + 1)))
    spread = (noise + np.cov(seen[:size] @ means, rowvar=False))[:size, :size]
    whiten = np.linalg.inv(np.linalg.cholesky(spread + 1e-8 * np.eye(size)))
    rng, firmness = np.random.default_rng([trace.seed, 23]), np.sqrt(size * (size + 1))
    noisy = rng.multivariate_normal(seen, noise, len(means), check_valid="ignore")
    shares = rng.dirichlet(np.ones(size), len(means))
    for share, A, q in zip(shares, means[..., :size], noisy[:, :size], strict=True):
        design = np.vstack([whiten @ A.T, firmness * np.eye(size)])
        share[:] = nnls(design, np.append(whiten @ q, firmness * share))[0]
    shares /= shares.sum(axis=1, keepdims=True)
    misfit = noisy - np.einsum("sk,ski->si", shares, means)
    if (np.abs(misfit.mean(axis=0)) > _STANDARD_ERRORS * misfit.std(axis=0) + _SLACK).any():
        what = "its classes' shares" if tag is None else f"its shares with and without {tag!r}"
        warn(
            f"The batch differs from the fitted rows by more than {what}, so those "
            f"may be wrong: {seen[-2]:.0%} of its rows are novel, and the mean confidence is "
            f"{seen[-3]:.0%}. Label some of its rows at random, and fit with them."
        )
    return intervals(shares, level, pd.Index(fit.rows.classes, name="class"))
