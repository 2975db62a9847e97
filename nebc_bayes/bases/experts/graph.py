"""The graph expert: a Gaussian process whose kernel is built from the graph's lowest modes."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float

from nebc_bayes._messages import Message, Setting
from nebc_bayes._numerics import require_memory
from nebc_bayes.bases.experts.expert import Expert, Task
from nebc_bayes.bases.graph_features import PointMap, block_columns, graph_features, num_modes
from nebc_bayes.bases.protocol import Data, NewRows
from nebc_bayes.bases.regression import Regression, Regressors, block_profiles, with_constant
from nebc_bayes.graph.spectrum import Spectrum, small_components

_MAX_COMPONENTS = 512  # small ones with a feature of their own
_VERY_LARGE = 250_000  # rows, above which the features keep three digits, in half the memory


class GraphExtension(NamedTuple):
    """A new row takes the modes' part of its output from its neighbours, and the rest from X."""

    smooth: Float[np.ndarray, "N K"]
    point_map: PointMap | None
    weights: Float[np.ndarray, "D K"]  # of the linear and density blocks, and the constant

    def __call__(self, new_rows: NewRows) -> Float[np.ndarray, "n K"]:
        joined = new_rows.attachment
        outputs = joined.transition @ self.smooth
        if self.point_map is None or joined.radius is None:
            return outputs + self.weights[-1]
        own = self.point_map(joined.points, joined.radius)
        return outputs + with_constant(*own.values()) @ self.weights


def graph_spectrum(data: Data) -> Spectrum:
    count = num_modes(len(data.observed.classes))
    remedy = Message("Use ", Setting("base", "logistic"), ", or fewer rows.")
    require_memory(24.0 * data.X.shape[0] * count, "The graph's spectrum", remedy)
    return data.spectrum(count)


def graph_expert(task: Task) -> tuple[Expert, Expert]:
    """Return the expert, and the same on only those features that make no use of the graph."""
    spectrum, constants = graph_spectrum(task.data), task.constants
    dtype = np.float16 if len(task.y) > _VERY_LARGE else np.float32
    values, widths, point_map = graph_features(task.data.graph, spectrum, task.num_classes, dtype)
    component = _labelled_components(task, spectrum)
    extra = component.max() + 1

    def features(rows: np.ndarray) -> np.ndarray:
        # A small component has no modes. It is a cluster by itself, and follows its labels.
        return np.hstack([component[rows, None] == np.arange(extra), values[rows]], dtype="f4")

    profiles = block_profiles((widths | {"clusters": extra + widths["clusters"]}).values())
    medians = [*task.medians(1, len(widths) - 1)[:-1], constants.graph_noise]
    fit = task.regress(Regressors(features, profiles, medians))
    start = block_columns(widths)["detail"].stop
    weights = fit.weights[extra + start :].astype(np.float32)
    extension = GraphExtension(fit.outputs - values[:, start:] @ weights, point_map, weights)
    shares = (fit.variances / fit.variances.sum()).tolist()
    residual = f"The eigenvectors have residual {spectrum.residual:.1g}."
    expert = task.expert("network" if point_map is None else "graph", fit, extension)
    return expert._replace(
        uses_graph=True,
        settings=dict(zip([*widths, "noise"], shares, strict=True)),
        approximations=(residual,) if spectrum.residual else (),
    ), task.expert("linear", _without_graph(task, values, widths), extension)


def _without_graph(task: Task, values: np.ndarray, widths: dict[str, int]) -> Regression:
    plane = values[:, block_columns(widths).get("linear", slice(0))]
    profiles = block_profiles([plane.shape[1], 1])
    return task.regress(Regressors(lambda r: with_constant(plane[r]), profiles, task.medians(1, 1)))


def _labelled_components(task: Task, spectrum: Spectrum) -> np.ndarray:
    """Number the largest small components that hold a label. All other rows get -1."""
    if spectrum.vectors.any(axis=1).all():
        return np.full(len(task.y), -1)
    affinity, count = task.data.graph.affinity, num_modes(len(task.data.observed.classes))
    component = small_components(sp.csr_array(affinity + affinity.T), count)
    labelled = np.unique(component[(task.y >= 0) & (component >= 0)])
    sizes = np.bincount(component + 1)[labelled + 1]
    chosen = labelled[np.argsort(-sizes, kind="stable")[:_MAX_COMPONENTS]]
    number = np.full(len(component) + 1, -1)  # the last place serves component -1
    number[chosen] = np.arange(len(chosen))
    return number[component]
