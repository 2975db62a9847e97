"""What the stack asks of an expert, and what it gets back."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Float, Int

from nebc_bayes._types import Matrix
from nebc_bayes.bases.fitted_constants import Constants
from nebc_bayes.bases.protocol import Data, HeldOut, NewRows
from nebc_bayes.bases.regression import Regression, Regressors, centered, regress


class Extension(Protocol):
    """A frozen record that gives an expert's outputs on new rows. It is stored with the model."""

    def __call__(self, new_rows: NewRows) -> Float[np.ndarray, "n K"]: ...


class LogLink(NamedTuple):
    """Turns outputs into scores: log probabilities, floored so that no expert can veto a class.

    With `siblings`, a score is only the part that tells a class from those, or only the rest.
    """

    knee: float  # the width of the bend that keeps an output above 0
    floor: float
    siblings: Float[np.ndarray, "K K"] | None = None
    within: bool = False

    def __call__(self, outputs: Float[np.ndarray, "n K"]) -> Float[np.ndarray, "n K"]:
        bend = self.knee * np.log1p(np.exp(-np.minimum(np.abs(outputs) / self.knee, 30)))
        probs = np.maximum(outputs, 0) + bend + self.floor
        if self.siblings is None:
            return np.log(probs)
        scores, sizes = np.log(probs), self.siblings.sum(axis=0)
        between = np.log(probs @ self.siblings / sizes)
        return scores - between if self.within else between


class Expert(NamedTuple):
    """An expert that has seen the labels. Its outputs estimate the classes' probabilities."""

    kind: str  # which share of the prior weight it takes
    outputs: Float[np.ndarray, "N K"]
    held_out: HeldOut  # of the outputs
    log_link: LogLink
    extension: Extension
    deviations: Callable[[np.random.Generator, int], np.ndarray] | None  # None if it is certain
    uses_graph: bool = False
    settings: Mapping[str, float] = {}
    approximations: tuple[str, ...] = ()


class Task(NamedTuple):
    data: Data
    y: Int[np.ndarray, " N"]  # A number from K on is a parent's.
    num_classes: int
    constants: Constants
    values: Float[np.ndarray, "N K"] | None = None  # targets in place of the centred labels
    limit: int = 2**31  # labels that may teach the settings, where many tags must share the time

    @property
    def points(self) -> Matrix:
        assert self.data.points is not None
        return self.data.points

    @property
    def has_grades(self) -> bool:
        return (
            self.data.observed.ordered and self.num_classes > 2 and self.y.max() < self.num_classes
        )

    @property
    def has_coarse_labels(self) -> bool:
        return self.values is None and self.y.max() >= self.num_classes

    def targets(self, rows: np.ndarray) -> Float[np.ndarray, "rows K"]:
        given = self.values
        return centered(self.y[rows], self.num_classes) if given is None else given[rows]

    def regress(self, regressors: Regressors) -> Regression:
        return regress(regressors, self.y, self.targets, self.constants.variance_sd, self.limit)

    def medians(self, leading: int, minor: int) -> list[float]:
        """Return prior variances for some leading blocks, further ones, and the noise."""
        constants = self.constants
        shared = [constants.leading_variance / leading] * leading
        return [*shared, *[constants.minor_variance] * minor, constants.noise]

    def expert(self, kind: str, fit: Regression, extension: Extension) -> Expert:
        log_link = LogLink(self.constants.knee, self.constants.floor)
        return Expert(kind, fit.outputs, fit.held_out, log_link, extension, fit.deviations)
