"""A statistic's interval, from its values on the imputations.

The imputations may lack a relation that the statistic looks for. So it is checked on the labels,
which are imputed from their held-out scores. With n labelled and U unlabelled rows,

    δ = (U / n) · [T(imputed on U, true on L) − T(imputed on U, imputed on L)]

T + δ is right to first order whatever the imputations lack, but it is noisier than T. So a draw
takes its own δ with the odds (sd T / s) · exp(z² / 2), where s is the sd of T + δ and z is the mean
of δ over s. The first factor, at most 1, spares a statistic that the labels can hardly check.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from nebc_bayes._messages import warn
from nebc_bayes.answers.imputation import Imputations, intervals
from nebc_bayes.inference.fit import Fit

_AT_RANDOM = 0.1  # the chance of that design from which the labels check as a random sample
_HEAVIEST = 4.0  # times the mean weight. Beyond it, a few labels would make all of the check.
_LARGE = 3.0  # standard deviations, of the imputations' own and of the correction's
UNCHECKED = "unchecked"


def estimate(
    fits: Sequence[Fit],
    statistic: Callable[[np.ndarray], Any],
    given: ArrayLike,
    count: int,
    level: float,
    population: bool,
) -> pd.DataFrame:
    imputations = Imputations([fit.posterior for fit in fits], given, count)
    weights, rng = _check_weights(fits, imputations), np.random.default_rng(fits[0].posterior.seed)
    values, errors, others, freedom = [], [], [], np.inf
    for number in range(count):
        result = statistic(completed := imputations.draw(number))
        value, error, freedom = _read(result, population)
        values.append(value)
        errors.append(error)
        if weights is not None:
            # Each label takes part with a chance in proportion to the rows that it stands for.
            part = rng.random(len(weights)) * weights.max() < weights
            again = np.where(part[:, None], imputations.draw(number, completed), completed)
            others.append(_read(statistic(again), population)[0])
    draws = _stacked(values)
    if weights is not None:
        draws += _corrections(draws, weights.max() * (draws - _stacked(others, draws)), rng)
    if population:
        variances = (_stacked(errors).to_numpy() ** 2).mean(axis=0)
        table = by_rubins_rules(draws.to_numpy(), variances, freedom, level, draws.columns)
        table = table.drop(columns="p_greater")
    else:
        table = intervals(draws.to_numpy(), level, draws.columns)
    is_known = all(not len(fit.posterior.unlabelled) for fit in fits)
    return table.rename_axis(columns=None if weights is not None or is_known else UNCHECKED)


def _check_weights(fits: Sequence[Fit], imputations: Imputations) -> Float[np.ndarray, " N"] | None:
    """Return how many unlabelled rows each checked row stands for, or None if nothing can check."""
    checked, observed, design = imputations.checked, fits[0].observed, fits[0].design
    unlabelled = max(len(fit.posterior.unlabelled) for fit in fits)
    if not checked.any() or not unlabelled:
        return None
    if observed.label_probability is not None:
        weights = np.where(checked, 1 / np.where(checked, observed.label_probability, 1) - 1, 0)
        weights = np.minimum(weights, _HEAVIEST * weights[checked].mean())
    elif design.by_audit or design.by_name["random"] >= _AT_RANDOM:
        weights = 1.0 * checked
    else:
        return None
    return weights * unlabelled / weights.sum() if weights.any() else None


def _corrections(draws: pd.DataFrame, gaps: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
    mean = gaps.mean().fillna(0)
    gaps, own = gaps.fillna(mean), draws.std().where(draws.nunique() > 1, 0)
    error = (draws + gaps).std().fillna(0) + 1e-100
    if (large := (mean.abs() > _LARGE * np.maximum(error, own)) & (own > 0)).any():
        warn(
            f"The labels corrected {draws.columns[large][:5].tolist()} by "
            f"{mean[large][:5].round(3).tolist()}, which is much: the imputations lack a relation "
            f"that the statistic uses. Adding its columns to given= would narrow the interval."
        )
    odds = (own / error).clip(upper=1) * np.exp(((mean / error) ** 2 / 2).clip(upper=100))
    return gaps.to_numpy() * (rng.random((len(gaps), 1)) < (odds / (1 + odds)).to_numpy())


def by_rubins_rules(
    draws: Float[np.ndarray, "S R"],
    variances: Float[np.ndarray, " R"],
    freedom: float,
    level: float,
    index: pd.Index,
) -> pd.DataFrame:
    """Add the sampling `variances`, with the degrees of freedom of Barnard and Rubin (1999).

    Those never exceed the `freedom` that the complete data would have.
    """
    mean, between = draws.mean(axis=0), (1 + 1 / len(draws)) * draws.var(axis=0, ddof=1)
    total = between + variances + 1e-300
    missing = (between / total).clip(1e-9, 1 - 1e-3)
    observed = freedom * (1 - 2 / (freedom + 3)) * (1 - missing)
    degrees = np.maximum(1 / (missing**2 / (len(draws) - 1) + 1 / observed), min(freedom, 1))
    reach = stdtrit(degrees, (1 + level) / 2) * np.sqrt(total)
    bounds = {"mean": mean, "lower": mean - reach, "upper": mean + reach}
    return pd.DataFrame(bounds | {"p_greater": stdtr(degrees, mean / np.sqrt(total))}, index)


def _read(result: Any, population: bool) -> tuple[pd.Series, pd.Series | None, float]:
    """Return a statistic's values, their standard errors, and their degrees of freedom."""
    if population and isinstance(result, tuple) and len(result) in (2, 3):
        return _entries(result[0]), _entries(result[1]), float((*result, np.inf)[2])
    if population and not hasattr(result, "bse"):
        raise ValueError(
            "population=True needs a statistic that returns (value, standard error), or a fitted "
            "statsmodels result, or anything else with `params` and their standard errors `bse`."
        )
    values = _entries(getattr(result, "params", result))
    scales = np.ones(len(values))
    if hasattr(result, "cov_re"):  # A mixed model holds its variances over the residual one.
        scales[result.k_fe :] = result.scale
    if not population:
        return values * scales, None, np.inf
    freedom = getattr(result, "df_resid_inference", getattr(result, "df_resid", np.inf))
    errors = _entries(result.bse) * np.sqrt(scales)
    return values * scales, errors, freedom if getattr(result, "use_t", False) else np.inf


def _entries(value: Any) -> pd.Series:
    if isinstance(value, pd.DataFrame):
        return value.stack(future_stack=True)
    return pd.Series(value if isinstance(value, pd.Series | dict) else np.ravel(value), dtype=float)


def _stacked(values: list[pd.Series], like: pd.DataFrame | None = None) -> pd.DataFrame:
    """Return a line for each imputation. Those of the check, which are `like` others, may fail."""
    draws = pd.concat(values, axis=1, ignore_index=True).T.astype(float)
    if like is not None:
        return draws.where(np.isfinite(draws)).reindex(columns=like.columns)
    if (failed := ~np.isfinite(draws)).any(axis=None):
        raise ValueError(
            f"The statistic has no finite value for {draws.columns[failed.any()][:5].tolist()} in "
            f"{failed.any(axis=1).sum()} of {len(draws)} imputations. A rare class may have no row "
            f"in some: make the statistic allow for that, as by .reindex(classes, fill_value=0)."
        )
    return draws
