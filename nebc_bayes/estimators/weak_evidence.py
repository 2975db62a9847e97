"""Warnings about answers that the labels hardly support."""

import numpy as np

from nebc_bayes._messages import Message, Setting, warn
from nebc_bayes.answers.rows import Rows


def warn_of_weak_evidence(rows: Rows, probs: np.ndarray, known_shares: bool) -> None:
    warn_of_flagged_rows(rows.unreached, np.zeros(0, dtype=bool))
    probs, size = probs[(rows.y < 0) & ~rows.unreached], len(rows.classes)
    faded = int((np.ptp(probs, axis=1) < 1e-3 / size).sum())
    if faded > 0.05 * len(probs) and faded > 2:
        warn(
            f"The evidence is weak for {faded} rows: their classes are all but equally "
            f"probable, so the predicted class means little. Label some of them."
        )
    won = np.bincount(probs.argmax(axis=1), minlength=size)
    starved = won == 0
    if not known_shares:
        # Next to none is under 4% of an even share, unless the labels are as rare.
        labels = np.bincount(rows.y[rows.y >= 0], minlength=size)
        starved |= won < len(probs) * np.minimum(0.04 / size, 0.5 * labels / labels.sum())
    if len(probs) >= 10 * size and starved.any():
        amount = "Hardly any" if won[starved].any() else "No"
        warn(
            f"{amount} unlabelled row was assigned to {rows.classes[starved].tolist()}. "
            f"If such rows should exist, label more of them or give the class proportions."
        )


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
