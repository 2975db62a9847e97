"""Bases that the user brings: fixed probabilities, or a `Base` with defaults for what it lacks."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nebc_bayes._alignment import align_probs, index_of
from nebc_bayes._checks import check_base_probs
from nebc_bayes._messages import Message, Setting
from nebc_bayes.bases.draws import BaseDraws, TabulatedBase
from nebc_bayes.bases.held_out import cross_fitted
from nebc_bayes.bases.protocol import Base, Data, FittedBase, NewRows


def given_base(probs: ArrayLike | None, num_rows: int, num_classes: int) -> FittedBase:
    """None stands for the uniform base."""
    probs = np.full((num_rows, num_classes), 1 / num_classes) if probs is None else probs
    draws = tabulate(probs, num_rows, num_classes)
    mean = draws.probs.mean(axis=0)
    return FittedBase(draws=draws, saw_labels=False, held_out=lambda _, atoms: mean[atoms])


def tabulate(probs: ArrayLike, num_rows: int, num_classes: int) -> TabulatedBase:
    """Check σ, or draws of it."""
    table = check_base_probs(probs, num_rows, "base")
    if table.shape[-1] != num_classes:
        raise ValueError(
            Message(
                f"base has {table.shape[-1]} columns, but there are {num_classes} classes. Give it "
                f"one per class in sorted order, and declare unlabelled classes with ",
                Setting("classes"),
                ".",
            )
        )
    return TabulatedBase(table.reshape(-1, num_rows, num_classes))


@dataclass(frozen=True, kw_only=True, eq=False)
class FittedOwn(FittedBase):
    own_extend: Callable[[NewRows], ArrayLike] | None

    def extend(self, new_rows: NewRows) -> BaseDraws:
        if self.own_extend is None:
            return super().extend(new_rows)
        return tabulate(self.own_extend(new_rows), new_rows.X.shape[0], self.draws.shape[1])


class Own(NamedTuple):
    base: Base

    def fit(self, data: Data, y: np.ndarray, *, num_classes: int, **options: int) -> FittedBase:
        def fit(y: np.ndarray) -> FittedBase:
            # A copy, since a base may keep its fit in itself, as scikit-learn's estimators do.
            return deepcopy(self.base).fit(data, y, num_classes=num_classes, **options)

        def refit(y: np.ndarray) -> np.ndarray:
            return tabulate(np.asarray(fit(y).draws), len(y), num_classes).probs.mean(axis=0)

        own = fit(y)
        if not hasattr(own, "draws"):
            raise ValueError("The base's fit must return an object with `draws`; see nb.Base.")
        probs = align_probs(own.draws, data.observed.classes, index_of(data.given), "base")
        fixed = given_base(probs, len(y), num_classes)
        saw_labels = getattr(own, "saw_labels", True)
        held_out = getattr(own, "held_out", None) if data.groups is None else None
        return FittedOwn(
            draws=fixed.draws,
            saw_labels=saw_labels,
            held_out=held_out
            or (cross_fitted(refit, y, data.groups) if saw_labels else fixed.held_out),
            settings=dict(getattr(own, "describe", dict)()),
            own_extend=getattr(own, "extend", None),
        )
