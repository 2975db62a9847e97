"""Convergence diagnostics, on quantities that vary from draw to draw."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import ndtri
from scipy.stats import rankdata

from nebc_bayes._messages import Message, Setting


@dataclass(frozen=True)
class Diagnostics:
    """Whether the chains can be trusted.

    Attributes:
        table: rank-normalised split R-hat and bulk effective sample size (ESS) of each watched
            quantity. One that is the same in every draw is marked `constant` and has neither.
        problems: what is wrong and what to do, in plain words. Empty when all is well.
    """

    table: pd.DataFrame
    problems: tuple[str, ...]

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
        return Message.of_lines(
            [summary, *(self.problems or ["No sign of trouble in the chains."])]
        )


def diagnose(
    watched: dict[str, Float[np.ndarray, "chains draws"]], known: list[str]
) -> Diagnostics:
    """Judge the watched quantities, and add to the problems that are already known."""
    rows = {name: _measure(draws) for name, draws in watched.items()}
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["r_hat", "ess", "constant"])
    varying = table[~table["constant"]]
    problems = list(known)
    if varying.empty:
        return Diagnostics(table, tuple(problems))

    num_chains, num_samples = next(iter(watched.values())).shape
    # R-hat is itself noisy: even independent draws exceed 1 by a few parts in num_samples.
    if varying["r_hat"].max() > 1.01 + 5 / num_samples:
        problems.append(
            Message(
                f"The chains have not mixed: they disagree about {varying['r_hat'].idxmax()} "
                f"(R-hat {varying['r_hat'].max():.2f}). Raise ",
                Setting("num_samples"),
                ".",
            )
        )
    if varying["ess"].min() < np.clip(num_chains * num_samples / 10, 50, 400):
        problems.append(
            Message(
                f"The draws of {varying['ess'].idxmin()} are worth only {varying['ess'].min():.0f} "
                f"independent ones, too few for steady intervals. Raise ",
                Setting("num_samples"),
                ".",
            )
        )
    return Diagnostics(table, tuple(problems))


def _measure(draws: np.ndarray) -> tuple[float, float, bool]:
    # Sums in another order differ in their last bits, which ranks would take for movement.
    draws = np.round(draws.astype(float), 9)
    if np.ptp(draws) == 0:
        return np.nan, np.nan, True
    if (np.ptp(draws, axis=1) == 0).all():  # every chain is stuck, each at its own value
        return np.inf, float(len(draws)), False
    # NumPyro's estimators, on ranks. ArviZ ranks by itself, but takes seconds to import.
    scores = ndtri((rankdata(draws).reshape(draws.shape) - 0.375) / (draws.size + 0.25))
    from numpyro.diagnostics import effective_sample_size, split_gelman_rubin

    half = draws.shape[1] // 2
    halves = np.concatenate([scores[:, :half], scores[:, -half:]])
    with np.errstate(divide="ignore", invalid="ignore"):
        r_hat, ess = split_gelman_rubin(scores), effective_sample_size(halves)
    # On short antithetic chains the estimate can pass through infinity and turn negative.
    most = draws.size * np.log10(draws.size)
    return float(np.nan_to_num(r_hat, nan=np.inf)), float(ess if 0 < ess < most else most), False


def count_stuck_labels(z: np.ndarray, prior: Float[np.ndarray, " L"]) -> int:
    """Count labels that stay on one atom in every draw, though their prior would often move them.

    `prior` is b_ij at each label's first atom.
    """
    draws = z.reshape(-1, z.shape[-1])
    return int(((np.ptp(draws, axis=0) == 0) & ((1 - prior) * len(draws) > 50)).sum())
