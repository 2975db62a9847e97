"""Which predictions can go through unchecked?

The longest list of the surest rows whose accuracy reaches a precision in enough of the imputations.
"""

import numpy as np
from jaxtyping import Float

from nebc_bayes.answers.imputation import impute
from nebc_bayes.inference.costs import decide
from nebc_bayes.inference.fit import Fit, once_per_fit
from nebc_bayes.inference.sample import spread_evenly

_MAX_LISTS = 1_000
_MORE_LABELS = 25 * 2 ** np.arange(10)
_WORTHWHILE = 0.05  # the least gain that is worth naming, as a share of the rows


@once_per_fit
def _lists(fit: Fit) -> tuple[np.ndarray, np.ndarray, Float[np.ndarray, "draws lists"]]:
    """Return each list's least confidence, its length, and draws of its accuracy."""
    rows, probs = fit.posterior.unlabelled, fit.proba
    predicted = decide(probs, fit.rows.costs)
    confidence = probs[np.arange(len(probs)), predicted]
    rows = rows[np.argsort(-confidence[rows])]
    ends = np.flatnonzero(np.diff(confidence[rows], append=-1))  # Equal rows stay together.
    ends, predicted = ends[spread_evenly(len(ends), _MAX_LISTS)], predicted[rows]
    right = [np.cumsum(y[rows] == predicted)[ends] for y in impute(fit.posterior, [])]
    return confidence[rows[ends]], ends + 1, np.array(right) / (ends + 1)


def accepted(fit: Fit, precision: float, level: float, more: int = 0) -> tuple[float, int]:
    """Return the least confidence that is accepted, and how many unlabelled rows have it.

    `more` random labels would narrow what is unknown of each accuracy, but not its chance part.
    """
    if not 0 < precision < 1:
        raise ValueError(f"precision must lie between 0 and 1, such as 0.95, got {precision}.")
    least, lengths, draws = _lists(fit)
    if more:
        mean, variance = draws.mean(axis=0), draws.var(axis=0) + 1e-12
        per_row = mean * (1 - mean) + 1e-12
        unknown = (variance - per_row / lengths).clip(0)
        left = unknown / (1 + unknown / per_row * more * lengths / lengths[-1])
        draws = mean + (draws - mean) * np.sqrt(1 - (unknown - left) / variance)
    enough = (draws >= precision).mean(axis=0) >= level
    return least[enough].min(initial=np.inf), int(lengths[enough].max(initial=0))


def accept_note(fit: Fit, precision: float, level: float) -> str:
    size, now = len(fit.posterior.unlabelled), accepted(fit, precision, level)[1]
    note = (
        f"{now:,} of the {size:,} unlabelled rows can be accepted: with a chance of about "
        f"{100 * level:g}%, at least {100 * precision:g}% of them are right."
    )
    for more in _MORE_LABELS[size - now > _MORE_LABELS]:
        if (then := accepted(fit, precision, level, more)[1]) >= now + _WORTHWHILE * size:
            return f"{note} {more:,} more random labels would raise that to about {then:,} rows."
    return note + " More labels would add few, unless they improve the fit." * (now < size)
