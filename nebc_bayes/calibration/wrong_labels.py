"""How many of the given labels are wrong, and whether they can still be taken as true.

    p(y_i | the other labels) = (1 - ε) t_{i y_i} + ε (1 - t_{i y_i}) / (K - 1),     t_i ∝ p_i^w

A held-out prediction p_i has learned the wrong labels too, so the power w sharpens it into the
chance t_i of the true class. The rate ε then shows in the labels that contradict a sure prediction.
"""

import numpy as np
from jaxtyping import Float
from scipy.special import bdtrc, softmax

from nebc_bayes._messages import Message, Setting, warn
from nebc_bayes.bases.axes import sample_of
from nebc_bayes.bases.held_out import LEAST_PROBABILITY, LabelCheck
from nebc_bayes.observations.record import Observations

_RATES = np.linspace(0.0025, 0.7975, 160)
_RATE_PRIOR = 0.2, 3.0  # a Beta law: most tables have few wrong labels, and some very many
_POWERS = np.geomspace(0.5, 16, 21)
_POWER_SLOPE, _POWER_SD = 4.0, 0.7  # log w is about this times ε, as wrong labels flatten p
_TOO_MANY = 0.1  # the rate that is warned of, once ε is half a standard deviation above it
_FEWEST_WRONG = 3  # One or two contradicted labels tell no rate, and `label_doubt` names them.
_SIGNIFICANCE = 0.05  # False alarms are rarer than this, unless nearly every row has a label.
_REMEDY = Message(
    " The answers take every label as true, and may be biased. Give such labels as ",
    Setting("votes", words="votes="),
    ", and keep as labels only those that you trust.",
)


def _true_class(check: LabelCheck, y: np.ndarray, power: float) -> Float[np.ndarray, " L"]:
    """Return t at each row's own label."""
    if check.probs is None or power == 1:
        return check.own_probability
    sharp = softmax(power * np.log(check.probs + LEAST_PROBABILITY), axis=1)
    return sharp[np.arange(len(sharp)), y[check.rows]]


def probability_wrong(check: LabelCheck, y: np.ndarray, size: int) -> Float[np.ndarray, " L"]:
    true, rate = _true_class(check, y, check.sharpening), check.wrong_label_rate
    wrong = rate * (1 - true) / (size - 1)
    return wrong / (wrong + (1 - rate) * true)


def with_rate(check: LabelCheck, observed: Observations) -> LabelCheck:
    """Set ε and w to their posterior means, on a grid. Warn if ε is large."""
    y, size = observed.y, len(observed.classes)
    some, rates = sample_of(np.arange(len(check.rows)), 5_000), _RATES[1 - 1 / size > _RATES, None]
    true = [_true_class(check, y, power)[some] for power in _POWERS]
    score = np.array([np.log((1 - rates) * t + rates * (1 - t) / (size - 1)).sum(1) for t in true])
    score += np.log(rates ** (_RATE_PRIOR[0] - 1) * (1 - rates) ** (_RATE_PRIOR[1] - 1)).T
    posterior = softmax(
        score - ((np.log(_POWERS)[:, None] - _POWER_SLOPE * rates.T) / _POWER_SD) ** 2 / 2
    )
    rate, power = posterior.sum(axis=0) @ rates[:, 0], posterior.sum(axis=1) @ _POWERS
    sd = np.sqrt(posterior.sum(axis=0) @ (rates[:, 0] - rate) ** 2)
    if rate - sd / 2 > _TOO_MANY and rate * len(check.rows) >= _FEWEST_WRONG:
        finding = f"About {rate:.0%} of the labels seem wrong, as the others contradict them."
        warn(Message(finding, _REMEDY))
    return check._replace(wrong_label_rate=float(rate), sharpening=float(power))


def check_against_audit(observed: Observations) -> None:
    """Warn if the labels put more rows in some class than a random audit leaves room for."""
    y, audit, classes = observed.named, observed.audit, observed.classes
    if audit is None or observed.coarse.any():  # A coarse label may stand for any such row.
        return
    given, audited = (np.bincount(y[rows], minlength=len(classes)) for rows in (y >= 0, audit))
    total = len(y) + observed.rows_left_out
    chances = bdtrc(audit.sum() - audited - 1, audit.sum(), 1 - given / total)
    if chances[k := chances.argmin()] < _SIGNIFICANCE / len(classes):
        finding = (
            f"The audit contradicts the other labels: {given[k] / total:.0%} of all rows are "
            f"labelled {classes.tolist()[k]!r}, and only {audited[k] / audit.sum():.0%} of its own."
        )
        warn(Message(finding, _REMEDY))
