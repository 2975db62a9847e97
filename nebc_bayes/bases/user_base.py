"""A user's own `Base`, with a default for whatever its fit leaves out."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nebc_bayes._alignment import align_probs, index_of
from nebc_bayes.bases.cross_fitting import cross_fitted
from nebc_bayes.bases.draws import BaseDraws
from nebc_bayes.bases.given import given_base, tabulate
from nebc_bayes.bases.protocol import Base, Data, FittedBase, NewRows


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
