"""The linear expert: a plane through a table's columns, or through one text's topics."""

from typing import NamedTuple

import numpy as np
import scipy.linalg as la
from jaxtyping import Float

from nebc_bayes._types import Matrix
from nebc_bayes.bases.experts.expert import Expert, Task
from nebc_bayes.bases.experts.projections import Coordinates
from nebc_bayes.bases.protocol import NewRows
from nebc_bayes.bases.regression import FeatureMap, Regression, Regressors, kept, with_constant


class Plane(NamedTuple):
    coordinates: Coordinates
    weights: Float[np.ndarray, "D K"]  # the constant's come last

    def __call__(self, new_rows: NewRows) -> Float[np.ndarray, "n K"]:
        return self.at(new_rows.points)

    def at(self, X: Matrix) -> Float[np.ndarray, "n K"]:
        return with_constant(self.coordinates(X)) @ self.weights


def linear_expert(task: Task, kind: str, coordinates: Coordinates) -> Expert:
    fit = fit_plane(task, coordinates, features_of(task.points, coordinates))
    return task.expert(kind, fit, Plane(coordinates, fit.weights.astype(np.float32)))


def features_of(X: Matrix, coordinates: Coordinates) -> FeatureMap:
    return kept(lambda rows: with_constant(coordinates(X[rows])), X.shape[0])


def fit_plane(task: Task, coordinates: Coordinates, features: FeatureMap) -> Regression:
    profiles = la.block_diag(coordinates.profiles, 1)
    return task.regress(Regressors(features, profiles, task.medians(2, len(profiles) - 2)))
