"""Any statistic of the labels, with an interval from its values on the imputations."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from nebc_bayes.answers.imputation import intervals


def estimate(
    statistic: Callable[[np.ndarray], Any],
    completed: Iterable[np.ndarray],
    level: float,
    population: bool,
) -> pd.DataFrame:
    values, errors = [], []
    for result in map(statistic, completed):
        if population and not hasattr(result, "bse"):
            raise ValueError(
                "population=True needs a statistic that returns a fitted statsmodels result, or "
                "anything else with `params` and their standard errors `bse`."
            )
        values.append(_entries(getattr(result, "params", result)))
        errors += [_entries(result.bse)] if population else []
    draws = _stacked(values)
    table = intervals(draws.to_numpy(), level, draws.columns)
    if population:  # Rubin's rules
        between = (1 + 1 / len(draws)) * draws.var().to_numpy()
        total = between + (_stacked(errors).to_numpy() ** 2).mean(axis=0)
        freedom = (len(draws) - 1) / np.maximum(between / (total + 1e-300), 1e-6) ** 2
        reach = stdtrit(freedom, (1 + level) / 2) * np.sqrt(total)
        table["lower"], table["upper"] = table["mean"] - reach, table["mean"] + reach
    return table


def _entries(value: Any) -> pd.Series:
    if isinstance(value, pd.DataFrame):
        return value.stack(future_stack=True)
    return pd.Series(value if isinstance(value, pd.Series | dict) else np.ravel(value), dtype=float)


def _stacked(values: list[pd.Series]) -> pd.DataFrame:
    draws = pd.concat(values, axis=1).T.astype(float)
    if (failed := ~np.isfinite(draws)).any(axis=None):
        raise ValueError(
            f"The statistic has no finite value for {draws.columns[failed.any()][:5].tolist()} in "
            f"{failed.any(axis=1).sum()} of {len(draws)} imputations. A rare class may have no row "
            f"in some: make the statistic allow for that, as by .reindex(classes, fill_value=0)."
        )
    return draws
