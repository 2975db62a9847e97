"""Which predictions can go through unchecked?

The longest list of the surest rows whose accuracy reaches a precision in enough of the imputations.

With tags a row is right only if all of them are. Each tag's imputations err a little towards doubt,
and that would add up. So where most labelled rows have every tag, being right is itself the label
that is imputed, from whether those rows were right when they were held out.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from scipy.special import expit, logit, ndtri

from nebc_bayes.answers.imputation import impute, impute_event, intervals
from nebc_bayes.inference.fit import Fit, once_per_fit, unlabelled_rows
from nebc_bayes.inference.trace import spread_evenly

_MAX_LISTS = 1_000
_MORE_LABELS = 25 * 2 ** np.arange(10)
_AFTER_CHOSEN = 0.7  # the sd of the log of the factor that an audit then puts on the log odds
_WORTHWHILE = 0.05  # the least gain that is worth naming, as a share of the rows


Probs = Sequence[Float[np.ndarray, "n K"]]  # of one fit, or of each tag's


class Lists(NamedTuple):
    least: Float[np.ndarray, " lists"]  # confidence
    lengths: Int[np.ndarray, " lists"]
    accuracies: Float[np.ndarray, "draws lists"]

    def longest(self, precision: float, level: float) -> tuple[float, int]:
        """Return the least confidence that is accepted, and how many rows have it."""
        if not 0 < precision < 1:
            raise ValueError(f"precision must lie between 0 and 1, such as 0.95, got {precision}.")
        enough = (self.accuracies >= precision).mean(axis=0) >= level
        return self.least[enough].min(initial=np.inf), int(self.lengths[enough].max(initial=0))


def confidence(fits: Sequence[Fit], probs: Probs | None = None) -> Float[np.ndarray, " n"]:
    """Return the chance that a row's class is right, or all its tags, were they independent."""
    each = zip(fits, [fit.proba for fit in fits] if probs is None else probs, strict=True)
    return np.hstack(
        [np.take_along_axis(p, f.observed.decide(p)[:, None], 1) for f, p in each]
    ).prod(axis=1)


@once_per_fit
def _lists(*fits: Fit) -> Lists:
    return _lists_of(fits, np.flatnonzero(unlabelled_rows(fits)), None)


def _lists_of(fits: Sequence[Fit], rows: np.ndarray, later: Probs | None) -> Lists:
    sure = confidence(fits, later)
    rows = rows[np.argsort(-sure[rows])]
    ends = np.flatnonzero(np.diff(sure[rows], append=-1))  # Equal rows stay together.
    ends = ends[spread_evenly(len(ends), _MAX_LISTS)]
    right = [np.cumsum(drawn)[ends] for drawn in _draw_right(fits, rows, sure[rows], later)]
    return Lists(sure[rows[ends]], ends + 1, np.array(right) / (ends + 1))


def _draw_right(
    fits: Sequence[Fit], rows: np.ndarray, sure: Float[np.ndarray, " R"], later: Probs | None
) -> Iterator[Bool[np.ndarray, " R"]]:
    """Yield draws of which of these rows are predicted rightly."""
    traces = [fit.posterior for fit in fits]
    tags = [trace.held_out for trace in traces if trace.held_out]
    checks = sum((np.bincount(tag.rows, minlength=len(traces[0].proba)) for tag in tags), 0)
    whole = np.flatnonzero(checks == len(fits))
    if len(fits) == 1 or 2 * len(whole) <= np.count_nonzero(checks):
        probs = zip(fits, [fit.proba for fit in fits] if later is None else later, strict=True)
        predicted = np.column_stack([fit.observed.decide(each)[rows] for fit, each in probs])
        return ((y[rows] == predicted).all(axis=1) for y in impute(traces, [], later=later))
    each = [(tag, np.isin(tag.rows, whole)) for tag in tags]
    right = np.all([tag.probs[at].argmax(axis=1) == tag.classes[at] for tag, at in each], axis=0)
    held_out = np.prod([tag.probs[at].max(axis=1) for tag, at in each], axis=0)
    worth = np.min([tag.worth[at] for tag, at in each], axis=0)
    return impute_event(held_out, right, worth, sure, traces[0].seed)


def joint_accuracy(fits: Sequence[Fit], level: float) -> pd.Series:
    """Return the `mean`, `lower` and `upper` share of unlabelled rows whose tags are all right."""
    if not unlabelled_rows(fits).any():
        raise ValueError("Every row is labelled, so there is no prediction to be right about.")
    return intervals(_lists(*fits).accuracies[:, -1:], level, pd.RangeIndex(1)).iloc[0]


def accepted(fits: Sequence[Fit], precision: float, level: float) -> Bool[np.ndarray, " N"]:
    return unlabelled_rows(fits) & (confidence(fits) >= _lists(*fits).longest(precision, level)[0])


def accepted_later(
    fits: Sequence[Fit], answers: pd.DataFrame, precision: float, level: float
) -> Bool[np.ndarray, " n"]:
    """Mark new rows by their `results`. No label speaks for one that is far or unreached."""
    probs = answers.filter(regex="^p_").to_numpy()
    later = (
        [probs] if probs.shape[1] > len(fits) else [np.column_stack([1 - p, p]) for p in probs.T]
    )
    usual = ~(answers["far"] | answers["unreached"]).to_numpy()
    least, _ = _lists_of(fits, np.flatnonzero(usual), later).longest(precision, level)
    return usual & (confidence(fits, later) >= least)


def after_an_audit(
    fits: Sequence[Fit], precision: float, level: float, audited: int
) -> Int[np.ndarray, " draws"]:
    """Draw how many rows will be accepted, with each imputation in turn as what the audit finds.

    It narrows what is unknown of a list's accuracy, but not the part that is chance.
    """
    least, lengths, draws = _lists(*fits)
    labels, chances = fits[0].posterior.held_out, fits[0].observed.label_probability
    if labels and labels.design == "chosen" and chances is None:
        # Those labels are the hard rows. The audit takes their place, and may well find the sure
        # rows far better or worse than they say.
        rng = np.random.default_rng([fits[0].posterior.seed, 24])
        powers = rng.lognormal(0, _AFTER_CHOSEN, (len(draws), 1))
        right = expit(powers * logit(least.clip(1e-6, 1 - 1e-6)))
        draws = rng.binomial(np.diff(lengths, prepend=0), right).cumsum(axis=1) / lengths
    mean, variance = draws.mean(axis=0), draws.var(axis=0) + 1e-12
    seen = audited * lengths / lengths[-1]  # of the audit's rows, in each list
    noise = draws * (1 - draws) / seen + seen**-2  # The second term is for errors not yet seen.
    unknown = (variance - mean * (1 - mean) / lengths).clip(0)
    learned = unknown**2 / (unknown + noise) / variance  # the share of the variance that goes
    bounds = mean + (draws - mean) * np.sqrt(learned)
    bounds -= ndtri(level) * np.sqrt(variance * (1 - learned))
    return np.where(bounds >= precision, lengths, 0).max(axis=1)


def accept_note(fits: Sequence[Fit], precision: float, level: float) -> str:
    size, now = int(unlabelled_rows(fits).sum()), int(accepted(fits, precision, level).sum())
    note = (
        f"{now:,} of the {size:,} unlabelled rows can be accepted: with a chance of about "
        f"{100 * level:g}%, at least {100 * precision:g}% of them are right."
    )
    for more in _MORE_LABELS[size - now > _MORE_LABELS]:
        then = after_an_audit(fits, precision, level, more)
        if (then - now).clip(0).mean() >= _WORTHWHILE * size:
            fewest, most = np.quantile(then, [0.05, 0.95])
            gain = f"between {fewest:,.0f} and {most:,.0f} rows"
            return f"{note} After an audit of {more:,} random rows, that would probably be {gain}."
    return note + " More labels would add few, unless they improve the fit." * (now < size)
