"""The label model once more, with the fit as its only expert and an analysis's columns beside it.

    σ_ik ∝ exp(w f_ik + β_0k + Σ_d z_id β_dk),     w ~ Normal(1, ·),     β_dk ~ Normal(0, τ_d²)

f is the fit's log probability, held out on a labelled row. The levels of one category share their
τ, which is learned, so that small groups borrow from the rest. They may be hundreds, so all is
sparse. The design changes only β_0 (Prentice and Pyke, 1979), so this likelihood serves each one.
"""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Float, Int
from numpy.typing import ArrayLike
from pandas.api.types import is_list_like, is_numeric_dtype
from scipy.sparse.linalg import splu

from nebc_bayes.bases.softmax import SoftmaxRegression

# Set by judgement, as wide priors. A difference between two groups has an sd of 2.4 in log odds.
_WEIGHT_SD, _OFFSET_SD = 0.4, 1.4
_EFFECT_SD, _EFFECT_FREEDOM = 1.2, 2.0  # of the scaled inverse χ² prior on each τ²
_MAX_STEPS, _LONGEST_STEP, _TOLERANCE = 20, 1.5, 0.02  # the last two in logits
_PROBES = 64  # draws that stand for the normal law while it is fitted


def read_given(given: ArrayLike, size: int) -> tuple[sp.csr_array, np.ndarray]:
    """Return z, and the term whose τ each of its columns takes. Term 0 is the constant.

    Numbers become z-scores, and each level of a category gets a column. Missing is a level.
    """
    table = pd.DataFrame(given if is_list_like(given) else [given]).infer_objects()
    if len(table) != size and table.shape != (0, 0):
        raise ValueError(
            f"given must have a row for each of the {size:,} fitted rows, labelled or not; got "
            f"shape {table.shape}. Pass the columns that the analysis uses, or [] if it uses none."
        )
    terms = [sp.csr_array(np.ones((size, 1)))]
    for name, column in table.items():
        if column.dtype.kind in "mM":
            column = (column - column.min()).dt.total_seconds()
        if is_numeric_dtype(column) and column.nunique() > 2:
            numbers = pd.Series(column.to_numpy(float, na_value=np.nan))
            if np.isinf(numbers).any():
                raise ValueError(f"given[{name!r}] has an infinite value. Replace it, as by NaN.")
            scores = ((numbers - numbers.mean()) / numbers.std()).fillna(0)
            terms.append(sp.csr_array(scores.to_numpy()[:, None]))
            column = numbers.isna()
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        if codes.any():
            terms.append(sp.csr_array((np.ones(size), (np.arange(size), codes))))
    widths = [term.shape[1] for term in terms]
    return sp.hstack(terms, "csr"), np.repeat(np.arange(len(terms)), widths)


def draw_coefficients(
    regression: SoftmaxRegression,
    classes: Int[np.ndarray, " n"],
    powers: Float[np.ndarray, " n"],
    terms: Int[np.ndarray, " D"],
    start: Float[np.ndarray, " K"],
    count: int,
    seed: int,
) -> Float[np.ndarray, "count P"]:
    """Draw (w, β) from the normal law nearest the posterior. `start` is β_0's prior mean.

    Newton's steps average σ over that law (Opper and Archambeau, 2009), since draws around the
    mode would inflate every rare class. They alternate with MacKay's rule for τ.
    """
    labels, size, design = len(classes), len(start), regression.design_matrix()
    term = np.append(0, np.repeat(terms, size))
    by_row = sp.kron(sp.eye_array(labels), np.ones((1, size)), "csr")
    mean = np.concatenate([[1], start, np.zeros(len(term) - size - 1)])
    variance = np.where(term, _EFFECT_SD, _OFFSET_SD) ** 2
    variance[0], theta, probes = _WEIGHT_SD**2, mean.copy(), np.zeros((len(term), 1))

    def deviations(count: int) -> Float[np.ndarray, "P count"]:
        """Solve for random slopes whose covariance is the curvature, in mirrored pairs."""
        rng = np.random.default_rng(seed)
        noise = rng.standard_normal((labels * size, -(-count // 2)), np.float32)
        noise *= np.sqrt(weights * probs).reshape(-1, 1)
        slope = design.T @ noise - expected.T @ (by_row @ noise)
        half = factor.solve(slope + rng.standard_normal(slope.shape) / np.sqrt(variance)[:, None])
        return np.hstack([half, -half])[:, :count]

    for _ in range(_MAX_STEPS):
        drawn = regression.probabilities((theta + probes.T).astype("f4")).T
        probs = drawn.mean(axis=2, dtype=float)
        # A label tells less, the more its σ varies from draw to draw.
        unsure = 1 + 1e-5 - (probs**2).sum(axis=1)
        weights = (powers * (1 - drawn.var(axis=2).sum(axis=1) / unsure).clip(0))[:, None]
        expected = by_row @ (design * probs.reshape(-1, 1))
        curvature = design.T @ (design * (weights * probs).reshape(-1, 1))
        curvature -= expected.T @ (expected * weights)
        factor = splu(sp.csc_array(curvature + sp.diags_array(1 / variance)))
        errors = powers[:, None] * (np.eye(size)[classes] - probs)
        step = factor.solve(design.T @ errors.ravel() - (theta - mean) / variance)
        theta += step / max(np.abs(step).max() / _LONGEST_STEP, 1)
        probes = probes + (move := (deviations(_PROBES) - probes) / 2)  # a whole one may oscillate
        if max(np.abs(step).max(), move.std()) < _TOLERANCE:
            break
        known = np.bincount(term, (probes * (curvature @ probes)).mean(axis=1)).clip(0)
        squares = _EFFECT_FREEDOM * _EFFECT_SD**2 + np.bincount(term, theta**2)
        variance = np.where(term, (squares / (_EFFECT_FREEDOM + known))[term], variance)
    return theta + deviations(count).T
