"""Who gets a label? A logistic regression, in which each design is a special case.

    odds of a label = c · exp(u · h) / Σ_k q_k exp(−ψ_k)

q is the law of the class on a labelled row, and h are z-scores. At random, u and ψ are 0. By class,
ψ is free: it is the exponential tilt of the literature on missing data (Kim and Yu, 2011). By a
score or by the columns, u is free, on one column of h or on all. Each case's evidence comes from
Laplace's approximation. `numpyro_model.py` states the same density.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import expit, log_expit, logit, logsumexp, softmax

from nebc_bayes._types import Matrix
from nebc_bayes.calibration.priors import SLOPE_SDS, TILT_SDS, WORTH_APART

# A slight misfit among hundreds of labels would overturn the shares, so no more than these count.
_LABELS_A_CLASS = 30
_MAX_COLUMNS, _TRIED_ALONE = 128, 6
INTERCEPT_SD, _LARGEST_Z, _FLOOR = 30.0, 4.0, 1e-2
_MAX_STEPS, _LONGEST_STEP = 30, 3.0  # the second in log odds

# Several regressions' parameters -> their log odds less log c, and the gradients of those.
Predictor = Callable[[np.ndarray], tuple[Float[np.ndarray, "B R"], Float[np.ndarray, "B R D"]]]


class Sample(NamedTuple):
    """Some labelled and unlabelled rows, each with the power on its likelihood."""

    labelled: Bool[np.ndarray, " R"]
    powers: Float[np.ndarray, " R"]

    @classmethod
    def of(cls, worth: np.ndarray, others: int, per_label: float, size: int) -> "Sample":
        """`others` rows stand for the unlabelled ones, of which there are `per_label` a label."""
        powers = worth * min(1, _LABELS_A_CLASS * size / worth.sum())
        rest = np.full(others, min(1, powers.sum() * per_label / others))
        return cls(np.arange(len(worth) + others) < len(worth), np.append(powers, rest))


class Cases(NamedTuple):
    log_evidence: Float[np.ndarray, " B"]  # with the log of each one's prior chance
    log_odds: Float[np.ndarray, "B R"]  # of a label, in the sample

    @property
    def total(self) -> float:
        return float(logsumexp(self.log_evidence))


class Selection(NamedTuple):
    log_evidence: Float[np.ndarray, " 4"]  # at random, by class, by a score and by the columns
    inverse_odds: Float[np.ndarray, " n"]  # under the last two, as shares of the unlabelled rows


def weigh_cases(
    sample: Sample,
    probs: Float[np.ndarray, "R K"],
    columns: Mapping[str, Matrix],
    quota: bool = False,
) -> Selection:
    """`probs` are q, and `columns` has blocks of h, on the sample's rows."""
    rows, size = probs.shape
    at_random = regress(sample, linear(np.zeros((1, rows, 0))), np.zeros((1, 0)), 1)
    by_class = regress(sample, tilted(probs), np.outer(TILT_SDS, np.ones(size)), len(TILT_SDS))
    scores = logit(np.column_stack([probs, probs.max(axis=1)]).clip(_FLOOR, 1 - _FLOOR))
    # Picking by q can give the very odds that picking by class gives. No data tell them apart.
    by_score = _either([by_class, _by_any(sample, scores[:, int(size == 2) :])])
    by_columns = _either([_by_any(sample, block) for block in columns.values()] or [by_score])
    evidence, log_odds = _either([by_score, by_columns])
    inverse = softmax(evidence) @ np.exp(-log_odds[:, sample.labelled])
    totals = np.array([cases.total for cases in (at_random, by_class, by_score, by_columns)])
    if quota:  # The class then has a say in every case, so all of them pay for an idle ψ.
        totals[2:] += min(totals[1] - totals[0], 0)
    return Selection(
        totals,
        inverse * sample.powers[sample.labelled] / sample.powers[~sample.labelled].sum(),
    )


def _either(parts: list[Cases]) -> Cases:
    """Join some sets of cases, each set as likely as any other."""
    evidence, log_odds = map(np.concatenate, zip(*parts, strict=True))
    return Cases(evidence - np.log(len(parts)), log_odds)


def _by_any(sample: Sample, block: Matrix) -> Cases:
    """Either one column of the block decides, or all do."""
    h = _z_scores(block)
    # Columns whose means hardly differ would add next to nothing to the evidence.
    tried = np.argsort(-np.abs(sample.labelled * sample.powers @ h))[:_TRIED_ALONE]
    alone = linear(h.T[tried, :, None]), np.full((len(tried), 1), max(SLOPE_SDS)), h.shape[1]
    together = linear(h[None]), np.outer(SLOPE_SDS, np.ones(h.shape[1])), len(SLOPE_SDS)
    return _either([regress(sample, *alone), regress(sample, *together)])


def _z_scores(block: Matrix) -> Float[np.ndarray, "R D"]:
    """Return those of the columns that vary most."""
    variance = (block * block).mean(axis=0) - block.mean(axis=0) ** 2
    numbers = np.argsort(-variance)[: np.clip(np.count_nonzero(variance), 1, _MAX_COLUMNS)]
    h = block[:, numbers] if isinstance(block, np.ndarray) else block[:, numbers].toarray()
    h = (h - h.mean(axis=0)) / (h.std(axis=0) + 1e-12)
    return h.clip(-_LARGEST_Z, _LARGEST_Z)


def linear(h: Float[np.ndarray, "#B R D"]) -> Predictor:
    return lambda u: ((h @ u[..., None])[..., 0], h)


def tilted(probs: Float[np.ndarray, "R K"]) -> Predictor:
    def predictor(psi: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        terms = probs * np.exp(-psi[:, None])
        totals = terms.sum(axis=2)
        return -np.log(totals), terms / totals[..., None]

    return predictor


def regress(
    sample: Sample, predictor: Predictor, sds: Float[np.ndarray, "B D"], ways: int
) -> Cases:
    """Fit some regressions by Fisher's scoring. Each is one of so many equally likely `ways`."""
    labelled, powers = sample
    sds = np.pad(sds, [(0, 0), (1, 0)], constant_values=INTERCEPT_SD)
    theta, start = np.zeros(sds.shape), logit(np.average(labelled, weights=powers))
    for _ in range(_MAX_STEPS):
        log_odds, x = predictor(theta[:, 1:])
        log_odds, x = log_odds + start + theta[:, :1], np.insert(x, 0, 1, axis=2)
        chance, weighted = expit(log_odds), x.swapaxes(1, 2) * powers
        slope = (weighted @ (labelled - chance)[..., None])[..., 0] - theta / sds**2
        curvature = weighted @ (x * (chance * (1 - chance))[..., None])
        curvature += np.eye(sds.shape[1]) / sds[:, None] ** 2
        step = np.linalg.solve(curvature, slope[..., None])
        if (step[..., 0] * slope).sum(axis=1).max() < 1e-2:
            break
        theta += step[..., 0] / np.maximum(np.abs(x @ step).max(axis=1) / _LONGEST_STEP, 1)
    likelihood = log_expit(np.where(labelled, log_odds, -log_odds)) @ powers
    occam = np.linalg.slogdet(curvature)[1] + ((theta / sds) ** 2 + 2 * np.log(sds)).sum(axis=1)
    return Cases(likelihood - occam / 2 - np.log(ways), log_odds)


def label_weights(
    inverse_odds: Float[np.ndarray, " n"],
    variances: Float[np.ndarray, " n"],
    exponent: float,
    overlap: float,
) -> Float[np.ndarray, " n"]:
    """Let each label count by how many unlabelled rows it stands for, to the power `exponent`.

    Their total is what the whole inverse odds are worth, by the sandwich variance with each label's
    held-out variance. No label stands for 1 − `overlap` of the unlabelled rows. The error there is
    that of a few labels, however many there are, and its variance is added.
    """
    clipped = np.minimum(inverse_odds, np.sqrt(len(inverse_odds)) * inverse_odds.mean()) + 1e-100
    worth = clipped.sum() * (clipped @ variances) / (clipped**2 @ variances)
    total = 1 / (1 / worth + (1 - overlap) ** 2 / WORTH_APART)
    return total * clipped**exponent / np.sum(clipped**exponent)
