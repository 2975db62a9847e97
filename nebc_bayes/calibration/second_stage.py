"""The label model once more, with the fit as its only expert and an analysis's columns beside it.

    σ_ik ∝ exp(w f_ik + β_0k + Σ_d z_id β_dk),     w ~ Normal(1, ·),     β_dk ~ Normal(0, τ_d²)

f is the fit's log probability, held out on a labelled row. The levels of one category share their
τ, which is learned, so that small groups borrow from the rest. So do the squares and products of
the numbers, from a narrower prior. Levels may be hundreds, so all is sparse. The design
changes only β_0 (Prentice and Pyke, 1979), so this likelihood serves each one.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Float, Int
from numpy.typing import ArrayLike
from pandas.api.types import infer_dtype, is_list_like, is_numeric_dtype
from scipy.sparse.linalg import splu

from nebc_bayes.bases.softmax import SoftmaxRegression

# Set by judgement, as wide priors. A difference between two groups has an sd of 2.4 in log odds.
_WEIGHT_SD, _OFFSET_SD = 0.4, 1.4
_EFFECT_SD, _EFFECT_FREEDOM = 1.2, 2.0  # of the scaled inverse χ² prior on each τ²
_CURVE_SD, _CURVE_FREEDOM = 0.3, 1.0  # of the same for the squares and products
_CURVES, _MOST_MULTIPLIED, _LARGEST_Z = -1, 6, 3.0  # their term; columns; what a z-score is cut to
_MAX_STEPS, _LONGEST_STEP, _TOLERANCE = 20, 1.5, 0.02  # the last two in logits
_PROBES = 64  # draws that stand for the normal law while it is fitted


class Covariates(NamedTuple):
    z: sp.csr_array
    terms: Int[np.ndarray, " D"]  # whose τ each column takes. Term 0 is the constant.


def read_given(given: ArrayLike, size: int) -> Covariates:
    """Numbers become z-scores, and each level of a category gets a column. Missing is a level."""
    given = given.to_frame() if isinstance(given, pd.Series) else given
    table = pd.DataFrame(given if is_list_like(given) else [given]).infer_objects()
    if len(table) != size and table.shape != (0, 0):
        raise ValueError(
            f"given must have a row for each of the {size:,} fitted rows, labelled or not; got "
            f"shape {table.shape}. Pass the columns that the analysis uses, or [] if it uses none."
        )
    terms, numbers, switches = [sp.csr_array(np.ones((size, 1)))], [], []
    for name, cells in table.items():
        if is_numeric_dtype(column := _as_numbers(cells)) and column.nunique() > 2:
            values = pd.Series(column.to_numpy(float, na_value=np.nan))
            if np.isinf(values).any():
                raise ValueError(f"given[{name!r}] has an infinite value. Replace it, as by NaN.")
            numbers.append(((values - values.mean()) / values.std()).fillna(0).to_numpy())
            terms.append(sp.csr_array(numbers[-1][:, None]))
            column = values.isna()
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        if codes.any():
            terms.append(sp.csr_array((np.ones(size), (np.arange(size), codes))))
        switches += [2.0 * (codes - codes.mean())] if codes.max(initial=0) == 1 else []
    of_column = np.repeat(np.arange(len(terms)), [term.shape[1] for term in terms])
    numbers = [each.clip(-_LARGEST_Z, _LARGEST_Z) for each in numbers]
    curves = [each**2 for each in numbers]
    if len(numbers) + len(switches) <= _MOST_MULTIPLIED:
        curves += [first * second for first, second in combinations([*numbers, *switches], 2)]
    terms += [sp.csr_array((each - each.mean())[:, None]) for each in curves]
    return Covariates(
        sp.hstack(terms, "csr"), np.append(of_column, [_CURVES] * len(curves)).astype(int)
    )


def _as_numbers(column: pd.Series) -> pd.Series:
    """Dates, spans of time and decimals are numbers, in whatever type they come."""
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind in "biuf":
        return column
    match infer_dtype(cells := column.astype(object).where(column.notna(), None)):
        case "date" | "datetime" | "datetime64":
            return (pd.to_datetime(cells, utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
        case "timedelta" | "timedelta64":
            return pd.to_timedelta(cells).dt.total_seconds()
        case "period":
            return cells.map(lambda period: period.ordinal, "ignore").astype(float)
        case "decimal" | "mixed-integer-float":
            return cells.astype(float)
    return column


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
    term = np.append(0, np.repeat(np.where(terms == _CURVES, terms.max() + 1, terms), size))
    is_curve = np.arange(term.max() + 1) > terms.max()
    sds, freedom = np.where(
        is_curve, [[_CURVE_SD], [_CURVE_FREEDOM]], [[_EFFECT_SD], [_EFFECT_FREEDOM]]
    )
    by_row = sp.kron(sp.eye_array(labels), np.ones((1, size)), "csr")
    mean = np.concatenate([[1], start, np.zeros(len(term) - size - 1)])
    variance = np.where(term, sds[term], _OFFSET_SD) ** 2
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
        squares = freedom * sds**2 + np.bincount(term, theta**2)
        variance = np.where(term, (squares / (freedom + known))[term], variance)
    return theta + deviations(count).T
