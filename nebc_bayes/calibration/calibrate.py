"""From a base's experts and a design to draws of the weights and the class offsets."""

from typing import NamedTuple

import numpy as np
import scipy.linalg as la
from jaxtyping import Bool, Float, Int
from scipy.special import softmax

from nebc_bayes._numerics import one_blas_thread
from nebc_bayes.bases.axes import sample_of
from nebc_bayes.bases.draws import Tilt
from nebc_bayes.bases.protocol import HeldOut, Normal, Panel
from nebc_bayes.calibration.design import Design
from nebc_bayes.calibration.label_model import LabelModel, Predictors
from nebc_bayes.calibration.laplace import draw_parameters
from nebc_bayes.calibration.priors import Priors

_MAX_SCORES = 10**6  # labels × classes
_POPULATION, _MAX_POPULATION = 400, 3_000  # rows that stand for the unlabelled ones
_HELD_OUT_DRAWS = 8


class Evidence(NamedTuple):
    """The labels that the label model learns from."""

    rows: Int[np.ndarray, " n"]
    classes: Int[np.ndarray, " n"]
    worth: Float[np.ndarray, " n"]  # in independent labels; under 1 where rows come in groups


def powers_of(design: str, evidence: Evidence, priors: Priors) -> Float[np.ndarray, " n"]:
    """A chosen label counts for less still: the others had a say in picking it, and it is hard."""
    return evidence.worth * priors.power ** (4 if design == "chosen" else 1)


def label_model_of(
    panel: Panel,
    evidence: Evidence,
    design: str,
    population: Bool[np.ndarray, " N"],
    priors: Priors,
) -> LabelModel:
    others = panel.scores(_representatives(panel, np.flatnonzero(population)))
    experts, _, size = others.shape
    kept = sample_of(np.arange(len(evidence.rows)), max(_MAX_SCORES // size, _MAX_POPULATION))
    rows = evidence.rows[kept]
    held_out = panel.held_out(rows, rows) if len(rows) else np.zeros((experts, 0, size))
    mean, precision = panel.prior
    scale = priors.weight_scale if panel.prior_is_fitted else 1
    prior = Normal(
        np.append(scale * mean, np.zeros(size)),
        la.block_diag(
            precision / scale**2, np.eye(size) / (panel.offset_sd or priors.offset_sd) ** 2
        ),
    )
    return LabelModel(
        Predictors.of_scores(held_out),
        evidence.classes[kept],
        powers_of(design, evidence, priors)[kept],
        design == "per_class",
        Predictors.of_scores(others),
        prior,
        priors.share_scale,
        priors.carry_over,
        panel.seen,
    )


def _representatives(panel: Panel, rows: np.ndarray) -> Int[np.ndarray, " R"]:
    """Take rows at even steps by likeliest class and confidence, so that few give the shares."""
    rows = sample_of(rows, 4 * _MAX_POPULATION)
    probs = softmax(np.tensordot(panel.prior.mean, panel.scores(rows), 1), axis=1)
    count = min(max(_POPULATION, 8 * probs.shape[1]), _MAX_POPULATION, len(rows))
    order = np.lexsort([probs.max(axis=1), probs.argmax(axis=1)])
    return rows[order[((np.arange(count) + 0.5) * len(rows) / count).astype(int)]]


@one_blas_thread()
def draw_tilt(
    panel: Panel,
    evidence: Evidence,
    design: Design,
    population: Bool[np.ndarray, " N"],
    priors: Priors,
    count: int,
    seed: int,
) -> Tilt:
    """Draw w and β. Where two designs are possible, each gives half of the draws."""
    rng, names = np.random.default_rng([seed, 12]), design.likelihoods
    models = [label_model_of(panel, evidence, name, population, priors) for name in names]
    thetas = np.vstack([draw_parameters(model, -(-count // len(names)), rng) for model in models])
    thetas = rng.permutation(thetas)[:count].astype(np.float32)
    return Tilt(*np.hsplit(thetas, [len(panel.prior.mean)]))


def tilted_held_out(panel: Panel, tilt: Tilt) -> HeldOut:
    """Return the held-out probabilities, averaged over a few draws that have the others' mean."""
    thetas = np.hstack(tilt)
    few = thetas[:_HELD_OUT_DRAWS] - thetas[:_HELD_OUT_DRAWS].mean(axis=0) + thetas.mean(axis=0)

    def held_out(rows: np.ndarray, atoms: np.ndarray) -> np.ndarray:
        predictors = Predictors.of_scores(panel.held_out(rows, atoms))
        return np.transpose(sum(predictors.probabilities(theta[None])[0] for theta in few)) / len(
            few
        )

    return held_out
