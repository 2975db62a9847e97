"""Warnings about answers that the labels hardly support."""

import numpy as np

from nebc_bayes._messages import Message, Setting, warn
from nebc_bayes.inference.rows import Rows


def warn_of_weak_evidence(rows: Rows, probs: np.ndarray, remedy: str = "") -> None:
    """`remedy` is that of a method whose answers can collapse into one class."""
    known_shares = rows.observed.shares is not None
    by_shares = rows.observed.ordered or rows.observed.counts is not None
    warn_of_flagged_rows(rows.unreached, np.zeros(0, dtype=bool))
    probs, size = probs[(rows.y < 0) & ~rows.unreached], len(rows.classes)
    faded = int((np.ptp(probs, axis=1) < 1e-3 / size).sum())
    if faded > 0.05 * len(probs) and faded > 2:
        warn(
            f"The evidence is weak for {faded} rows: their classes are all but equally "
            f"probable, so the predicted class means little. Label some of them."
        )
    # A narrow grade, or a class among counts, may be common, and yet nowhere the likeliest.
    won = probs.sum(axis=0) if by_shares else np.bincount(probs.argmax(axis=1), minlength=size)
    starved = won == 0
    if not known_shares:
        # Next to none is under 4% of an even share, unless the labels are as rare.
        labels = np.bincount(rows.y[rows.y >= 0], minlength=size)
        starved |= won < len(probs) * np.minimum(0.04 / size, 0.5 * labels / (labels.sum() or 1))
    if len(probs) < 10 * size:
        return
    findings = [] if known_shares or not remedy else _collapse(rows, probs, remedy)
    if starved.any():
        amount = "Hardly any" if won[starved].any() else "No"
        findings.insert(
            0,
            f"{amount} unlabelled row was assigned to {rows.classes[starved].tolist()}. "
            f"If such rows should exist, label more of them or give the class proportions.",
        )
    if findings:
        warn(" ".join(findings))


def _collapse(rows: Rows, probs: np.ndarray, remedy: str) -> list[str]:
    """Say if one class takes most rows by its overall level, and not by where the rows lie.

    Far from few labels, propagated probabilities are nearly constant, and the highest constant
    wins everywhere. Taking away each class's mean shows which rows lean another way. A class that
    really is large, and set apart, keeps its rows under that change.
    """
    best, size = probs.argmax(axis=1), len(rows.classes)
    top = np.bincount(best).argmax()
    share = np.mean(best == top)
    leaning = np.mean((probs - probs.mean(axis=0)).argmax(axis=1)[best == top] != top)
    # Halfway from an even share to all rows, or with many classes the share of several.
    if share > min((1 + 1 / size) / 2, max(3 / size, 1 / 3)) and leaning > 0.1:
        return [
            f"The answers collapse into one class: {rows.classes.tolist()[top]!r} gets {share:.0%} "
            f"of the unlabelled rows, although {leaning:.0%} of those lean towards another. Few or "
            f"unequal labels do that. Unless the class is that large, {remedy}, or use "
            f"DDDClassifier."
        ]
    return []


def warn_of_flagged_rows(unreached: np.ndarray, far: np.ndarray) -> None:
    table = Setting("results", words="results()")
    if unreached.any():
        cause = (
            f"{unreached.sum()} of {len(unreached)} rows reach no label through the graph, so "
            f"their probabilities come from the prior or the base classifier alone. "
        )
        warn(Message(cause, table, " flags them as `unreached`. Label one row in each such group."))
    if far.any():
        warn(
            f"{far.sum()} of {len(far)} rows lie far from the fitted data, so their probabilities "
            f"are an extrapolation. results(X) flags them as `far`."
        )
