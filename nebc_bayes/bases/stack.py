"""The default base: several experts, weighed by how well they predict labels that they did not see.

    σ = softmax(Σ_e w_e log p_e)

Each p_e is a Gaussian regression read as probabilities. The most probable w ≥ 0 decides which
experts take part, and the label model then draws their weights. A draw of σ also moves the
regressions within their posteriors. docs/base.md describes the experts.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.linalg as la
from jaxtyping import Float, Int

from nebc_bayes._numerics import aligned_zeros, blocks, one_blas_thread
from nebc_bayes.bases.axes import sample_of, unit_rows
from nebc_bayes.bases.experts.expert import Expert, Extension, LogLink, Task
from nebc_bayes.bases.experts.grades import grade_experts, panels_of_order
from nebc_bayes.bases.experts.graph import graph_expert, graph_spectrum
from nebc_bayes.bases.experts.levels import by_level
from nebc_bayes.bases.experts.panel import further_experts
from nebc_bayes.bases.fitted_constants import DEFAULT, Constants
from nebc_bayes.bases.graph_features import class_gap
from nebc_bayes.bases.held_out import cross_fitted
from nebc_bayes.bases.pooled import PooledBase, pooled_base
from nebc_bayes.bases.protocol import Data, FittedBase, HeldOut, NewRows, Panel
from nebc_bayes.bases.softmax import Normal, SoftmaxRegression
from nebc_bayes.bases.weighting import (
    Situation,
    fit_weights,
    held_out_scores,
    log_evidence,
    situation_of,
    weight_prior,
)

RANK = 64  # of the regressions' joint deviation
_LARGE = 15_000  # rows
_APPROXIMATE = (
    "The base's experts are regressions in place of classifiers, and their deviations have a "
    f"rescaled approximation of rank {RANK}."
)


@dataclass(frozen=True, kw_only=True, eq=False)
class FittedStack(FittedBase):
    """The draws' features are G, where G Gᵀ is the covariance left in one class's logits."""

    draws: PooledBase
    extensions: tuple[Extension, ...]  # of the experts that have weight
    log_links: tuple[LogLink, ...]

    def extend(self, new_rows: NewRows) -> PooledBase:
        step, features = new_rows.attachment.transition, self.draws.features
        outputs = [extension(new_rows) for extension in self.extensions]
        # A new row deviates with its neighbours, and as far. With none, it does as the least sure.
        touched = np.unique(step.indices)
        near, step = features[touched], step[:, touched]
        deviations = unit_rows(step @ near) * (step @ la.norm(near, axis=1))[:, None]
        if (alone := np.diff(step.indptr) == 0).any():
            some = features[sample_of(np.arange(len(features)))]
            deviations[alone] = some[la.norm(some, axis=1).argmax()]
        return self.draws.on(deviations.astype(np.float32), _scores(outputs, self.log_links))


class Stack(NamedTuple):
    constants: Constants = DEFAULT
    graph_alone: bool = False
    # Tags bring their own experts.
    panel: Callable[[Task], tuple[dict[str, Expert], Expert]] | None = None

    @one_blas_thread()
    def fit(
        self, data: Data, y: Int[np.ndarray, " N"], *, num_classes: int, num_draws: int, seed: int
    ) -> FittedStack:
        task = Task(data, y, num_classes, self.constants)
        named, flat, prior = self.experts_and_prior(task)
        off_graph = [expert for expert in named.values() if not expert.uses_graph] or [flat]
        alone = _weigh(task, off_graph, _prior(task, off_graph)).mean
        fitted = pool_experts(task, named, prior, num_draws, seed)
        return replace(fitted, held_out_without_graph=_held_out(off_graph, alone))

    def experts_and_prior(self, task: Task) -> tuple[dict[str, Expert], Expert, Normal]:
        """Return the experts, with groups held out whole, and the prior of their weights."""
        if task.has_coarse_labels:
            return by_level(task, self.experts_and_prior)
        named, flat = self.fit_experts(task)
        experts = list(named.values())
        if task.data.groups is not None:
            *experts, flat = self._by_groups(task, [*experts, flat])
        named = dict(zip(named, experts, strict=True))
        if task.has_grades:
            panels = [{n: named[n] for n in names} for names in panels_of_order(list(named))]
            named = max(panels, key=lambda panel: _evidence(task, list(panel.values())))
        return named, flat, _prior(task, list(named.values()))

    def fit_experts(self, task: Task) -> tuple[dict[str, Expert], Expert]:
        """Return the experts by name, and what is left of the graph's without the graph."""
        if self.panel is not None:
            return self.panel(task)
        graph, flat = graph_expert(task)
        named = {"graph": graph} | ({} if self.graph_alone else further_experts(task))
        if task.has_grades:
            named |= grade_experts(task, lambda of_grade: self.fit_experts(of_grade)[0])
        return named, flat

    def _by_groups(self, task: Task, experts: list[Expert]) -> list[Expert]:
        """Hold whole groups out by refitting, since the closed forms leave out one label."""

        def outputs(y: np.ndarray) -> Float[np.ndarray, "N E K"]:
            named, flat = self.fit_experts(task._replace(y=y))
            return np.stack([expert.outputs for expert in (*named.values(), flat)], axis=1)

        def part(e: int, rows: np.ndarray, atoms: np.ndarray) -> np.ndarray:
            return experts[e].outputs[atoms] if folds is None else folds(rows, atoms)[:, e]

        folds = cross_fitted(outputs, task.y, task.data.groups)
        return [expert._replace(held_out=partial(part, e)) for e, expert in enumerate(experts)]


def pool_experts(
    task: Task, named: dict[str, Expert], prior: Normal, num_draws: int, seed: int
) -> FittedStack:
    experts = list(named.values())
    weights, precision = _weigh(task, experts, prior)
    settings = experts[0].settings
    # With no expert better than chance, σ is uniform and the graph expert gives it a spread.
    used = weights > 0 if weights.any() else np.arange(len(experts)) == 0
    chosen = [expert for expert, is_used in zip(experts, used, strict=True) if is_used]
    rng = np.random.default_rng(seed)
    deviations = _deviations(task, chosen, weights[used], rng)
    # Averaging over the deviations softens σ, which the weights are fitted without. This
    # factor, from the probit approximation, undoes that for a typical row.
    gain = (1 + np.pi / 4 * float(np.median(np.square(deviations).sum(axis=1)))) ** 0.5
    covariance = la.inv(precision[np.ix_(used, used)])
    drawn = rng.multivariate_normal(weights[used], covariance, num_draws, method="cholesky")
    log_links = tuple(expert.log_link for expert in chosen)
    scores = _scores([expert.outputs for expert in chosen], log_links)
    return FittedStack(
        draws=pooled_base(scores, deviations, gain * drawn, rng),
        extensions=tuple(expert.extension for expert in chosen),
        log_links=log_links,
        held_out=_held_out(chosen, weights[used]),
        panel=Panel(
            lambda rows: scores[:, :, rows].swapaxes(1, 2),
            partial(_scores_at, chosen),
            _given_zeros(prior, used),
            prior_is_fitted=True,
            gain=gain,
        ),
        settings={**settings, "temperature": float(weights.sum())},
        expert_weights=dict(zip(named, weights.tolist(), strict=True)),
        approximations=(_APPROXIMATE, *(n for e in chosen for n in e.approximations)),
    )


def situation(task: Task, experts: Sequence[Expert]) -> Situation:
    gap = class_gap(graph_spectrum(task.data), task.num_classes)
    return situation_of(experts, task.y, None if task.data.graph.geometry is None else gap)


def _prior(task: Task, experts: Sequence[Expert]) -> Normal:
    return weight_prior(task.constants.weights, situation(task, experts))


def _weigh(task: Task, experts: Sequence[Expert], prior: Normal) -> Normal:
    return fit_weights(prior, held_out_scores(experts, task))


def _evidence(task: Task, experts: Sequence[Expert]) -> float:
    return log_evidence(_prior(task, experts), held_out_scores(experts, task))


def _given_zeros(prior: Normal, used: np.ndarray) -> Normal:
    """Return the prior of the used weights, given that the others are 0."""
    precision = prior.precision[np.ix_(used, used)]
    return Normal(la.solve(precision, prior.precision[used] @ prior.mean).clip(0), precision)


def _scores_at(
    experts: Sequence[Expert], rows: np.ndarray, atoms: np.ndarray
) -> Float[np.ndarray, "E pairs K"]:
    return np.array([expert.log_link(expert.held_out(rows, atoms)) for expert in experts], "f4")


def _held_out(experts: Sequence[Expert], weights: np.ndarray) -> HeldOut:
    def held_out(rows: np.ndarray, atoms: np.ndarray) -> np.ndarray:
        probs = np.empty((len(rows), experts[0].outputs.shape[1]), np.float32)
        for span in blocks(len(rows), 2**22 // probs.shape[1]):
            regression = SoftmaxRegression.of_rows(_scores_at(experts, rows[span], atoms[span]))
            probs[span] = regression.probabilities(weights.astype(np.float32)).T
        return probs

    return held_out


def _deviations(
    task: Task, experts: Sequence[Expert], weights: np.ndarray, rng: np.random.Generator
) -> Float[np.ndarray, "N R"]:
    deviations = aligned_zeros((len(task.y), RANK), np.float32)
    for expert, weight in zip(experts, weights, strict=True):
        if expert.deviations is not None:
            own = expert.deviations(rng, RANK)
            own *= task.constants.spread * max(weight, 0.1 / len(experts))
            deviations += own
    if len(deviations) > _LARGE:  # Three digits are plenty, and store in half the space.
        deviations[:] = deviations.astype(np.float16)
    return deviations


def _scores(
    outputs: Sequence[np.ndarray], log_links: Sequence[LogLink]
) -> Float[np.ndarray, "E K n"]:
    size, num_classes = outputs[0].shape
    scores = aligned_zeros((len(outputs), num_classes, size), np.float32)
    for score, output, read in zip(scores, outputs, log_links, strict=True):
        for rows in blocks(size, 2**20 // num_classes):
            score[:, rows] = read(output[rows]).T
    return scores
