"""Completed labels for an analysis: multiple imputation from a model that has its columns.

Draws made from X alone know nothing of a column that X lacks, and shrink the effect of one that it
has. So the label model is fitted again with those columns, in `calibration/second_stage.py`.

Tags are imputed one after another. Each has as further columns the residuals of the earlier ones,
their values less their probabilities. So tags that go together do so in the imputations too.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from nebc_bayes.bases.axes import sample_of
from nebc_bayes.bases.draws import TabulatedBase, base_moments
from nebc_bayes.bases.held_out import held_out_probs
from nebc_bayes.bases.softmax import SoftmaxRegression
from nebc_bayes.calibration.batch_shares import draw_tilts
from nebc_bayes.calibration.design import quota_chance
from nebc_bayes.calibration.groups import HeldOutLabels
from nebc_bayes.calibration.matching import matching_offsets
from nebc_bayes.calibration.second_stage import Covariates, draw_coefficients, read_given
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
    return map(Imputations(traces, given, count, later).draw, range(count))


class Target(NamedTuple):
    """Some rows whose class is drawn, by one regression under each draw of its coefficients."""

    y: Int[np.ndarray, " N"]
    expected: Float[np.ndarray, " N"]  # the chance of class 1, from which a tag's residual is taken
    rows: Int[np.ndarray, " R"]
    regression: SoftmaxRegression
    thetas: Float[np.ndarray, "draws P"]
    barred: Float[np.ndarray, "K R"] | None = None  # -inf outside the parent that a label names


class Imputations:
    def __init__(
        self, traces: Sequence[Trace], given: ArrayLike, count: int, later: Sequence | None = None
    ) -> None:
        columns = read_given(given, len(traces[0].proba))
        self._rng = np.random.default_rng([traces[0].seed, 22])
        pairs = [
            _targets(trace, traces[:t], columns, count, self._rng) for t, trace in enumerate(traces)
        ]
        self._held_out_rng = np.random.default_rng([traces[0].seed, 24])
        self._unlabelled, self._labelled = map(list, zip(*pairs, strict=True))
        if later is not None:
            each = zip(traces, pairs, later, strict=True)
            self._unlabelled = [
                _later(trace, *pair, probs, self._rng) for trace, pair, probs in each
            ]

    @property
    def checked(self) -> Bool[np.ndarray, " N"]:
        """The rows whose label, or every tag, has a held-out prediction."""
        size = len(self._labelled[0].y)
        return np.all([np.bincount(each.rows, minlength=size) for each in self._labelled], axis=0)

    def draw(self, number: int, completed: np.ndarray | None = None) -> Int[np.ndarray, "N traces"]:
        """Draw the missing labels. Given those as `completed`, draw the held-out ones again."""
        targets = self._unlabelled if completed is None else self._labelled
        rng = self._rng if completed is None else self._held_out_rng
        drawn = np.array([each.y for each in targets] if completed is None else completed.T)
        residuals = np.zeros(drawn.shape, "f4")
        for t, (_, expected, rows, regression, thetas, barred) in enumerate(targets):
            size = regression.scores.shape[1]
            own, of_tags = np.split(thetas[number], [thetas.shape[1] - t * size])
            shift = (of_tags.reshape(-1, size).T @ residuals[:t])[:, rows] if t else barred
            *cuts, total = accumulate(regression.probabilities(own, shift))
            chance = rng.random(len(rows), "f4") * total  # Rounding must not pick a barred class.
            drawn[t, rows] = sum(below <= chance for below in cuts)
            residuals[t] = drawn[t] - expected
        return drawn.T


def _targets(
    trace: Trace,
    earlier: Sequence[Trace],
    columns: Covariates,
    count: int,
    rng: np.random.Generator,
) -> tuple[Target, Target]:
    """Fit the regression. Return it on the unlabelled rows, and on the held-out labels."""
    y, rows, size = trace.problem.y, trace.unlabelled, len(trace.problem.classes)
    labels, fitted, z = _held_out(trace), trace.proba[rows], columns.z
    if unmeasured := trace.held_out is None and not labels.probs.any() and len(labels.rows):
        # Nothing measures the fit beside the labels, so one of them has to answer alone.
        if columns.terms.any():
            fitted = np.zeros_like(fitted)
        else:
            labels = labels._replace(worth=0 * labels.worth, design="chosen")
    start = np.log((np.bincount(labels.classes, minlength=size) + 1) / (fitted.sum(axis=0) + 1))
    start = (start - start.mean()) * (labels.design == "per_class")
    known = _with_residuals(z, labels.rows, [_held_out_residuals(each) for each in earlier])
    regression = SoftmaxRegression(_scores(labels.probs), known)
    terms = np.append(columns.terms, np.full(len(earlier), np.abs(columns.terms).max() + 1))
    evidence = regression, labels.classes, _POWER * labels.worth, terms, start
    thetas = draw_coefficients(*evidence, count, trace.seed + len(earlier)).astype("f4")
    expected, checked = trace.proba[:, 1].astype("f4"), slice(0 if unmeasured else None)
    expected[labels.rows[checked]] = labels.probs[checked, 1]
    held_out = SoftmaxRegression(
        _scores(labels.probs[checked]), z[labels.rows[checked]].astype("f4")
    )
    labelled = Target(y, expected, labels.rows[checked], held_out, thetas.copy())

    scores, some = _scores(fitted), sample_of(np.arange(len(rows)), _MATCHED)
    barred, observed = None, trace.observed
    if observed.coarse.any():
        barred = np.where(
            observed.coarse[rows] & ~observed.covers[observed.named[rows]].T, -np.inf, 0
        )
    if len(rows) and not (labels.design == "random" and labels.tell_shares):
        typical = [(rng.random(len(y)) < e.proba[:, 1]) - e.proba[:, 1] for e in earlier]
        part = SoftmaxRegression(scores[:, :, some], _with_residuals(z, rows[some], typical))
        shift = None if barred is None else barred[:, some]
        drawn = TabulatedBase(part.probabilities(thetas, shift).swapaxes(1, 2))
        wanted = _fitted_shares(trace, rows[some], count)
        thetas[:, 1 : 1 + size] += matching_offsets(drawn, np.ones(len(some)), wanted, 1e-3)
    regression = SoftmaxRegression(scores, z[rows].astype("f4"))
    return Target(y, trace.proba[:, 1].astype("f4"), rows, regression, thetas, barred), labelled


def _later(
    trace: Trace, unlabelled: Target, labelled: Target, probs: np.ndarray, rng: np.random.Generator
) -> Target:
    """Return the regression on later rows, whose mix of classes may have changed."""
    (count, size), thetas, scores = probs.shape, unlabelled.thetas.copy(), _scores(probs)

    def probabilities(scores: np.ndarray) -> Float[np.ndarray, "draws K R"]:
        some = sample_of(np.arange(scores.shape[2]), _MATCHED)
        return SoftmaxRegression(scores[:, :, some]).probabilities(thetas[:, : 1 + size])

    before = (unlabelled if len(unlabelled.rows) else labelled).regression.scores
    if trace.observed.batches is None and before.size:
        shares = np.log(probabilities(before).mean(axis=2) + 1e-6)
        thetas[:, 1 : 1 + size] += draw_tilts(
            probabilities(scores), shares, count, np.zeros(size), rng
        )
    return Target(
        np.full(count, -1), probs[:, 1], np.arange(count), SoftmaxRegression(scores), thetas
    )


def _scores(probs: Float[np.ndarray, "R K"]) -> Float[np.ndarray, "1 K R"]:
    return np.log(probs.T + _FLOOR).astype("f4", order="C")[None]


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
