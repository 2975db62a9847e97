"""The features of the graph expert, in blocks whose weights the labels decide.

| Block       | What it can express                                             |
|-------------|-----------------------------------------------------------------|
| `clusters`  | the graph's broad groups: eigenvectors × (τ + μ)^(-3/2)         |
| `detail`    | its finer structure: eigenvectors × (τ + μ)^(-1/2)              |
| `linear`    | a plane through the first principal components                  |
| `density`   | a class that is more spread out: the log of the k-NN radius     |
| `constant`  | classes of unequal size                                         |

The first two are Matérn kernels on the graph, (τ + μ)^(-ν), of smoothness ν = 3 and ν = 1.
Rows have a length of about 1 in every block. A precomputed graph has no `linear` or `density`.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg as la
from jaxtyping import Float, Int

from nebc_bayes._numerics import aligned_zeros, blocks, one_blas_thread, thread_map
from nebc_bayes._types import Matrix
from nebc_bayes.bases.axes import busy_columns, principal_axes, sample_of, unit_rows
from nebc_bayes.graph.build import Attachment, Graph
from nebc_bayes.graph.spectrum import Spectrum

_SMOOTHNESS = {"clusters": 3, "detail": 1}
_NUM_COMPONENTS = 50


def num_modes(num_classes: int) -> int:
    return min(max(112, 4 * num_classes), 1_024)


def class_gap(spectrum: Spectrum, num_classes: int) -> float:
    """Return τ, the first eigenvalue beyond the K broad ones that K classes would account for."""
    return max(float(spectrum.values[min(num_classes, len(spectrum.values) - 1)]), 1e-3)


class PointMap(NamedTuple):
    """Turns a point and its radius into the `linear` and `density` blocks."""

    axes: Float[np.ndarray, "columns P"]
    offset: Float[np.ndarray, " P"]
    log_radius_center: float
    log_radius_scale: float
    density_limit: float = 3.0
    columns: Int[np.ndarray, " columns"] | None = None  # those that the axes use; None for all

    def __call__(self, points: Matrix, radius: np.ndarray) -> dict[str, np.ndarray]:
        scores = (points if self.columns is None else points[:, self.columns]) @ self.axes
        scores -= self.offset
        # Halfway to unit length, so that a far row cannot be arbitrarily sure.
        scores /= np.sqrt((1 + (scores**2).sum(axis=1, keepdims=True)) / 2)
        density = (_log(radius) - self.log_radius_center) / self.log_radius_scale
        return {
            "linear": scores,
            "density": density.clip(-self.density_limit, self.density_limit)[:, None],
        }


class GraphFeatures(NamedTuple):
    values: Float[np.ndarray, "N D"]  # the last column is the constant
    widths: dict[str, int]  # of each block, in column order
    point_map: PointMap | None

    def of_new_rows(self, attachment: Attachment) -> Float[np.ndarray, "n D"]:
        """A new row's spectral features are the average over its first step into the graph."""
        touched = np.unique(attachment.transition.indices)
        features = attachment.transition[:, touched] @ self.values[touched].astype(float)
        columns = block_columns(self.widths)
        for name in _SMOOTHNESS:
            features[:, columns[name]] = unit_rows(features[:, columns[name]])
        if self.point_map is not None and attachment.radius is not None:
            for name, block in self.point_map(attachment.points, attachment.radius).items():
                features[:, columns[name]] = block
        features[:, -1] = 1
        return features


def block_columns(widths: dict[str, int]) -> dict[str, slice]:
    ends = np.cumsum(list(widths.values()))
    return {name: slice(end - n, end) for (name, n), end in zip(widths.items(), ends, strict=True)}


@one_blas_thread()
def graph_features(
    graph: Graph, spectrum: Spectrum, num_classes: int, dtype: type = np.float32
) -> GraphFeatures:
    size, count = spectrum.vectors.shape
    sample = sample_of(np.arange(size))
    tau = class_gap(spectrum, num_classes)
    has_edges = np.asarray(spectrum.vectors.any(axis=1))
    center = spectrum.vectors.sum(axis=0, dtype=float) / max(has_edges.sum(), 1)
    maps = {}
    for name, smoothness in _SMOOTHNESS.items():
        decay = (1 + spectrum.values / tau) ** (-smoothness / 2)
        rotation = _fixed_rotation((spectrum.vectors[sample] - center) * decay)
        maps[name] = (decay[:, None] * rotation).astype(spectrum.vectors.dtype)

    widths: dict[str, int] = dict.fromkeys(maps, int(count))
    geometry, point_map = graph.geometry, None
    if geometry is not None:
        point_map = _fit_point_map(graph, geometry.points, geometry.radius)
        widths |= {"linear": point_map.axes.shape[1], "density": 1}
    widths["constant"] = 1
    values, columns = aligned_zeros((size, sum(widths.values())), dtype), block_columns(widths)

    def fill(rows: slice) -> None:
        centered = (spectrum.vectors[rows] - center).astype(spectrum.vectors.dtype)
        parts = {n: unit_rows(centered @ m) * has_edges[rows, None] for n, m in maps.items()}
        if geometry is not None and point_map is not None:
            points = graph.point_of_row[rows]
            parts |= point_map(geometry.points[points], geometry.radius[points])
        for name, part in {**parts, "constant": 1}.items():
            values[rows, columns[name]] = part

    thread_map(fill, blocks(size, 2048), "The graph's features")
    return GraphFeatures(values, widths, point_map)


def _fit_point_map(graph: Graph, points: Matrix, radius: np.ndarray) -> PointMap:
    usual = np.unique(graph.point_of_row[~graph.far])
    chosen = sample_of(usual)
    sample, log_radius = points[chosen], _log(radius[chosen])
    columns = busy_columns(sample)
    sample = sample[:, columns]
    axes, center = principal_axes(sample, _NUM_COMPONENTS)[0], sample.mean(axis=0)
    scores = sample @ axes - center @ axes
    lengths = np.linalg.norm(scores, axis=1)
    axes = axes @ _fixed_rotation(scores) / np.median(lengths[lengths > 0])
    # Evenly spaced points have next to no spread of radii, and that must not be magnified.
    scale = max(log_radius.std(), 0.1)
    used = None if len(columns) == points.shape[1] else columns
    return PointMap(axes, center @ axes, log_radius.mean(), scale, columns=used)


def _fixed_rotation(features: Float[np.ndarray, "n D"]) -> Float[np.ndarray, "D D"]:
    """Return the rotation to coordinates that depend on the features' inner products alone.

    Eigenvectors come with arbitrary signs, and in arbitrary mixtures where eigenvalues repeat.
    Without this, rescaling the data would change the base's random draws.
    """
    probe = np.random.default_rng(0).standard_normal(features.shape)
    return la.polar(features.T @ probe)[0]


def _log(radius: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(radius, 1e-12))
