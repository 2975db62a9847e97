"""The frozen record of one fit of a `DDDClassifier`."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from jaxtyping import Bool, Float, Int

from nebc_bayes._messages import Message
from nebc_bayes.bases.draws import Calibration
from nebc_bayes.bases.held_out import LabelCheck
from nebc_bayes.bases.protocol import FittedBase
from nebc_bayes.calibration.design import Design
from nebc_bayes.calibration.design_note import note
from nebc_bayes.inference.rows import Rows
from nebc_bayes.inference.trace import Trace
from nebc_bayes.observations.record import Observations

R = TypeVar("R")


@dataclass(frozen=True, eq=False)
class Fit:
    rows: Rows
    base: FittedBase
    base_name: str
    calibration: Calibration | None  # the label model's draws, which turn the base's into σ
    design: Design
    label_check: LabelCheck
    posterior: Trace
    given: tuple[str, ...]  # which of "gamma", "alpha" and "anchors" the user fixed
    gamma: float
    anchors: Int[np.ndarray, " M"] | None = None  # the rows with γ = 0; `gamma` is then 1
    atoms_kept: int | None = None  # if `walk_of` gave B, which then need not be stored

    @property
    def observed(self) -> Observations:
        return self.rows.observed

    @property
    def alpha(self) -> float:
        return float(np.median(self.posterior.alpha))

    @property
    def proba(self) -> Float[np.ndarray, "N K"]:
        return self.rows.pooled(self.posterior.proba)

    @property
    def design_note(self) -> Message:
        return note(self.design, self.observed, self.calibration is not None)

    @property
    def labels_or_votes(self) -> Int[np.ndarray, " N"]:
        """y, with the likeliest class on each row that has a vote instead."""
        y, votes = self.observed.y, self.observed.votes
        return y if votes is None else np.where(votes.has_vote, self.proba.argmax(axis=1), y)


def unlabelled_rows(fits: Sequence[Fit]) -> Bool[np.ndarray, " N"]:
    """Return which rows lack their label, or any of their tags."""
    return np.any([fit.observed.y < 0 for fit in fits], axis=0)


def once_per_fit(question: Callable[..., R]) -> Callable[..., R]:
    """Keep a function's answer for as long as the fit lives. Callers must not modify it.

    The function may take the fits of all tags. Its answer then stays with the first.
    """
    known: WeakKeyDictionary[Fit, dict[int, R]] = WeakKeyDictionary()

    @functools.wraps(question)
    def remembering(*fits: Fit) -> R:
        answers = known.setdefault(fits[0], {})
        if len(fits) not in answers:
            answers[len(fits)] = question(*fits)
        return answers[len(fits)]

    return remembering
