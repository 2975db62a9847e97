"""From a base's experts and a design to draws of the weights and the class offsets."""

import numpy as np
import scipy.linalg as la
from jaxtyping import Bool, Int

from nebc_bayes._numerics import one_blas_thread
from nebc_bayes.bases.axes import sample_of
from nebc_bayes.bases.draws import Calibration, calibrated
from nebc_bayes.bases.held_out import LeaveOneOut
from nebc_bayes.bases.protocol import FittedBase, HeldOut, Panel
from nebc_bayes.bases.softmax import Normal, SoftmaxRegression
from nebc_bayes.calibration import priors
from nebc_bayes.calibration.design import Design
from nebc_bayes.calibration.groups import HeldOutLabels
from nebc_bayes.calibration.known import known_offsets, with_offset
from nebc_bayes.calibration.label_model import LabelModel
from nebc_bayes.calibration.laplace import draw_parameters
from nebc_bayes.calibration.priors import Priors
from nebc_bayes.graph.truncation import TruncatedWalk
from nebc_bayes.observations.record import Observations
from nebc_bayes.samplers.schedule import Schedule

_MAX_SCORES = 10**6  # labels × classes
_POPULATION, _MAX_POPULATION = 400, 3_000  # rows that stand for the unlabelled ones
_HELD_OUT_DRAWS = 8


def calibrate(
    base: FittedBase,
    design: Design,
    labels: HeldOutLabels,
    observed: Observations,
    reached: Bool[np.ndarray, " N"],
    loo: LeaveOneOut,
    walk: TruncatedWalk,
    schedule: Schedule,
) -> tuple[Calibration, HeldOutLabels]:
    """Return draws of the weights and offsets, and the held-out labels as those predict them.

    `reached` marks the unlabelled rows that a label reaches. The others say nothing of the shares.
    """
    panel, y = base.as_panel(), observed.y
    if observed.votes is None:
        panel = panel._replace(seen=np.unique(y[y >= 0]))
    used = np.asarray(observed.audit)[labels.rows] if design.by_audit else slice(None)
    tell_shares = observed.shares is None and not design.may_drift
    parts = (part[used] for part in labels[:4])
    labels = HeldOutLabels._make([*parts, design.likelihoods[0], tell_shares])
    population = reached if reached.sum() >= len(observed.classes) else np.ones(len(y), bool)
    count = max(schedule.num_draws, base.draws.num_draws)
    drawn = draw_calibration(panel, labels, design, population, priors.PRIORS, count, schedule.seed)
    held_out = calibrated_held_out(panel, drawn)
    drawn = Calibration(panel.gain * drawn.weights, panel.gain * drawn.offsets)
    if observed.shares is not None:
        shift = known_offsets(calibrated(base.draws, drawn), walk.matrix, observed, loo)
        drawn = drawn._replace(offsets=drawn.offsets + shift)
        held_out = with_offset(held_out, shift.mean(axis=0, keepdims=True) / panel.gain)
    probs = loo.probs(held_out)[used] if len(labels.rows) else labels.probs
    return drawn, labels._replace(probs=probs.astype(np.float32))


def label_model_of(
    panel: Panel,
    labels: HeldOutLabels,
    design: str,
    population: Bool[np.ndarray, " N"],
    priors: Priors,
) -> LabelModel:
    others = panel.scores(_representatives(panel, np.flatnonzero(population)))
    experts, _, size = others.shape
    kept = sample_of(np.arange(len(labels.rows)), max(_MAX_SCORES // size, _MAX_POPULATION))
    rows = labels.rows[kept]
    held_out = panel.held_out(rows, rows) if len(rows) else np.zeros((experts, 0, size))
    mean, precision = panel.prior
    scale = priors.weight_scale if panel.prior_is_fitted else 1
    prior = Normal(
        np.append(scale * mean, np.zeros(size)),
        la.block_diag(
            precision / scale**2, np.eye(size) / (panel.offset_sd or priors.offset_sd) ** 2
        ),
    )
    # A chosen label counts for less still: the others had a say in picking it, and it is hard.
    power = priors.power ** (4 if design == "chosen" else 1)
    return LabelModel(
        SoftmaxRegression.of_rows(held_out),
        labels.classes[kept],
        labels.worth[kept] * power,
        design == "per_class",
        SoftmaxRegression.of_rows(others),
        prior,
        priors.share_scale,
        priors.carry_over,
        panel.seen,
    )


def _representatives(panel: Panel, rows: np.ndarray) -> Int[np.ndarray, " R"]:
    """Take rows at even steps by likeliest class and confidence, so that few give the shares."""
    rows = sample_of(rows, 4 * _MAX_POPULATION)
    probs = SoftmaxRegression.of_rows(panel.scores(rows)).probabilities(panel.prior.mean).T
    count = min(max(_POPULATION, 8 * probs.shape[1]), _MAX_POPULATION, len(rows))
    order = np.lexsort([probs.max(axis=1), probs.argmax(axis=1)])
    return rows[order[((np.arange(count) + 0.5) * len(rows) / count).astype(int)]]


@one_blas_thread()
def draw_calibration(
    panel: Panel,
    labels: HeldOutLabels,
    design: Design,
    population: Bool[np.ndarray, " N"],
    priors: Priors,
    count: int,
    seed: int,
) -> Calibration:
    """Draw w and β. Where two designs are possible, each gives half of the draws."""
    rng, names = np.random.default_rng([seed, 12]), design.likelihoods
    models = [label_model_of(panel, labels, name, population, priors) for name in names]
    thetas = np.vstack([draw_parameters(model, -(-count // len(names)), rng) for model in models])
    thetas = rng.permutation(thetas)[:count].astype(np.float32)
    return Calibration(*np.hsplit(thetas, [len(panel.prior.mean)]))


def calibrated_held_out(panel: Panel, calibration: Calibration) -> HeldOut:
    """Return the held-out probabilities, averaged over a few draws that have the others' mean."""
    thetas = np.hstack(calibration)
    few = thetas[:_HELD_OUT_DRAWS] - thetas[:_HELD_OUT_DRAWS].mean(axis=0) + thetas.mean(axis=0)

    def held_out(rows: np.ndarray, atoms: np.ndarray) -> np.ndarray:
        regression = SoftmaxRegression.of_rows(panel.held_out(rows, atoms))
        return np.transpose(sum(map(regression.probabilities, few))) / len(few)

    return held_out
