"""Completed labels for an analysis: multiple imputation from a model that has its columns.

Draws made from X alone know nothing of a column that X lacks, and shrink the effect of one that it
has. So the label model is fitted again with those columns, in `calibration/second_stage.py`.
"""

from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from nebc_bayes.bases.axes import sample_of
from nebc_bayes.bases.draws import TabulatedBase
from nebc_bayes.bases.held_out import held_out_probs
from nebc_bayes.bases.moments import base_moments
from nebc_bayes.calibration.design import detect
from nebc_bayes.calibration.held_out_labels import HeldOutLabels
from nebc_bayes.calibration.matching import matching_offsets
from nebc_bayes.calibration.second_stage import draw_coefficients, read_given
from nebc_bayes.inference.probability_draws import equal_tails
from nebc_bayes.inference.sample import Sample, spread_evenly

DRAWS = 400
_FLOOR = 1e-4  # added to a probability, so that one wrong label cannot decide w
_POWER = 0.8  # on each label's likelihood, since held-out errors are not independent
_MATCHED = 1_000  # rows on which a draw's shares are set to the fit's


def impute(sample: Sample, given: ArrayLike, count: int = DRAWS) -> Iterator[Int[np.ndarray, " N"]]:
    """Yield all rows' class numbers, `count` times."""
    y, rows, size = sample.problem.y, sample.unlabelled, len(sample.problem.classes)
    z, terms = read_given(given, len(y))
    labels, fitted = sample.held_out or _held_out(sample), sample.proba[rows]
    if sample.held_out is None and not labels.probs.any() and len(labels.rows):
        # Nothing measures the fit beside the labels, so one of them has to answer alone.
        if terms.any():
            fitted = np.zeros_like(fitted)
        else:
            labels = labels._replace(worth=0 * labels.worth, design="chosen")
    start = np.log((np.bincount(labels.classes, minlength=size) + 1) / (fitted.sum(axis=0) + 1))
    start = (start - start.mean()) * (labels.design == "per_class")
    evidence = np.log(labels.probs + _FLOOR), z[labels.rows], labels.classes, _POWER * labels.worth
    thetas = draw_coefficients(*evidence, terms, start, count, sample.seed).astype("f4")
    scores, z = np.log(fitted.T + _FLOOR).astype("f4", order="C"), z[rows].astype("f4")

    def probs(theta: np.ndarray, scores: np.ndarray, z: np.ndarray) -> Float[np.ndarray, "K n"]:
        logits = theta[0] * scores
        logits += (z @ theta[1:].reshape(-1, size)).T
        odds = np.exp(logits - logits.max(axis=0), out=logits)
        return odds / odds.sum(axis=0)

    if len(rows) and not (labels.design == "random" and labels.tell_shares):
        some = sample_of(np.arange(len(rows)), _MATCHED)
        part = scores[:, some], z[some]
        drawn = TabulatedBase(np.array([probs(theta, *part) for theta in thetas]).swapaxes(1, 2))
        wanted = _fitted_shares(sample, rows[some], count)
        thetas[:, 1 : 1 + size] += matching_offsets(drawn, np.ones(len(some)), wanted, 1e-3)
    rng = np.random.default_rng([sample.seed, 22])
    for theta in thetas:
        completed, chance = y.copy(), rng.random(len(rows), np.float32)
        completed[rows] = sum(below < chance for below in accumulate(probs(theta, scores, z)[:-1]))
        yield completed


def intervals(draws: Float[np.ndarray, "S R"], level: float, index: pd.Index) -> pd.DataFrame:
    """Summarise draws. One more falls between these quantiles with the chance `level`."""
    lower, upper = equal_tails(draws, level, "weibull").T
    return pd.DataFrame({"mean": draws.mean(axis=0), "lower": lower, "upper": upper}, index)


def estimate(results: Iterable[Any], level: float, population: bool) -> pd.DataFrame:
    """Combine a statistic's results on the imputations."""
    values, errors = [], []
    for result in results:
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


def _fitted_shares(sample: Sample, rows: np.ndarray, count: int) -> Float[np.ndarray, "count K"]:
    """Return the fit's own draws of these rows' shares, which allow for its design."""
    base = sample.problem.base
    drawn = base.at(spread_evenly(max(base.num_draws, count), count), rows).mean(axis=2) + 1e-9
    drawn *= (sample.proba[rows].mean(axis=0) + 1e-9) / drawn.mean(axis=0)
    return drawn / drawn.sum(axis=1, keepdims=True)


def _held_out(sample: Sample) -> HeldOutLabels:
    """Hold out the labels of a fit without a label model. If its base saw them, `probs` is 0."""
    problem, y, rows = sample.problem, sample.problem.y, np.flatnonzero(sample.problem.y >= 0)
    probs = np.zeros((len(rows), len(problem.classes)))
    if len(rows) and not sample.base_saw_labels and sample.sampler != "joint":
        base, alpha = base_moments(problem.base).mean, np.array([np.median(sample.alpha)])
        probs = held_out_probs(problem.walk[rows], rows, y, lambda _, at: base[at], alpha)[0]
    design = str(detect(y, None).name) if len(rows) else "chosen"
    return HeldOutLabels(rows, y[rows], probs, np.ones(len(rows)), design)
