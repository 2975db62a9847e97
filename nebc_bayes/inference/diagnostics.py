"""Convergence diagnostics, on quantities that vary from draw to draw.

The standard is that of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021): R-hat up to 1.01,
and 100 effective draws a chain. A run too short to show that is judged by its share of effective
draws, and says so.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import chdtri

from nebc_bayes._messages import Message, Setting

MAX_R_HAT = 1.01
MIN_EFFECTIVE_PER_CHAIN = 100
_FULL_RUN = 250  # draws a chain. Below this even independent draws often miss the standard.
_SHORT_RUN_SHARE = 0.25
_FEWEST_EFFECTIVE = 50  # in all; the 5% tail of an interval then rests on two or three draws
_FALSE_ALARM_RATE = 0.003  # for independent draws, over all the quantities of a run
_FOLDED_WORTH = 0.4


@dataclass(frozen=True)
class Diagnostics:
    """Whether the chains can be trusted.

    Attributes:
        table: rank-normalised split R-hat, bulk effective sample size (ESS) and the Monte Carlo
            standard error of the mean, for each watched quantity. `folded_r_hat` compares the
            chains' spreads. A quantity that never changes is marked `constant`, and has no R-hat.
        problems: what is wrong and what to do, in plain words. Empty when all is well.
        allowance: how the run was judged, if it passed without meeting the standard.
    """

    table: pd.DataFrame
    problems: tuple[str, ...]
    allowance: str = ""

    @property
    def ok(self) -> bool:
        return not self.problems

    def __repr__(self) -> str:
        varying = self.table[~self.table["constant"]]
        if varying.empty:
            summary = "Nothing varies between draws, so there is nothing to diagnose."
        else:
            summary = (
                f"Largest R-hat {varying['r_hat'].max():.3f}, "
                f"smallest effective sample size {varying['ess'].min():,.0f}."
            )
        verdict = f"No sign of trouble in the chains. {self.allowance}".strip()
        return Message.of_lines([summary, *(self.problems or [verdict])])


class _Measures(NamedTuple):
    r_hat: float
    ess: float
    constant: bool
    mcse: float
    folded_r_hat: float


def diagnose(
    watched: dict[str, Float[np.ndarray, "chains draws"]], known: list[str]
) -> Diagnostics:
    """Judge the watched quantities, and add to the problems that are already known."""
    rows = {name: _measure(draws) for name, draws in watched.items()}
    table = pd.DataFrame.from_dict(rows, orient="index", columns=list(_Measures._fields))
    varying = table[~table["constant"].astype(bool)]
    problems = list(known)
    if varying.empty:
        return Diagnostics(table, tuple(problems))

    draws = next(iter(watched.values()))
    (num_chains, num_samples), compared = draws.shape, _comparable(draws).shape
    r_hat, ess, longer = varying["r_hat"], varying["ess"], Setting("num_samples")
    limit = _r_hat_limit(compared, len(varying))
    # A second test at the same limit would double the false alarms, so the spread's is wider.
    folded_limit = _r_hat_limit(compared, len(varying), worth=_FOLDED_WORTH)
    needed = _effective_draws_needed(num_chains, num_samples)
    checks = ("", r_hat, limit), ("the spread of ", varying["folded_r_hat"], folded_limit)
    for aspect, values, most in checks:
        if values.max() > most:
            cause = (
                f"The chains have not mixed: they disagree about {aspect}{values.idxmax()} "
                f"(R-hat {values.max():.3f}, where {most:.3f} is the limit)."
            )
            problems.append(Message(cause, " Raise ", longer, "."))
            break
    if ess.min() < needed:
        cause = (
            f"The draws of {ess.idxmin()} are worth only {ess.min():.0f} independent ones, and "
            f"steady intervals need {needed:.0f}."
        )
        problems.append(Message(cause, " Raise ", longer, "."))

    allowance = ""
    if r_hat.max() > MAX_R_HAT or ess.min() < MIN_EFFECTIVE_PER_CHAIN * num_chains:
        allowance = (
            f"The run is too short for the standard of R-hat {MAX_R_HAT} and "
            f"{MIN_EFFECTIVE_PER_CHAIN} effective draws a chain, and was judged by its share of "
            f"effective draws, {ess.min() / (num_chains * num_samples):.0%}."
            if num_samples < _FULL_RUN
            else f"Among {len(varying)} quantities, chance alone takes an R-hat to {limit:.3f}."
        )
    return Diagnostics(table, tuple(problems), "" if problems else allowance)


def _r_hat_limit(shape: tuple[int, ...], num_quantities: int, worth: float = 1) -> float:
    """Return 1.01, or what the largest R-hat of sound chains reaches by chance, if that is more.

    For m half-chains of n independent draws, R-hat² is about 1 + (χ²/(m - 1) - 1) / n, with m - 1
    degrees of freedom. `worth` is what one draw counts for.
    """
    num_chains, num_samples = shape
    freedom, effective = 2 * num_chains - 1, worth * num_samples / 2
    if num_samples < _FULL_RUN:
        effective /= 2  # draws that are worth half as many independent ones still pass
    else:
        freedom = max(freedom, 7)  # fewer than four chains earn no allowance
    spread = chdtri(freedom, _FALSE_ALARM_RATE / num_quantities) / freedom
    return max(MAX_R_HAT, float(np.sqrt(1 + (spread - 1) / effective)))


def _effective_draws_needed(num_chains: int, num_samples: int) -> float:
    """Return 100 a chain, falling to a quarter of the draws in chains of 100 or fewer."""
    lengths = 0, MIN_EFFECTIVE_PER_CHAIN, _FULL_RUN
    needed = 0, _SHORT_RUN_SHARE * MIN_EFFECTIVE_PER_CHAIN, MIN_EFFECTIVE_PER_CHAIN
    return max(num_chains * float(np.interp(num_samples, lengths, needed)), _FEWEST_EFFECTIVE)


def _measure(draws: np.ndarray) -> _Measures:
    from arviz_stats.base import array_stats  # far quicker to import than all of ArviZ

    if not np.isfinite(draws).all():  # NaN would compare as fine with every limit
        return _Measures(np.inf, 0.0, False, np.inf, np.inf)
    # Sums in another order differ in their last bits, which ranks would take for movement.
    draws = np.round(draws.astype(float), 9)
    if np.ptp(draws) == 0:
        return _Measures(np.nan, np.nan, True, 0.0, np.nan)
    chains = _comparable(draws)
    with np.errstate(divide="ignore", invalid="ignore"):
        # Chains that are stuck at different values have no R-hat, and have certainly not mixed.
        r_hat = np.nan_to_num(array_stats.rhat(chains, method="z_scale"), nan=np.inf, posinf=np.inf)
        folded = np.fmax(array_stats.rhat(chains, method="folded"), 1)
        ess = float(array_stats.ess(draws, method="bulk"))
    return _Measures(float(r_hat), ess, False, draws.std() / np.sqrt(ess), float(folded))


def _comparable(draws: np.ndarray) -> np.ndarray:
    """R-hat needs two chains, so the halves of a single one stand in for them."""
    return draws if len(draws) > 1 else draws[0, draws.size % 2 :].reshape(2, -1)


def count_stuck_labels(z: np.ndarray, prior: Float[np.ndarray, " L"]) -> int:
    """Count labels that stay on one atom in every draw, though their prior would often move them.

    `prior` is b_ij at each label's first atom.
    """
    draws = z.reshape(-1, z.shape[-1])
    return int(((np.ptp(draws, axis=0) == 0) & ((1 - prior) * len(draws) > 50)).sum())
