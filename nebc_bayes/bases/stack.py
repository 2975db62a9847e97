"""The default base: several experts, weighed by how well they predict labels that they did not see.

    σ = softmax(Σ_e w_e log p_e),    w ≥ 0

Each p_e is a Gaussian regression read as probabilities. A draw of σ moves the regressions within
their posteriors, and the weights within theirs. docs/base.md describes the experts.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg as la
from jaxtyping import Float, Int
from scipy.special import softmax

from nebc_bayes._numerics import aligned_zeros, blocks, one_blas_thread
from nebc_bayes.bases.axes import sample_of, unit_rows
from nebc_bayes.bases.experts.expert import Expert, Extension, Reading, Task
from nebc_bayes.bases.experts.graph import graph_expert, graph_spectrum
from nebc_bayes.bases.experts.panel import further_experts
from nebc_bayes.bases.fitted_constants import DEFAULT, Constants
from nebc_bayes.bases.graph_features import class_gap
from nebc_bayes.bases.graph_gp import FittedGraphGP, graph_program
from nebc_bayes.bases.pooled import PooledBase, normal_quantiles, pooled_base
from nebc_bayes.bases.protocol import Data, FittedBase, HeldOut, NewRows
from nebc_bayes.bases.weighting import (
    Normal,
    Situation,
    fit_weights,
    situation_of,
    trial_of,
    weight_prior,
)

RANK = 64  # of the regressions' joint deviation
_LARGE = 15_000  # rows
_NUM_SETTINGS = 8  # draws of the experts' relative weights
_MAX_CONTRASTS = 32  # features spent on that; each direction of the weights takes K
_APPROXIMATE = (
    "The base's experts are regressions in place of classifiers. Their weights have a normal "
    f"approximation, and their deviations a rescaled one of rank {RANK}."
)


@dataclass(frozen=True, kw_only=True, eq=False)
class FittedStack(FittedBase):
    """The draws' features are the logits, their changes along some directions of w, and G.

    G Gᵀ is the covariance that the regressions leave in one class's logits.
    """

    draws: PooledBase
    extensions: tuple[Extension, ...]  # of the experts that have weight
    readings: tuple[Reading, ...]
    mixing: Float[np.ndarray, "J E"]  # w, and then the directions

    def extend(self, new_rows: NewRows) -> PooledBase:
        step, features = new_rows.attachment.transition, self.draws.features
        outputs = [extension(new_rows) for extension in self.extensions]
        start = len(self.mixing) * self.draws.shape[1]
        # A new row deviates with its neighbours, and as far. With none, it does as the least sure.
        touched = np.unique(step.indices)
        near, step = features[touched, start:], step[:, touched]
        deviations = unit_rows(step @ near) * (step @ la.norm(near, axis=1))[:, None]
        if (alone := np.diff(step.indptr) == 0).any():
            some = features[sample_of(np.arange(len(features))), start:]
            deviations[alone] = some[la.norm(some, axis=1).argmax()]
        return self.draws.on(_features(outputs, self.readings, self.mixing, deviations))


class Stack(NamedTuple):
    constants: Constants = DEFAULT
    graph_alone: bool = False

    @property
    def takes_prior_proba(self) -> bool:
        return not self.graph_alone

    @one_blas_thread()
    def fit(
        self, data: Data, y: Int[np.ndarray, " N"], *, num_classes: int, num_draws: int, seed: int
    ) -> FittedStack:
        task = Task(data, y, num_classes, self.constants)
        named, flat = self.consult(task)
        experts = list(named.values())
        posterior = _weigh(task, experts)
        weights = posterior.mean
        off_graph = [expert for expert in experts if not expert.uses_graph] or [flat]

        # With no expert better than chance, σ is uniform and the graph expert gives it a spread.
        used = weights > 0 if weights.any() else np.arange(len(experts)) == 0
        chosen = [expert for expert, is_used in zip(experts, used, strict=True) if is_used]
        within = Normal(weights[used], posterior.precision[np.ix_(used, used)])
        draws, mixing = _draw(task, chosen, within, num_draws, np.random.default_rng(seed))
        return FittedStack(
            draws=draws,
            extensions=tuple(expert.extension for expert in chosen),
            readings=tuple(expert.reading for expert in chosen),
            mixing=mixing,
            held_out=_held_out(chosen, within.mean),
            held_out_without_graph=_held_out(off_graph, _weigh(task, off_graph).mean),
            settings={**named["graph"].settings, "temperature": float(weights.sum())},
            expert_weights=dict(zip(named, weights.tolist(), strict=True)),
            approximations=(_APPROXIMATE, *(n for e in chosen for n in e.approximations)),
        )

    def consult(self, task: Task) -> tuple[dict[str, Expert], Expert]:
        """Return the experts by name, and what is left of the graph's without the graph."""
        graph, flat = graph_expert(task)
        return {"graph": graph} | ({} if self.graph_alone else further_experts(task)), flat

    def as_program(self, data: Data) -> FittedGraphGP:
        """Give the joint sampler the graph expert. Weighing others would use the labels twice."""
        return graph_program(data)


def situation(task: Task, experts: Sequence[Expert]) -> Situation:
    gap = class_gap(graph_spectrum(task.data), task.num_classes)
    return situation_of(experts, task.y, None if task.data.graph.geometry is None else gap)


def _weigh(task: Task, experts: Sequence[Expert]) -> Normal:
    prior = weight_prior(task.constants.weights, situation(task, experts))
    return fit_weights(prior, trial_of(experts, task.y))


def _held_out(experts: Sequence[Expert], weights: np.ndarray) -> HeldOut:
    def held_out(rows: np.ndarray, atoms: np.ndarray) -> np.ndarray:
        probs = np.empty((len(rows), experts[0].outputs.shape[1]), np.float32)
        for span in blocks(len(rows), 2**22 // probs.shape[1]):
            scores = (e.reading(e.held_out(rows[span], atoms[span])) for e in experts)
            logits = sum(float(w) * f for w, f in zip(weights, scores, strict=True))
            probs[span] = softmax(logits, axis=1)
        return probs

    return held_out


def _draw(
    task: Task, experts: Sequence[Expert], weights: Normal, num_draws: int, rng: np.random.Generator
) -> tuple[PooledBase, Float[np.ndarray, "J E"]]:
    """Return the draws, and the mixing of the experts' scores into their first features."""
    K, pairs, spread = task.num_classes, -(-num_draws // 2), task.constants.spread
    deviations = np.zeros((len(task.y), RANK), np.float32)
    for expert, weight in zip(experts, weights.mean, strict=True):
        if expert.deviations is not None:
            own = expert.deviations(rng, RANK)
            own *= spread * max(weight, 0.1 / len(experts))
            deviations += own

    if len(deviations) > _LARGE:  # Three digits are plenty, and store in half the space.
        deviations[:] = deviations.astype(np.float16)

    # Averaging over the deviations softens σ, which the weights were fitted without. This factor,
    # from the probit approximation, undoes that for a typical row. Less certain rows stay softer.
    typical = np.median(np.einsum("nr,nr->n", deviations, deviations))
    common_sd, directions = _split(weights, _MAX_CONTRASTS // K)
    factor = task.constants.sharpening * np.sqrt(1 + np.pi / 4 * typical)
    mixing = factor * np.vstack([weights.mean, directions])
    outputs, readings = [e.outputs for e in experts], [e.reading for e in experts]
    features = _features(outputs, readings, mixing, deviations)

    count = _NUM_SETTINGS if len(directions) else 1
    shifts = np.array([normal_quantiles(count, rng) for _ in directions]).reshape(-1, count).T
    means = np.zeros((count, features.shape[1], K), np.float32)
    means[:, :-RANK] = [np.kron(np.append(1, shift)[:, None], np.eye(K)) for shift in shifts]

    def deviate(_: int, number: int) -> np.ndarray:
        return np.pad(rng.standard_normal((RANK, number)), [(len(mixing) * K, 0), (0, 0)])

    scales = np.exp(common_sd * normal_quantiles(pairs, rng))
    draws = pooled_base(features, means, deviate, scales, np.zeros((pairs, K)), num_draws, rng)
    return draws, mixing


def _split(weights: Normal, limit: int) -> tuple[float, Float[np.ndarray, "J E"]]:
    """Split the weights' spread into that of a common factor, and the main other directions."""
    w = weights.mean
    common = 1 / max(w @ weights.precision @ w, 1e-12)
    values, vectors = la.eigh(la.inv(weights.precision) - common * np.outer(w, w))
    count = min(limit, len(w) - 1)
    directions = (vectors * np.sqrt(np.maximum(values, 0))).T[::-1][:count]
    directions *= np.where(directions @ np.sqrt(np.arange(len(w)) + 1.0) < 0, -1, 1)[:, None]
    # The normal approximation knows nothing of w ≥ 0, so its reach is cut to the weights' size.
    reach = la.norm(directions, axis=1, keepdims=True)
    directions *= np.minimum(1, 0.5 * la.norm(w) / np.maximum(reach, 1e-12))
    return min(np.sqrt(common), 0.5), directions


def _features(
    outputs: Sequence[np.ndarray],
    readings: Sequence[Reading],
    mixing: Float[np.ndarray, "J E"],
    deviations: Float[np.ndarray, "n R"],
) -> Float[np.ndarray, "n D"]:
    size, num_classes = outputs[0].shape
    start = len(mixing) * num_classes
    features = aligned_zeros((size, start + deviations.shape[1]), np.float32)
    features[:, start:] = deviations
    for rows in blocks(size, 2**20 // num_classes):
        scores = np.array([read(part[rows]) for read, part in zip(readings, outputs, strict=True)])
        features[rows, :start] = np.einsum("je,enk->njk", mixing, scores).reshape(-1, start)
    return features
