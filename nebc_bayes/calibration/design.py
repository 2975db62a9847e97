"""How the labels were picked: as the user says, or as far as they show it.

`detect` asks two questions. Are the labels' counts a quota? If not, do the labelled rows differ
from the rest, and do other class shares explain that?
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int
from scipy.special import chdtr, kolmogorov

from nebc_bayes._messages import Message, Setting
from nebc_bayes.bases.draws import BaseDraws
from nebc_bayes.calibration.groups import Groups, HeldOutLabels
from nebc_bayes.graph.build import Graph
from nebc_bayes.graph.truncation import TruncatedWalk
from nebc_bayes.observations.record import Observations

DESIGNS = ("auto", "random", "per_class", "chosen")
_STANDARD_ERRORS = 4  # by which labelled rows must differ from the rest, so chance seldom does it
_FOLLOWS = {
    "random": "Their held-out errors correct the classes' shares, and set the intervals.",
    "per_class": "They do not tell the classes' shares, which are estimated from the unlabelled "
    "rows, so the intervals for counts and accuracy are wide.",
    "chosen": "They tell neither the classes' shares nor the accuracy, so the intervals are wide.",
}
_DRIFT = (
    "Half of the draws allow that the classes' shares are different in the rest of the table, "
    "which widens the intervals."
)
_KNOWN = "The classes' shares are the given proportions."
_COMPARED_ROWS, _COMPARED_DRAWS = 500, 16  # that tell whether labels look like a random sample
_FEWEST_AUDITED = 5  # A smaller audit says less than the other labels do.


class Design(NamedTuple):
    name: str | None = None  # None if none was assumed
    reason: str | None = None  # why "auto" took it; None if the user named it
    may_drift: bool = False  # whether the shares may differ in the rest of the table
    by_audit: bool = False  # whether the audited labels alone teach the label model
    audited: int = 0
    copies: int = 0  # labelled rows that repeat another, and were not counted again
    groups: int = 0  # of labelled rows, if each was held out whole
    groups_detected: bool = False

    @property
    def likelihoods(self) -> tuple[str, ...]:
        """The designs whose likelihoods the label model takes."""
        if self.by_audit:
            return ("random",)
        return ("random", "per_class") if self.may_drift else (self.name or "chosen",)


def assumed_design(
    stated: str | None,
    observed: Observations,
    groups: Groups,
    labels: HeldOutLabels,
    graph: Graph,
    walk: TruncatedWalk,
    base: BaseDraws,
) -> Design:
    """Return the design that the user stated, or else the one that the labels show."""
    y, unlabelled = observed.y, np.flatnonzero(observed.y < 0)
    audit = np.zeros(len(y), bool) if observed.audit is None else observed.audit
    if stated != "auto" or len(unlabelled) == len(y):
        design = Design(stated if (y >= 0).any() else None)
    elif audit[y >= 0].all():
        design = Design("random", "all of them are from an audit")
    elif audit.any():
        design = Design("chosen", "an audit was given")
    else:
        predicted = np.zeros((0, 0))
        if len(labels.rows) and len(unlabelled):
            some = walk.matrix[unlabelled[:: max(len(unlabelled) // _COMPARED_ROWS, 1)]]
            atoms = np.unique(some.indices)
            draws = base.at(np.arange(min(base.num_draws, _COMPARED_DRAWS)), atoms)
            predicted = some[:, atoms] @ draws.mean(axis=0).T
        design = detect(
            groups.y, None if groups.num_labelled else graph.affinity, labels, predicted
        )
    return design._replace(
        by_audit=design.name != "random" and bool(audit[labels.rows].sum() >= _FEWEST_AUDITED),
        audited=int(audit.sum()),
        copies=groups.copies,
        groups=groups.num_labelled,
        groups_detected=groups.detected,
    )


def detect(
    y: Int[np.ndarray, " N"],
    affinity: sp.csr_array | None,
    labels: HeldOutLabels,
    unlabelled: Float[np.ndarray, "U K"],
) -> Design:
    """Choose a design, given the probabilities of held-out labels and of some unlabelled rows.

    `affinity` is None if groups already explain why labels lie together.
    """
    if quota := _quota(np.bincount(y[y >= 0])):
        return Design("per_class", quota)
    in_a_run = _in_a_run(y >= 0)
    shares, shift, rest = None, 0.0, 0.0
    if min(len(labels.rows), len(unlabelled)) >= 10:
        shares, shift, rest = _compare(labels, unlabelled)
    if rest > _STANDARD_ERRORS:
        reason = "the labelled rows are predicted differently from the others"
        return Design("chosen", reason)
    if affinity is not None and _cluster(y, affinity, shares):
        reason = "the labelled rows lie closer together than random ones would"
        return Design("chosen", reason)
    # Labels from one part of a file are suspect already, so weaker evidence is enough.
    if shift > _STANDARD_ERRORS / (2 if in_a_run else 1):
        reason = "the classes seem to have other shares among the unlabelled rows"
        return Design("per_class", reason)
    if in_a_run:
        reason = "they resemble the other rows, although they come from one part of the table"
        return Design("random", reason, may_drift=True)
    return Design("random", "nothing shows that they were not")


def _quota(counts: np.ndarray) -> str | None:
    """Say why the counts look planned, if they do."""
    counts = counts[counts > 0]
    if np.ptp(counts) == 0:
        return "every class has the same number of labels"
    full = np.sum(counts == counts.max())
    drawn = np.random.default_rng(0).multinomial(counts.sum(), counts / counts.sum(), 500)
    by_chance = np.mean((drawn == drawn.max(axis=1, keepdims=True)).sum(axis=1) >= full)
    if full > 1 and (2 * full > len(counts) or by_chance < 0.02):
        return f"the labels fill a quota of {counts.max()} a class"
    if chdtr(len(counts) - 1, len(counts) * counts.var() / counts.mean()) < 0.05:
        return "the labels are spread more evenly over the classes than chance"
    return None


def _in_a_run(labelled: np.ndarray) -> bool:
    """The Kolmogorov-Smirnov test of the labelled rows' positions against the others'."""
    count, others = labelled.sum(), max(np.sum(~labelled), 1)
    gap = np.abs(np.cumsum(labelled) / count - np.cumsum(~labelled) / others).max()
    return bool(~labelled.all() and kolmogorov(gap / np.sqrt(1 / count + 1 / others)) < 1e-3)


def _compare(labels: HeldOutLabels, unlabelled: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Compare the two sets of rows by their predicted classes and their confidence.

    Returns:
        The class shares that best explain the unlabelled rows, and two distances in standard
        errors: from the labelled rows as they are, and from those reweighted to these shares.
    """
    held_out, classes, worth = labels.probs, labels.classes, labels.worth.sum()
    ours, theirs = (np.column_stack([p, p.max(axis=1)]) for p in (held_out, unlabelled))
    counts = np.bincount(classes, minlength=held_out.shape[1])
    shares = mix = counts / counts.sum()
    for _ in range(50):  # the EM algorithm for a change of the classes' shares
        odds = (unlabelled + 1e-9) * shares / (held_out.mean(axis=0) + 1e-9)
        shares = (odds / odds.sum(axis=1, keepdims=True)).mean(axis=0)
    spread = np.maximum(ours.std(axis=0), theirs.std(axis=0))

    def distance(weights: np.ndarray) -> float:
        weights = weights / weights.sum()
        noise = spread * np.sqrt(weights @ weights * len(ours) / worth + 1 / len(theirs))
        # Holding a label out itself moves its prediction, so no error counts as under 0.02.
        return np.max(np.abs(weights @ ours - theirs.mean(axis=0)) / np.maximum(noise, 0.02))

    plain, reweighted = distance(np.ones(len(ours))), distance(shares[classes] / mix[classes])
    return shares, plain, min(plain, reweighted)


def _cluster(y: np.ndarray, affinity: sp.csr_array, shares: np.ndarray | None) -> bool:
    """The join count: edges between labelled rows, against its law under random labelling.

    A class that is labelled more often than others has more such edges for that reason alone.
    """
    labelled = y >= 0
    share, strength = labelled.mean(), (affinity.sum(axis=0) + affinity.sum(axis=1)) / 2
    expected = share**2 * strength.sum()
    if shares is not None:
        mix = np.bincount(y[labelled], minlength=len(shares)) / labelled.sum()
        expected *= max(np.sum(mix**2 / (share * mix + (1 - share) * shares + 1e-9)), 1)
    variance = 2 * (affinity.data**2).sum() * (share * (1 - share)) ** 2
    variance += 4 * len(labelled) * strength.var() * share**3 * (1 - share)
    # With few labels the count is more nearly Poisson, and one edge is many standard errors.
    margin = _STANDARD_ERRORS * np.sqrt(variance) + 6 * affinity.data.max(initial=0)
    return bool(labelled @ (affinity @ labelled) - expected > max(margin, 0.25 * expected))


def note(design: Design, observed: Observations, has_label_model: bool) -> Message:
    """Say which design was assumed, and what follows from it."""
    return Message(*_on_design(design, observed, has_label_model), *_on_groups(design))


def _on_design(design: Design, observed: Observations, applied: bool) -> list[str | Setting]:
    audit, known = Setting("audit", words="rows_to_audit()"), observed.shares is not None
    if observed.counts is not None:
        return ["The rows with counts are taken to be like the rows without."]
    if (observed.y < 0).all():
        assumed = (
            "No label is trusted, so nothing checks the votes. The intervals assume that the "
            "sources are mostly right, and that their errors are not shared and do not follow the "
            "features. A bias that they have in common cannot be seen. Label a random audit, by "
        )
        return [assumed, audit, ", before you publish a figure."]
    if design.name is None and known:
        return [_KNOWN]
    if design.name is None:
        lacking = "This fit assumed no design for its labels, so its intervals may not hold."
        return [lacking, " To use one, fit again with ", Setting("label_design", "auto"), "."]
    picked = {"random": "picked at random", "per_class": "picked per class", "chosen": "chosen"}
    parts: list[str | Setting] = [f"The labels are taken as {picked[design.name]}"]
    if design.reason is None:
        parts.append(", as given. ")
    else:
        parts += [f", since {design.reason} (if you know, set ", Setting("label_design"), "). "]
    if not applied:
        return [
            *parts,
            "This base or sampler stays exact, so its intervals make no allowance for that.",
        ]
    if known:
        return [*parts, _KNOWN]
    if design.by_audit:
        return [
            *parts,
            f"The {design.audited} audited rows set the intervals for counts and accuracy.",
        ]
    parts.append(_DRIFT if design.may_drift else _FOLLOWS[design.name])
    if design.likelihoods == ("random",):
        return parts
    return [*parts, " A random audit, by ", audit, ", would narrow them."]


def _on_groups(design: Design) -> list[str | Setting]:
    parts: list[str | Setting] = []
    if design.copies:
        parts.append(f" {design.copies:,} labelled rows are copies of another, and count once.")
    if design.groups_detected:
        found = f" The labelled rows seem to come in {design.groups:,} groups of very similar rows"
        parts += [found, ", so each group was held out whole. If you know the groups, give "]
        parts += [Setting("groups"), "."]
    elif design.groups:
        parts.append(f" The labels lie in {design.groups:,} groups, each held out whole.")
    return parts
