"""The frozen record of one fit of a `DDDClassifier`."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from jaxtyping import Float, Int

from nebc_bayes.bases.draws import Tilt
from nebc_bayes.bases.held_out import LabelCheck
from nebc_bayes.bases.protocol import FittedBase
from nebc_bayes.calibration.design import Design
from nebc_bayes.inference.rows import Rows
from nebc_bayes.inference.sample import Sample

R = TypeVar("R")


@dataclass(frozen=True, eq=False)
class Fit:
    rows: Rows
    base: FittedBase
    tilt: Tilt | None  # the label model's draws, which turn the base's into the problem's
    gamma: float
    label_check: LabelCheck
    posterior: Sample
    base_name: str
    given: tuple[str, ...]  # which of "gamma", "alpha" and "anchors" the user fixed
    design: Design = Design()
    atoms_kept: int | None = None  # if `walk_of` gave B, which then need not be stored
    anchors: Int[np.ndarray, " M"] | None = None  # the rows with γ = 0; `gamma` is then 1

    @property
    def alpha(self) -> float:
        return float(np.median(self.posterior.alpha))

    @property
    def proba(self) -> Float[np.ndarray, "N K"]:
        return self.rows.pooled(self.posterior.proba)

    @property
    def labels_or_votes(self) -> Int[np.ndarray, " N"]:
        """y, with the likeliest class on each row that has a vote instead."""
        y, votes = self.rows.y, self.rows.votes
        return y if votes is None else np.where(votes.has_vote, self.proba.argmax(axis=1), y)


def once_per_fit(question: Callable[[Fit], R]) -> Callable[[Fit], R]:
    """Keep a function's answer for as long as the fit lives. Callers must not modify it."""
    known: WeakKeyDictionary[Fit, R] = WeakKeyDictionary()

    @functools.wraps(question)
    def remembering(fit: Fit) -> R:
        if fit not in known:
            known[fit] = question(fit)
        return known[fit]

    return remembering
