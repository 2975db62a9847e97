"""What votes and another model's probabilities share: they teach the features, and may be wrong.

The stack's own regressions learn the beliefs that such a source gives, and are pooled into one
expert. Trusted labels then tell how far the source deserves to replace the usual experts.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.linalg as la
from jaxtyping import Float, Int
from scipy.optimize import minimize
from scipy.special import softmax

from nebc_bayes.bases.axes import sample_of
from nebc_bayes.bases.experts.expert import Expert, Extension, LogLink, Task
from nebc_bayes.bases.protocol import NewRows
from nebc_bayes.bases.softmax import Normal, SoftmaxRegression
from nebc_bayes.bases.stack import FittedStack, Stack, pool_experts
from nebc_bayes.observations.record import Beliefs

FLOOR = 0.05  # of the uniform probability
_MAX_TEACHERS = 10_000  # rows
_TRUST_LABELS = 5.0  # the strength of the prior that the beliefs deserve full trust
_ENOUGH_TO_CHECK = 10  # labels, or two for each class if those are more
_ASSUMED = 2.5  # times the precision of the weights, with no label


class TaughtRegression(NamedTuple):
    experts: tuple[tuple[Extension, LogLink], ...]
    theta: Float[np.ndarray, " E+K"]  # their weights, and the classes' offsets

    def __call__(self, new_rows: NewRows) -> Float[np.ndarray, "n K"]:
        scores = np.array([link(extension(new_rows)) for extension, link in self.experts])
        return SoftmaxRegression.of_rows(scores).probabilities(self.theta).T


def taught_expert(
    task: Task, beliefs: Beliefs, rows: np.ndarray, evidence: Float[np.ndarray, "N K"] | None = None
) -> Expert:
    """Regress these rows' beliefs, and pool the regressions so that they best predict them.

    With the votes' log likelihood as `evidence`, it is the votes that they should predict. A row
    that teaches gets its held-out answer, or its own evidence would count twice.
    """
    rows, y, size = sample_of(rows, _MAX_TEACHERS), np.full(len(beliefs), -1), task.num_classes
    y[rows] = beliefs[rows].argmax(axis=1)
    taught = task._replace(y=y, values=beliefs - 1 / size)
    experts = Stack(task.constants).fit_experts(taught)[0].values()
    held_out = np.array([expert.log_link(expert.held_out(rows, rows)) for expert in experts])
    regression = SoftmaxRegression.of_rows(held_out)
    wanted = beliefs[rows].T if evidence is None else softmax(evidence[rows].T, axis=0) + 1e-300

    def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
        if evidence is None:
            probs = regression.probabilities(theta)
            value = -np.sum(wanted * np.log(probs + 1e-300))
            slope = regression.by_class(probs - wanted).sum(axis=0)
        else:
            value, slope, _ = regression.loss(theta, wanted)
        return value + theta @ theta / 2, slope + theta

    def deviations(rng: np.random.Generator, rank: int) -> np.ndarray:
        weighted = zip(theta, experts, strict=False)
        return np.asarray(sum(w * e.deviations(rng, rank) for w, e in weighted if e.deviations))

    bounds = [(0, None)] * len(experts) + [(None, None)] * size
    theta = minimize(objective, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    scores = np.array([expert.log_link(expert.outputs) for expert in experts])
    scores[:, rows] = held_out
    outputs = SoftmaxRegression.of_rows(scores).probabilities(theta).T
    log_link = LogLink(1e-6, FLOOR / size)
    extension = TaughtRegression(tuple((e.extension, e.log_link) for e in experts), theta)
    return Expert("taught", outputs, lambda _, j: outputs[j], log_link, extension, deviations)


def trust_in(beliefs: Beliefs, y: Int[np.ndarray, " N"]) -> float:
    """Return the share of the beliefs' claimed lead over chance that exact labels bear out."""
    rows, lead = np.flatnonzero((y >= 0) & (y < beliefs.shape[1])), beliefs - beliefs.mean(axis=0)
    borne_out = lead[rows, y[rows]].sum() / (lead.var(axis=0).sum() + 1e-9)
    return float(np.clip((borne_out + _TRUST_LABELS) / (len(rows) + _TRUST_LABELS), 0.01, 1))


def pool_with_sources(
    stack: Stack,
    task: Task,
    named: dict[str, Expert],
    prior: Normal,
    trust: float,
    num_draws: int,
    seed: int,
) -> FittedStack:
    """Weigh these experts beside the usual ones. Their `prior` is that under full trust."""
    # Until labels can test the sources' model, the answers assume it.
    checked = min(np.sum(task.y >= 0) / max(_ENOUGH_TO_CHECK, 2 * task.num_classes), 1)
    prior = Normal(trust * prior.mean, _ASSUMED ** (1 - checked) * prior.precision)
    if checked:  # What the usual experts know, a source that holds has taught already.
        usual, _, (mean, precision) = stack.experts_and_prior(task)
        mean = np.append(checked * (1 - trust) * mean, prior.mean)
        precision = la.block_diag((1 + 3 * trust) / checked**2 * precision, prior.precision)
        prior, named = Normal(mean, precision), usual | named
    fitted = pool_experts(task, named, prior, num_draws, seed)
    assert fitted.panel is not None
    return replace(fitted, panel=fitted.panel._replace(prior_is_fitted=False, checked=checked))
