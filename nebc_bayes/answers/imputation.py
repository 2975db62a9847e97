"""Completed labels for an analysis: multiple imputation from a model that has its columns.

Draws made from X alone know nothing of a column that X lacks, and shrink the effect of one that it
has. So the label model is fitted again with those columns, in `calibration/second_stage.py`.

Tags are imputed one after another. Each has as further columns the residuals of the earlier ones,
their values less their probabilities. So tags that go together do so in the imputations too.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from nebc_bayes.bases.axes import sample_of
from nebc_bayes.bases.draws import TabulatedBase
from nebc_bayes.bases.held_out import held_out_probs
from nebc_bayes.bases.moments import base_moments
from nebc_bayes.bases.softmax import SoftmaxRegression
from nebc_bayes.calibration.batch_shares import draw_tilts
from nebc_bayes.calibration.design import quota_chance
from nebc_bayes.calibration.groups import HeldOutLabels
from nebc_bayes.calibration.matching import matching_offsets
from nebc_bayes.calibration.second_stage import draw_coefficients, read_given
from nebc_bayes.inference.probability_draws import equal_tails
from nebc_bayes.inference.trace import Trace, spread_evenly

DRAWS = 400
_FLOOR = 1e-4  # added to a probability, so that one wrong label cannot decide w
_POWER = 0.8  # on each label's likelihood, since held-out errors are not independent
_EVENT_POWER = 0.5  # on a row whose tags were all held out, where that dependence adds up
_MATCHED = 1_000  # rows on which a draw's shares are set to the fit's


def impute(
    traces: Sequence[Trace], given: ArrayLike, count: int = DRAWS, later: Sequence | None = None
) -> Iterator[Int[np.ndarray, "N traces"]]:
    """Yield all rows' class numbers `count` times, in one column, or in one for each tag.

    With the (traces, n, K) probabilities of `later` rows, it is theirs that are drawn.
    """
    z, terms = read_given(given, len(traces[0].proba))
    probs = [trace.proba for trace in traces] if later is None else later
    imputers = [
        _imputer(trace, traces[:t], z, terms, count, None if later is None else later[t])
        for t, trace in enumerate(traces)
    ]
    expected = np.array([each[:, 1] for each in probs], "f4")
    for number in range(count):
        completed, residuals = np.zeros(expected.shape, np.int32), np.zeros_like(expected)
        for t, imputer in enumerate(imputers):
            completed[t] = imputer(number, residuals[:t])
            residuals[t] = completed[t] - expected[t]
        yield completed.T


def _imputer(
    trace: Trace,
    earlier: Sequence[Trace],
    z: sp.csr_array,
    terms: np.ndarray,
    count: int,
    later: np.ndarray | None,
) -> Callable[[int, np.ndarray], Int[np.ndarray, " N"]]:
    """Return the function that makes a draw, given its number and the earlier tags' residuals."""
    y, rows, size = trace.problem.y, trace.unlabelled, len(trace.problem.classes)
    labels, fitted = _held_out(trace), trace.proba[rows]
    if trace.held_out is None and not labels.probs.any() and len(labels.rows):
        # Nothing measures the fit beside the labels, so one of them has to answer alone.
        if terms.any():
            fitted = np.zeros_like(fitted)
        else:
            labels = labels._replace(worth=0 * labels.worth, design="chosen")
    start = np.log((np.bincount(labels.classes, minlength=size) + 1) / (fitted.sum(axis=0) + 1))
    start = (start - start.mean()) * (labels.design == "per_class")
    rng = np.random.default_rng([trace.seed, 22, len(earlier)])
    some = sample_of(np.arange(len(rows)), _MATCHED)
    known = _with_residuals(z, labels.rows, [_held_out_residuals(each) for each in earlier])
    regression = SoftmaxRegression(np.log(labels.probs.T + _FLOOR)[None], known)
    terms = np.append(terms, np.full(len(earlier), terms[-1] + 1))
    evidence = regression, labels.classes, _POWER * labels.worth, terms, start
    thetas = draw_coefficients(*evidence, count, trace.seed + len(earlier)).astype("f4")
    scores = np.log(fitted.T + _FLOOR).astype("f4", order="C")[None]

    if len(rows) and not (labels.design == "random" and labels.tell_shares):
        typical = [(rng.random(len(y)) < e.proba[:, 1]) - e.proba[:, 1] for e in earlier]
        part = SoftmaxRegression(scores[:, :, some], _with_residuals(z, rows[some], typical))
        drawn = TabulatedBase(part.probabilities(thetas).swapaxes(1, 2))
        wanted = _fitted_shares(trace, rows[some], count)
        thetas[:, 1 : 1 + size] += matching_offsets(drawn, np.ones(len(some)), wanted, 1e-3)
    if later is not None:
        before = SoftmaxRegression(scores[:, :, some] if len(rows) else regression.scores)
        y, rows, z = np.full(len(later), -1), np.arange(len(later)), read_given([], len(later))[0]
        scores, some = (
            np.log(later.T + _FLOOR).astype("f4", order="C")[None],
            sample_of(rows, _MATCHED),
        )
        if trace.observed.batches is None:  # Their mix of classes may have changed.
            own = thetas[:, : 1 + size]
            shares = np.log(before.probabilities(own).mean(axis=2) + 1e-6)
            probs = SoftmaxRegression(scores[:, :, some]).probabilities(own)
            own[:, 1:] += draw_tilts(probs, shares, len(later), np.zeros(size), rng)
    unlabelled = SoftmaxRegression(scores, z[rows].astype("f4"))

    def draw(number: int, residuals: Float[np.ndarray, "tags N"]) -> Int[np.ndarray, " N"]:
        own, of_tags = np.split(thetas[number], [1 + size * z.shape[1]])
        shift = (of_tags.reshape(-1, size).T @ residuals)[:, rows] if earlier else None
        probs = unlabelled.probabilities(own, shift)
        completed, chance = y.copy(), rng.random(len(rows), np.float32)
        completed[rows] = sum(below < chance for below in accumulate(probs[:-1]))
        return completed

    return draw


def impute_event(
    held_out: Float[np.ndarray, " n"],
    happened: Bool[np.ndarray, " n"],
    worth: Float[np.ndarray, " n"],
    chances: Float[np.ndarray, " R"],
    seed: int,
) -> Iterator[Bool[np.ndarray, " R"]]:
    """Yield draws of an event with these `chances`, corrected by how its `held_out` ones fared."""
    checked, wanted = (
        SoftmaxRegression(np.log([[1 - p + _FLOOR, p + _FLOOR]]), read_given([], len(p))[0])
        for p in (held_out.clip(0, 1), chances.clip(0, 1))
    )
    evidence = checked, happened.astype(int), _EVENT_POWER * worth, np.zeros(1, int), np.zeros(2)
    rng = np.random.default_rng([seed, 23])
    for theta in draw_coefficients(*evidence, DRAWS, seed):
        yield rng.random(len(chances)) < wanted.probabilities(theta)[1]


def _with_residuals(z: sp.csr_array, rows: np.ndarray, residuals: list[np.ndarray]) -> sp.csr_array:
    columns = [sp.csr_array(column[rows, None]) for column in residuals]
    return sp.hstack([z[rows], *columns], "csr")


def _held_out_residuals(tag: Trace) -> Float[np.ndarray, " N"]:
    labels = _held_out(tag)
    return np.bincount(labels.rows, labels.classes - labels.probs[:, 1], len(tag.proba))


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


def _fitted_shares(trace: Trace, rows: np.ndarray, count: int) -> Float[np.ndarray, "count K"]:
    """Return the fit's own draws of these rows' shares, which allow for its design."""
    base = trace.problem.base
    drawn = base.at(spread_evenly(max(base.num_draws, count), count), rows).mean(axis=2) + 1e-9
    drawn *= (trace.proba[rows].mean(axis=0) + 1e-9) / drawn.mean(axis=0)
    return drawn / drawn.sum(axis=1, keepdims=True)


def _held_out(trace: Trace) -> HeldOutLabels:
    """A fit with no label model holds its labels out now. If its base saw them, `probs` is 0."""
    if trace.held_out is not None:
        return trace.held_out
    problem, y, rows = trace.problem, trace.problem.y, np.flatnonzero(trace.problem.y >= 0)
    probs = np.zeros((len(rows), len(problem.classes)))
    if len(rows) and not trace.base_saw_labels and trace.sampler != "joint":
        base, alpha = base_moments(problem.base).mean, np.array([np.median(trace.alpha)])
        probs = held_out_probs(problem.walk[rows], rows, y, lambda _, at: base[at], alpha)[0]
    labels = HeldOutLabels(rows, y[rows], probs, np.ones(len(rows)))
    if not len(rows):
        return labels
    return labels._replace(design="per_class" if quota_chance(y) > 0.5 else "random")
