"""The degree expert: hubs, the nodes around them and isolated nodes may be classes apart."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float

from nebc_bayes.bases.experts.expert import Expert, Task
from nebc_bayes.bases.protocol import NewRows
from nebc_bayes.bases.regression import Design, block_profiles, with_constant


class Degrees(NamedTuple):
    """Features of a node: its standardised log degree, a bend of that, and its neighbours' mean."""

    center: float
    scale: float
    fitted: Float[np.ndarray, " N"]

    def __call__(self, step: sp.csr_array) -> Float[np.ndarray, "n 4"]:
        own = ((_log_degree(step) - self.center) / self.scale).clip(-3, 3)
        return with_constant(np.column_stack([own, np.abs(own) - 0.8, step @ self.fitted]) / 1.5)


class DegreePlane(NamedTuple):
    degrees: Degrees
    weights: Float[np.ndarray, "4 K"]

    def __call__(self, new_rows: NewRows) -> Float[np.ndarray, "n K"]:
        return self.degrees(new_rows.attachment.transition) @ self.weights


def degree_expert(task: Task, step: sp.csr_array) -> Expert:
    logs = _log_degree(step)
    center, scale = float(logs.mean()), max(float(logs.std()), 0.3)
    degrees = Degrees(center, scale, ((logs - center) / scale).clip(-3, 3).astype(np.float32))
    fit = task.regress(
        Design(degrees(step).__getitem__, block_profiles([3, 1]), task.medians(1, 1))
    )
    return task.expert("degree", fit, DegreePlane(degrees, fit.weights))._replace(uses_graph=True)


def _log_degree(step: sp.csr_array) -> np.ndarray:
    return np.log1p(np.diff(step.indptr))
