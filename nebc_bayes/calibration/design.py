"""How the labels were picked: as the user says, or the chance of each way.

The labels' counts and positions give the chances here. `selection.py` then updates them by which
rows have labels.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import expit, gammaln, kolmogorov, logit, logsumexp, softmax

from nebc_bayes.calibration import priors
from nebc_bayes.calibration.groups import Groups, HeldOutLabels
from nebc_bayes.observations.record import Observations

DESIGNS = ("auto", "random", "per_class", "chosen")
_NAMED = {"random": (1, 0, 0, 0), "per_class": (0, 1, 0, 0), "chosen": (0, 0, 0.5, 0.5)}
_FEWEST_AUDITED = 5  # A smaller audit says less than the other labels do.
_UNLIKELY = 0.005  # the chance that a random audit is taken for one of a part of the rows


class Design(NamedTuple):
    name: str | None = None  # the likeliest; None if none was assumed
    reason: str | None = None  # what speaks for it under "auto"; None if the user named it
    chances: tuple[float, ...] = _NAMED["chosen"]  # at random, by class, a score or the columns
    by_audit: bool = False  # whether the audited labels alone teach the label model
    audited: int = 0
    copies: int = 0  # labelled rows that repeat another, and were not counted again
    groups: int = 0  # of labelled rows, if each was held out whole
    groups_detected: bool = False
    overlap: float = 1.0  # the share of the unlabelled rows that labelled ones resemble
    narrowing: float = 0.0  # of the shares' intervals, were the likeliest design named
    quota: bool = False  # whether the counts were planned, whatever else had a say
    apart_by: str | None = None  # a column in which the unlabelled rows lie beyond the labelled
    partial_audit: bool = False  # whether an audit was drawn from only some of the rows
    across_batches: bool = False  # whether the labels are mostly of other batches than the rest

    @property
    def lies_apart(self) -> bool:
        return self.name == "chosen" and self.overlap < 0.5

    @property
    def by_name(self) -> dict[str, float]:
        random, per_class, *by_features = self.chances
        return {"random": random, "per_class": per_class, "chosen": sum(by_features)}

    def with_chances(self, log_chances: Float[np.ndarray, " 4"]) -> "Design":
        design = self._replace(chances=tuple(softmax(log_chances).tolist()))
        return design._replace(name=max(design.by_name, key=design.by_name.__getitem__))


def named(name: str | None, reason: str | None = None) -> Design:
    return Design(name, reason, _NAMED[name or "chosen"])


def prior_design(
    stated: str | None, observed: Observations, groups: Groups, labels: HeldOutLabels
) -> Design:
    """Return the design that the user stated, or what the labels' counts and positions suggest."""
    y = observed.y
    audit = np.zeros(len(y), bool) if observed.audit is None else observed.audit
    partial = beyond_the_audit(observed) is not None
    if (y >= 0).all() and observed.coarse.any():
        design = named("random", "every row has one")
    elif observed.label_probability is not None:
        design = named("chosen")
    elif stated not in (None, "chosen") and not audit.any() and _in_other_batches(observed):
        design = named("per_class")._replace(across_batches=True)
    elif stated != "auto" or (y < 0).all():
        design = named(stated if (y >= 0).any() else None)
    elif audit[y >= 0].all() and not partial:
        design = named("random", "all of them are from an audit")
    elif audit.any():
        design = named("chosen", "an audit was given")
    else:
        quota, run = quota_chance(groups.y), _run_chance(groups.y >= 0)
        chances = run * priors.CHANCES_IN_A_RUN + (1 - run) * priors.USUAL_CHANCES
        chances = quota * priors.CHANCES_WITH_A_QUOTA + (1 - quota) * chances
        design = Design(
            reason="the labels' counts look like a quota" * (quota > 0.5), quota=quota > 0.5
        )
        design = design.with_chances(np.log(chances + 1e-300))
    return design._replace(
        by_audit=design.name != "random"
        and not partial
        and bool(audit[labels.rows].sum() >= _FEWEST_AUDITED),
        partial_audit=partial,
        audited=int(audit.sum()),
        copies=groups.copies,
        groups=groups.num_labelled,
        groups_detected=groups.detected,
    )


def beyond_the_audit(observed: Observations) -> Bool[np.ndarray, " N"] | None:
    """Return None if an audit may be a sample of all unlabelled rows, or else those it lacks.

    They are a run of rows or a batch, in which a random audit would hardly have had no row.
    """
    if observed.audit is None or (count := int(observed.audit.sum())) < _FEWEST_AUDITED:
        return None
    open_rows = observed.audit | (observed.y < 0)
    first, last = np.flatnonzero(observed.audit)[[0, -1]]
    if observed.batch is None and open_rows[first:last].sum() < 2 * count:
        return None  # The user has put the audited rows together, so their places say nothing.
    beyond, stretches = np.zeros(len(open_rows), bool), observed.audit.cumsum() + 1
    for parts in [
        stretches * ~observed.audit,
        *([] if observed.batch is None else [observed.batch]),
    ]:
        shares = np.bincount(parts, open_rows) / open_rows.sum()
        unlikely = (shares > 0).sum() * (1 - shares) ** count < _UNLIKELY
        beyond |= (unlikely & (np.bincount(parts, observed.audit) == 0))[parts]
    return (
        beyond
        if beyond.any() or _run_chance(observed.audit[open_rows]) > 1 - 10 * _UNLIKELY
        else None
    )


def _in_other_batches(observed: Observations) -> bool:
    """Return whether the labels are spread over the batches much unlike the unlabelled rows."""
    if (batch := observed.batch) is None:
        return False
    labels, others = (np.bincount(batch, side) for side in (observed.y >= 0, observed.y < 0))
    expected = others / max(others.sum(), 1) * (count := max(labels.sum(), 1))
    excess = np.abs(labels - expected).sum() - np.sqrt(expected).sum()  # over what chance gives
    return bool(excess > count / 4 and labels.any())


def quota_chance(y: Int[np.ndarray, " N"]) -> float:
    """Return the chance that the labels' counts were planned. A random sample can tie too.

    A quota m is met by every class, or nearly, or by most while the others run out of rows.
    Otherwise the counts are Dirichlet-multinomial. m and their total have log-uniform priors.
    """
    counts = np.bincount(y[y >= 0])
    counts, total = counts[counts > 0], counts.sum()
    m = np.arange(counts.min(), counts.max() + 1)[:, None]
    full, near = counts == m, 0.5 ** np.abs(counts - m) / 3
    ways = np.log(np.array([full, near, 0.7 * full + 0.3 * (counts < m) / m]) + 1e-300).sum(axis=2)
    planned = logsumexp(ways + np.log([[0.6], [0.1], [0.3]]) - np.log(m.T))
    a = np.array([[0.5], [2], [20]])  # from very unequal classes to nearly equal ones
    drawn = (gammaln(counts + a) - gammaln(a) - gammaln(counts + 1)).sum(axis=1, keepdims=True)
    drawn += gammaln(total) + gammaln(len(counts) * a) - gammaln(total + len(counts) * a)
    return float(expit(logit(priors.QUOTA_CHANCE) + planned - logsumexp(drawn, b=1 / len(a))))


def _run_chance(labelled: np.ndarray) -> float:
    """Return the chance that the labels come from one part of the table, such as its top.

    The Kolmogorov-Smirnov p-value of their positions is uniform if they do not, and else near 0.
    """
    count, others = labelled.sum(), max(np.sum(~labelled), 1)
    gap = np.abs(np.cumsum(labelled) / count - np.cumsum(~labelled) / others).max()
    p = kolmogorov(gap / np.sqrt(1 / count + 1 / others)) + 1e-300
    return float(expit(logit(priors.RUN_CHANCE) + np.log(0.1 * p**-0.9)))  # a Beta(0.1, 1) law
