"""The `graph_gp` base: a Gaussian process on the graph, which yields draws of σ.

1. Regress the centred one-hot labels on the graph features. The labels set the blocks' variances.
2. Draw the regression's weights from their posterior, which gives scores f.
3. σ = softmax(temperature × f + class offsets). Leave-one-out predictions set the temperature.

Regression stands in for a softmax likelihood, so this approximates a Bayesian classifier. Its
constants were chosen for calibration on public data; docs/benchmarks.md says which.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy.linalg as la
from jaxtyping import Float, Int
from scipy.special import softmax

from nebc_bayes._messages import Message, Setting
from nebc_bayes._numerics import blocks, one_blas_thread, require_memory
from nebc_bayes.bases.draws import LinearBase
from nebc_bayes.bases.evidence import Variances, fit_variances
from nebc_bayes.bases.graph_features import (
    GRAPH_BLOCKS,
    GraphFeatures,
    block_columns,
    class_gap,
    graph_features,
    num_modes,
)
from nebc_bayes.bases.held_out import checkable_labels, log_score
from nebc_bayes.bases.protocol import Data, FittedBase, HeldOut, NewRows
from nebc_bayes.graph.spectrum import Spectrum

if TYPE_CHECKING:
    from nebc_bayes.bases.programs import ProgramBase

# Log-normal priors (median, spread of the logarithm) on variances, for targets of variance 1.
VARIANCE_PRIORS = {
    "clusters": (0.7, 1.0),
    "detail": (0.04, 1.5),
    "linear": (0.08, 2.0),
    "density": (0.04, 1.5),
    "constant": (0.08, 1.5),
    "noise": (0.03, 1.5),
}
# A regression is unsure of the 0s and 1s themselves, more than of which score is the largest.
SPREAD = 0.5
_TEMPERATURE_SPREAD = 0.4
# Offsets, the walk and uncertain variances all soften σ after the temperature is estimated.
_RESHARPEN = 1.2
_ADJUSTED = (
    f"The base is a regression in place of a classifier. For calibration its spread is multiplied "
    f"by {SPREAD} and its temperature by {_RESHARPEN}."
)
_NUM_SETTINGS = 8  # draws of the variances
_MAX_EVIDENCE_LABELS = 300
_NUM_PROBES = 16  # normal draws behind each held-out probability


@dataclass(frozen=True, kw_only=True, eq=False)
class FittedGraphGP(FittedBase):
    """Its settings are each block's share of the variance, and the temperature."""

    draws: "LinearBase | ProgramBase"
    features: GraphFeatures

    def extend(self, new_rows: NewRows) -> "LinearBase | ProgramBase":
        return self.draws.on(self.features.of_new_rows(new_rows.attachment))


class GraphGP:
    def fit(
        self, data: Data, y: np.ndarray, *, num_classes: int, num_draws: int, seed: int
    ) -> FittedGraphGP:
        spectrum = _spectrum(data)
        features = graph_features(data.graph, spectrum, num_classes)
        gap = class_gap(spectrum, num_classes)
        fitted = fit_graph_gp(features, gap, y, num_classes, num_draws, seed)
        return replace(fitted, approximations=(_ADJUSTED, *_residual(spectrum)))

    def as_program(self, data: Data) -> FittedGraphGP:
        """Give the joint sampler the same priors, on the scale of logits."""
        from nebc_bayes.bases.block_program import BlockProgram
        from nebc_bayes.bases.programs import ProgramBase

        spectrum, num_classes = _spectrum(data), len(data.classes)
        features = graph_features(data.graph, spectrum, num_classes)
        median, spread = np.array([VARIANCE_PRIORS[name] for name in features.widths]).T
        typical = typical_temperature(num_classes) * np.sqrt(median / num_classes)
        program = BlockProgram(tuple(features.widths.values()), tuple(typical), tuple(spread / 2))
        draws = ProgramBase(features.values, {}, program, num_classes)
        return FittedGraphGP(draws=draws, saw_labels=False, features=features)


def _spectrum(data: Data) -> Spectrum:
    count = num_modes(len(data.classes))
    remedy = Message("Use ", Setting("base", "logistic"), ", or fewer rows.")
    require_memory(24.0 * data.X.shape[0] * count, "The graph's spectrum", remedy)
    return data.spectrum(count)


def _residual(spectrum: Spectrum) -> list[str]:
    return [f"The eigenvectors have residual {spectrum.residual:.1g}."] if spectrum.residual else []


class _Labels(NamedTuple):
    """The labels, with the sufficient statistics of the regression."""

    features: GraphFeatures
    y: Int[np.ndarray, " N"]
    num_classes: int
    gram: Float[np.ndarray, "D D"]
    moments: Float[np.ndarray, "D K"]

    def targets(self, rows: np.ndarray) -> Float[np.ndarray, "n K"]:
        return _targets(self.y[rows], self.num_classes)


class _Regression(NamedTuple):
    """The posterior of the weights: each column is Normal(mean, root @ root.T)."""

    mean: Float[np.ndarray, "D K"]
    root: Float[np.ndarray, "D D"]
    noise: float


def typical_temperature(num_classes: int) -> float:
    """The factor from one-hot scores to logits. It levels off, as a score has few real rivals."""
    return min(3 + 0.7 * num_classes, 5.4 + 2 * np.log(num_classes))


def fit_graph_gp(
    features: GraphFeatures,
    gap: float,
    y: Int[np.ndarray, " N"],
    num_classes: int,
    num_draws: int,
    seed: int,
) -> FittedGraphGP:
    """Fit the base, and draw from it. `gap` is the graph's `class_gap`."""
    rows = np.flatnonzero(y >= 0)
    gram, moments = np.zeros((features.values.shape[1],) * 2), np.zeros((1, num_classes))
    for block in blocks(len(rows), 8192):
        part = features.values[rows[block]].astype(float)
        gram += part.T @ part
        moments = moments + part.T @ _targets(y[rows[block]], num_classes)
    labels = _Labels(features, y, num_classes, gram, moments)
    names = list(features.widths)
    flat_names = [name for name in names if name not in GRAPH_BLOCKS]

    with one_blas_thread():
        variances = _estimate_variances(labels, names)
        best = _regress(labels, names, variances.mode)
        temperatures, weights = _temperature_posterior(labels, best, gap)
        flat = _regress(labels, flat_names, _estimate_variances(labels, flat_names).mode)
        flat_temperature = np.dot(*_temperature_posterior(labels, flat, gap))
        rng = np.random.default_rng(seed)
        draws = _draw_weights(labels, variances, temperatures, weights, num_draws, rng)

    temperature = temperatures @ weights
    shares = softmax(variances.mode).tolist()
    settings = dict(zip([*names, "noise"], shares, strict=True), temperature=float(temperature))
    return FittedGraphGP(
        draws=LinearBase(features.values, draws),
        held_out=_held_out(labels, best, temperature),
        held_out_without_graph=_held_out(labels, flat, flat_temperature),
        settings=settings,
        features=features,
    )


def _targets(classes: np.ndarray, num_classes: int) -> np.ndarray:
    """Centre one-hot labels, and scale them to variance 1 in each of their K - 1 directions."""
    return ((classes[:, None] == np.arange(num_classes)) - 1 / num_classes) * np.sqrt(num_classes)


def _estimate_variances(labels: _Labels, names: list[str]) -> Variances:
    rows = np.flatnonzero(labels.y >= 0)
    first = rows[np.unique(labels.y[rows], return_index=True)[1]]
    others = np.random.default_rng(0).permutation(np.setdiff1d(rows, first))[:_MAX_EVIDENCE_LABELS]
    rows = np.concatenate([first, others])
    values = labels.features.values[rows].astype(float)
    columns = block_columns(labels.features.widths)
    kernels = [values[:, columns[name]] @ values[:, columns[name]].T for name in names]
    prior = np.array([VARIANCE_PRIORS[name] for name in [*names, "noise"]])
    return fit_variances(
        np.array([*kernels, np.eye(len(rows))]), labels.targets(rows), np.arange(len(first)), prior
    )


def _regress(labels: _Labels, names: list[str], log_variances: np.ndarray) -> _Regression:
    """Regress on the named blocks. The others get weight 0."""
    *variances, noise = np.exp(log_variances)
    by_block, widths = dict(zip(names, variances, strict=True)), labels.features.widths
    prior_sd = np.sqrt(np.repeat([by_block.get(name, 0) for name in widths], list(widths.values())))
    precision = np.eye(len(prior_sd)) + prior_sd[:, None] * labels.gram * prior_sd / noise
    root = la.solve_triangular(la.cholesky(precision, lower=True), np.diag(prior_sd), lower=True).T
    return _Regression(root @ (root.T @ labels.moments) / noise, root, noise)


def _held_out_scores(
    labels: _Labels, fit: _Regression, rows: np.ndarray, atoms: np.ndarray
) -> Float[np.ndarray, "K probes pairs"]:
    """Draw the scores at each atom as if that row had no label, by the closed form.

    The spread at the atom is taken to be that at the row, which is its near neighbour.
    """
    values, num_classes = labels.features.values, labels.num_classes
    distinct, label = np.unique(rows, return_inverse=True)
    own = values[distinct].astype(float)
    influence = own @ fit.root @ fit.root.T / fit.noise
    remainder = np.maximum(1 - (influence * own).sum(axis=1), 1e-12)
    error = (labels.targets(distinct) - own @ fit.mean) / remainder[:, None]
    near = values[atoms].astype(float)
    mean = near @ fit.mean - (near * influence[label]).sum(axis=1, keepdims=True) * error[label]
    sd = np.sqrt(fit.noise * np.maximum(1 / remainder - 1, 0))[label]
    probes = _mirrored(np.random.default_rng(0).standard_normal((_NUM_PROBES // 2, num_classes)))
    return (mean.T[:, None] + SPREAD * probes.T[:, :, None] * sd) / np.sqrt(num_classes)


def _held_out(labels: _Labels, fit: _Regression, temperature: float) -> HeldOut:
    def held_out(rows: np.ndarray, atoms: np.ndarray) -> np.ndarray:
        spans = blocks(len(rows), 20_000 // labels.num_classes)
        scores = (_held_out_scores(labels, fit, rows[span], atoms[span]) for span in spans)
        return np.concatenate([softmax(temperature * f, axis=0).mean(axis=1).T for f in scores])

    return held_out


def _temperature_posterior(
    labels: _Labels, fit: _Regression, gap: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return a grid of temperatures and its posterior weights.

    Few labels say little, so the prior also reads the unlabelled rows. If the margins between the
    two best classes are even, the labels have claimed whole clusters and it is sharp. If they
    vary widely, the classes fade into one another and it is soft. It is softer too if the gap is
    small, as the graph then has more groups than classes, and sharper with more classes, as a
    wrong one is then less likely to lead by chance.
    """
    values = labels.features.values
    scores = np.sort(values[:: max(len(values) // 5_000, 1)] @ fit.mean, axis=1)
    margins = scores[:, -1] - scores[:, -2]
    unevenness = min(margins.std() / max(margins.mean(), 1e-12), 1)
    center = typical_temperature(labels.num_classes) * np.exp(0.5 - 1.8 * unevenness)
    center *= (min(gap, 0.03) / 0.01) ** 0.2 * (min(labels.num_classes, 10) / 2) ** 0.35
    z = np.linspace(-3, 4, 15)
    temperatures, log_weights = center * np.exp(_TEMPERATURE_SPREAD * z), -(z**2) / 2
    rows = checkable_labels(labels.y, 10_000 // labels.num_classes)
    if len(rows):
        f = _held_out_scores(labels, fit, rows, rows)
        own = labels.y[rows], np.arange(len(rows))
        log_weights += [log_score(softmax(t * f, axis=0).mean(axis=1)[own]) for t in temperatures]
    return temperatures, softmax(log_weights)


def _draw_weights(
    labels: _Labels,
    variances: Variances,
    temperatures: np.ndarray,
    temperature_weights: np.ndarray,
    num_draws: int,
    rng: np.random.Generator,
) -> Float[np.ndarray, "draws D K"]:
    """Draw weights that give logits. The second half mirrors the first, which steadies the mean."""
    half, (width, num_classes) = -(-num_draws // 2), labels.moments.shape
    shifts = _mirrored(rng.standard_normal((_NUM_SETTINGS // 2, len(variances.mode))))
    setting = rng.permutation(half) % _NUM_SETTINGS
    quantiles = (rng.permutation(half) + 0.5) / half
    below = np.cumsum(temperature_weights) - temperature_weights / 2
    temperature = _RESHARPEN * np.interp(quantiles, below, temperatures)[:, None, None]

    mean, deviation = np.empty((2, half, width, num_classes), np.float32)
    for number, log_variances in enumerate(variances.mode + SPREAD * shifts @ variances.root.T):
        fit = _regress(labels, list(labels.features.widths), log_variances)
        chosen = setting == number
        noise = rng.standard_normal((width, chosen.sum(), num_classes), np.float32)
        spread = np.tensordot((SPREAD * fit.root).astype(np.float32), noise, 1)
        mean[chosen], deviation[chosen] = fit.mean, spread.swapaxes(0, 1)
    to_logits = (temperature / np.sqrt(num_classes)).astype(np.float32)
    mean *= to_logits
    deviation *= to_logits
    # The regression knows too well where boundaries lie. An offset per class moves them all at
    # once, which widens the intervals for class counts and hardly changes a row's probabilities.
    deviation[:, -1] += (0.3 + 0.06 * temperature[:, 0]) * rng.standard_normal((half, num_classes))
    return np.concatenate([mean + deviation, mean - deviation])[:num_draws]


def _mirrored(draws: np.ndarray) -> np.ndarray:
    return np.concatenate([draws, -draws])
