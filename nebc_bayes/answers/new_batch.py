"""What are the classes' shares π in a later batch, whose mix may have changed?

If each class looks as it did, the batch's mean prediction is q = π A, where row k of A is the mean
prediction of class k's rows: the probabilistic adjusted count. Each imputation of the fitted rows
gives an A, and is solved for π by least squares, with noise on q and a draw from π's Dirichlet(1)
prior. The batch's confidence and novelty must follow from the same π, which checks the assumption.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.optimize import nnls

from nebc_bayes.answers import novelty
from nebc_bayes.answers.imputation import impute, intervals
from nebc_bayes.answers.later_rows import with_equal_votes
from nebc_bayes.answers.new_rows import new_proba
from nebc_bayes.bases.protocol import NewRows
from nebc_bayes.inference.fit import Fit

SAMPLE = 20_000  # rows that stand for a larger batch
_NOVEL = 0.97
_SAMPLES = 2  # A batch's rows repeat and cluster, so it errs as much again as the fitted sample.
_DRIFT = 0.005  # the variance of a class's mean prediction on new rows, over that of one row's
_STANDARD_ERRORS, _SLACK = 3, 0.05  # New rows are answered a little differently from fitted ones.


class Shares(NamedTuple):
    table: pd.DataFrame
    misfit: str  # what no mix of the classes explains, if anything


def _signs(probs: np.ndarray, novel: np.ndarray) -> Float[np.ndarray, "n K+3"]:
    return np.column_stack([probs, probs.max(axis=1), novel, np.ones(len(probs))])


def shares_of(fit: Fit, new_rows: NewRows, level: float, is_tag: bool) -> Shares:
    """Tags have no novelty, so there the rows that lie far out stand for the novel ones."""
    trace, size = fit.posterior, len(fit.rows.classes)
    rows, labels = trace.unlabelled, trace.held_out or fit.label_check
    new_rows, with_fewer_votes = with_equal_votes(fit, new_rows)
    probs = (fit.proba if with_fewer_votes is None else with_fewer_votes)[rows]
    if labels.probs is not None and with_fewer_votes is None:
        rows, probs = np.append(rows, labels.rows), np.vstack([probs, labels.probs])
    if not len(rows):
        raise ValueError("The fit has no unlabelled rows or held-out labels to compare a batch to.")
    novel, is_new = fit.rows.graph.far, new_rows.attachment.far
    if not is_tag:
        novel = novelty.of_fitted_rows(fit) > _NOVEL
        is_new = novelty.of_new_rows(fit, new_rows.attachment) > _NOVEL
    seen = _signs(new_proba(fit, new_rows, exact=False), is_new).mean(axis=0)
    signs = _signs(probs, novel[rows])
    sums = np.array([(y[rows] == np.arange(size)).T @ signs for y in impute([trace], [])])
    sums += 1e-9 * signs.mean(axis=0)  # for a class that a draw leaves empty
    means, sizes = sums / sums[..., -1:], sums[..., -1].mean(axis=0)
    # The noise of q, and of A as a sample of its classes.
    within = (signs.T @ signs - (sums.swapaxes(1, 2) @ means).mean(axis=0)) / len(rows)
    noise = within * (1 / len(is_new) + _SAMPLES * seen[:size] ** 2 @ (1 / (sizes + 1)) + _DRIFT)
    # A fit that seems never to err may still do so on as many rows as its labels cannot show.
    unseen = np.diag(seen[:size]) - np.outer(seen[:size], seen[:size])
    noise[:size, :size] += unseen * (2 / max(np.sum(fit.observed.informed), 20)) ** 2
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
    differs = np.abs(misfit.mean(axis=0)) > _STANDARD_ERRORS * misfit.std(axis=0) + _SLACK
    told = f"{seen[-2]:.0%} of its rows are novel, and the mean confidence is {seen[-3]:.0%}"
    table = intervals(
        shares @ fit.observed.covers.T, level, pd.Index(fit.observed.names, name="class")
    )
    return Shares(table, told * bool(differs.any()))
