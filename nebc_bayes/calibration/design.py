"""How the labels were picked: as the user says, or as far as they show it."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int
from scipy.special import chdtr

from nebc_bayes._messages import Message, Setting

DESIGNS = ("auto", "random", "per_class", "chosen")
_STANDARD_ERRORS = 4  # by which labelled rows must differ from the rest, so chance seldom does it
_FOLLOWS = {
    "random": "Their held-out errors correct the classes' shares, and set the intervals.",
    "per_class": "They do not tell the classes' shares, which are estimated from the unlabelled "
    "rows, so the intervals for counts and accuracy are wide.",
    "chosen": "They tell neither the classes' shares nor the accuracy, so the intervals are wide.",
}


class Design(NamedTuple):
    name: str | None = None  # None if none was asked for, or the model was stored in format 1
    reason: str | None = None  # why "auto" took it; None if the user named it
    offsets: str = "none"  # what gave them their law: a design, "audit", "known" or "none"
    audited: int = 0


def detect(
    y: Int[np.ndarray, " N"],
    affinity: sp.csr_array,
    probs: tuple[Float[np.ndarray, "L K"], Float[np.ndarray, "U K"]] | None = None,
) -> Design:
    """Choose a design from the labels' counts and places, and the probabilities of held-out
    labels beside those of unlabelled rows.
    """
    counts = np.bincount(y[y >= 0])
    counts = counts[counts > 0]
    if np.ptp(counts) == 0:
        return Design("per_class", "every class has the same number of labels")
    if _fills_a_quota(counts):
        return Design("per_class", f"the labels fill a quota of {counts.max()} a class")
    if chdtr(len(counts) - 1, len(counts) * counts.var() / counts.mean()) < 0.05:
        return Design("per_class", "the labels are spread more evenly over the classes than chance")
    if _huddle(y >= 0, affinity):
        return Design("chosen", "the labelled rows lie closer together than random ones would")
    if probs is not None and _differ(*probs):
        return Design("chosen", "the labelled rows are predicted differently from the others")
    return Design("random", "nothing shows that they were not")


def note(design: Design) -> Message:
    """Say which design was assumed, and what follows from it."""
    if design.name is None and design.offsets == "known":
        return Message("The classes' shares are the given proportions.")
    if design.name is None:
        return Message(
            "This fit assumed no design for its labels, so its intervals may not hold. To use one, "
            "fit again with ",
            Setting("label_design", "auto"),
            ".",
        )
    picked = {"random": "picked at random", "per_class": "picked per class", "chosen": "chosen"}
    parts: list[str | Setting] = [f"The labels are taken as {picked[design.name]}"]
    if design.reason is None:
        parts.append(", as given. ")
    else:
        parts += [
            f", since {design.reason} (if that is wrong, set ",
            Setting("label_design"),
            "). ",
        ]
    if design.offsets == "none":
        parts.append(
            "This base or sampler stays exact, so its intervals make no allowance for that."
        )
    elif design.offsets == "known":
        parts.append("The classes' shares are the given proportions.")
    elif design.offsets == "audit":
        parts.append(
            f"The {design.audited} audited rows set the intervals for counts and accuracy."
        )
    elif design.offsets == "random":
        parts.append(_FOLLOWS["random"])
    else:
        follows = _FOLLOWS.get(design.offsets, "They are too few to check, so intervals are wide.")
        audit = Setting("audit", words="rows_to_audit()")
        parts += [follows, " A random audit, by ", audit, ", would narrow them."]
    return Message(*parts)


def _fills_a_quota(counts: np.ndarray) -> bool:
    """Whether more classes share the largest count than chance would let."""
    full = np.sum(counts == counts.max())
    drawn = np.random.default_rng(0).multinomial(counts.sum(), counts / counts.sum(), 500)
    by_chance = np.mean((drawn == drawn.max(axis=1, keepdims=True)).sum(axis=1) >= full)
    return bool(full > 1 and (2 * full > len(counts) or by_chance < 0.02))


def _huddle(labelled: np.ndarray, affinity: sp.csr_array) -> bool:
    """The join count: edges between labelled rows, against its law under random labelling."""
    share, strength = labelled.mean(), (affinity.sum(axis=0) + affinity.sum(axis=1)) / 2
    squares = (affinity.data**2).sum()
    excess = labelled @ (affinity @ labelled) - share**2 * strength.sum()
    variance = 2 * squares * (share * (1 - share)) ** 2
    variance += 4 * len(labelled) * strength.var() * share**3 * (1 - share)
    # With few labels the count is more nearly Poisson, and one edge is many standard errors.
    margin = _STANDARD_ERRORS * np.sqrt(variance) + 6 * affinity.data.max(initial=0)
    return bool(excess > max(margin, 0.25 * share**2 * strength.sum()))


def _differ(held_out: np.ndarray, unlabelled: np.ndarray) -> bool:
    """Compare the predicted classes and the confidence.

    Holding a label out itself moves its prediction, so a difference must also be large.
    """
    if min(len(held_out), len(unlabelled)) < 10:
        return False
    noise = np.sqrt(1 / len(held_out) + 1 / len(unlabelled))
    ours, theirs = (np.column_stack([p, p.max(axis=1)]) for p in (held_out, unlabelled))
    gap = np.abs(ours.mean(axis=0) - theirs.mean(axis=0))
    spread = np.maximum(ours.std(axis=0), theirs.std(axis=0))
    return bool((gap > np.maximum(_STANDARD_ERRORS * noise * spread, 0.08)).any())
