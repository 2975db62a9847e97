"""From a base's experts and a design to draws of the weights and the class offsets."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.linalg as la
from jaxtyping import Bool, Float, Int

from nebc_bayes._numerics import one_blas_thread
from nebc_bayes._types import Matrix
from nebc_bayes.bases.axes import sample_of
from nebc_bayes.bases.draws import Calibration, of_fitted_rows
from nebc_bayes.bases.held_out import LeaveOneOut
from nebc_bayes.bases.protocol import FittedBase, HeldOut, Panel
from nebc_bayes.bases.softmax import Normal, SoftmaxRegression
from nebc_bayes.calibration import priors
from nebc_bayes.calibration.batch_shares import draw_batch_offsets
from nebc_bayes.calibration.design import Design
from nebc_bayes.calibration.groups import HeldOutLabels
from nebc_bayes.calibration.hamiltonian import draw_parameters, log_shares_of
from nebc_bayes.calibration.label_model import LabelModel
from nebc_bayes.calibration.laplace import laplace
from nebc_bayes.calibration.matching import copying_offset, known_offsets, with_offset
from nebc_bayes.calibration.priors import ASSUMED_OFFSET_SD, WORTH_ACROSS, Priors
from nebc_bayes.calibration.selection import Sample, label_weights, weigh_cases
from nebc_bayes.calibration.shared_errors import with_shared_errors
from nebc_bayes.graph.truncation import TruncatedWalk
from nebc_bayes.observations.record import Observations
from nebc_bayes.samplers.schedule import Schedule

_MAX_SCORES, _MAX_LABELS = 10**6, 20_000  # the first is labels × classes
_POPULATION, _MAX_POPULATION = 300, 3_000  # rows that stand for the unlabelled ones
_HELD_OUT_DRAWS = 8
_ESTIMATED = 0.5  # the power on inverse odds that are only estimated, and so are noisy


class Population(NamedTuple):
    """The unlabelled rows that a label reaches, and what else is known of who got a label."""

    rows: Bool[np.ndarray, " N"]
    observed: Observations
    columns: Callable[[np.ndarray], Mapping[str, Matrix]]  # blocks by which rows may be picked


class Calibrated(NamedTuple):
    calibration: Calibration
    design: Design
    labels: HeldOutLabels
    acceptance: float  # the least of any design's chains; 0 if one has Laplace's draws alone


def calibrate(
    base: FittedBase,
    design: Design,
    labels: HeldOutLabels,
    population: Population,
    loo: LeaveOneOut,
    walk: TruncatedWalk,
    schedule: Schedule,
) -> Calibrated:
    """Return draws of the weights and offsets, and the held-out labels as those predict them."""
    panel, observed = base.as_panel(), population.observed
    if observed.votes is None and (observed.named >= 0).any():
        named = np.unique(observed.named[observed.named >= 0])
        panel = panel._replace(seen=np.flatnonzero(observed.covers[named].any(axis=0)))
    if design.by_audit:
        labels = labels.take(np.asarray(observed.audit)[labels.rows])
    count = max(schedule.num_draws, base.draws.num_draws)
    picked = population._replace(observed=observed.as_picked())
    found = draw_calibration(panel, labels, design, picked, priors.PRIORS, count, schedule.seed)
    held_out = calibrated_held_out(panel, found.calibration)
    drawn = Calibration(*(panel.gain * part for part in found.calibration[:2]))
    if (by_batch := found.calibration.by_batch) is not None:
        drawn = drawn._replace(by_batch=panel.gain * by_batch)
    layer = of_fitted_rows(base.draws, drawn, observed), walk.matrix, observed, loo
    shift = np.zeros_like(drawn.offsets[:1])
    if observed.shares is not None:
        shift = known_offsets(*layer)
    elif by_class := 1.0 if design.quota else found.design.by_name["per_class"]:
        shift = by_class * copying_offset(*layer)
    held_out = with_offset(held_out, shift.mean(axis=0, keepdims=True) / panel.gain)
    drawn = with_shared_errors(
        drawn._replace(offsets=drawn.offsets + shift), base, observed, schedule.seed
    )
    labels = found.labels.take(~observed.coarse[labels.rows])
    if len(labels.rows):
        probs = loo.probs(held_out)[np.isin(loo.rows, labels.rows)]
        labels = labels._replace(probs=probs.astype("f4"))
    if observed.coarse.any():  # Whether a label is exact depends on its class.
        design_of_exact = "chosen" if labels.design == "chosen" else "per_class"
        labels = labels._replace(design=design_of_exact, tell_shares=False)
    return found._replace(calibration=drawn, labels=labels)


@one_blas_thread()
def draw_calibration(
    panel: Panel,
    labels: HeldOutLabels,
    design: Design,
    population: Population,
    priors: Priors,
    count: int,
    seed: int,
) -> Calibrated:
    """Draw w and β. Each design gives a share of the draws, which is its chance."""
    rng, observed = np.random.default_rng([seed, 12]), population.observed
    size = len(observed.classes)
    limit = np.clip(_MAX_SCORES // size, _POPULATION, _MAX_LABELS)
    kept = sample_of(np.arange(len(labels.rows)), limit)
    reached = np.flatnonzero(population.rows | (population.rows.sum() < size))
    others = _representatives(panel, reached, size)
    model = _label_model(panel, labels, kept, others, observed, priors)
    chances, weights = {"random": 1.0}, np.ones(len(labels.rows))
    if not design.by_audit:
        if len(kept) and any(design.chances[2:]):
            rows = np.append(labels.rows[kept], others)
            design, found = _weigh_designs(design, model, labels.worth[kept], rows, population)
            weights *= found.mean()
            weights[kept] = found
        chances = design.by_name
    models = {
        "random": model,
        "per_class": replace(model, per_class=True),
        "chosen": replace(model, powers=model.powers * weights[kept], per_class=design.quota),
    }
    if design.across_batches and (batches := observed.batches):
        # The case-control likelihood would take a class whose rows score a little lower in the
        # other batch for absent. So the labels teach their own law, and each batch then moves.
        doubt = np.mean(batches.errors[batches.of_row[others]] ** 2)
        worth = 1 / (1 + doubt * model.powers.sum() / WORTH_ACROSS)
        models["per_class"] = replace(model, powers=model.powers * worth)
    counts = np.diff(np.round(count * np.cumsum([0, *chances.values()]))).astype(int)
    drawn = {
        name: draw_parameters(models[name], number, rng)
        for name, number in zip(chances, counts, strict=True)
        if number
    }
    likeliest, thetas = max(chances, key=chances.__getitem__), [d.thetas for d in drawn.values()]
    if len(drawn) > 1:
        own, mixed = (_width(model, t) for t in (drawn[likeliest].thetas, np.vstack(thetas)))
        design = design._replace(narrowing=1 - own / mixed)
    labels = labels._replace(
        worth=labels.worth * (1 + chances.get("chosen", 0) * (weights - 1)),
        design=likeliest,
        tell_shares=observed.shares is None and len(drawn) == 1,
    )
    shuffled = rng.permutation(np.vstack(thetas)).astype("f4")
    acceptance = min(each.acceptance for each in drawn.values())
    by_batch = _by_batch(panel, model, design, population, shuffled, rng)
    calibration = Calibration(shuffled[:, :-size], shuffled[:, -size:], by_batch=by_batch)
    return Calibrated(calibration, design, labels, acceptance)


def _by_batch(
    panel: Panel,
    model: LabelModel,
    design: Design,
    population: Population,
    thetas: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray | None:
    y, size = population.observed.y, len(population.observed.classes)
    if (batches := population.observed.batches) is None:
        return None
    parts, labels = {}, np.zeros((len(batches.names), size))
    for batch in np.unique(batches.of_row[population.rows]).tolist():
        rows = np.flatnonzero(population.rows & (batches.of_row == batch))
        scores = panel.scores(_representatives(panel, rows, size))
        parts[batch] = SoftmaxRegression.of_rows(scores), len(rows)
    shared = model.covers / model.covers.sum(axis=1, keepdims=True)
    np.add.at(labels, batches.of_row[y >= 0], design.by_name["random"] * shared[y[y >= 0]])
    reference = model.labelled if design.across_batches and len(model.classes) else None
    return draw_batch_offsets(parts, reference, thetas, labels, batches.errors, rng)


def _label_model(
    panel: Panel,
    labels: HeldOutLabels,
    kept: np.ndarray,
    others: np.ndarray,
    observed: Observations,
    priors: Priors,
) -> LabelModel:
    """Return the model for random labels."""
    scores, rows = panel.scores(others), labels.rows[kept]
    experts, _, size = scores.shape
    held_out = panel.held_out(rows, rows) if len(rows) else np.zeros((experts, 0, size))
    mean, precision = panel.prior
    scale = priors.weight_scale if panel.prior_is_fitted else 1
    offset_sd = priors.offset_sd**panel.checked * ASSUMED_OFFSET_SD ** (1 - panel.checked)
    precision = la.block_diag(precision / scale**2, np.eye(size) / offset_sd**2)
    prior = Normal(np.append(scale * mean, np.zeros(size)), precision)
    alone = np.bincount(observed.y[observed.y >= 0], minlength=len(observed.names)) == 1
    return LabelModel(
        SoftmaxRegression.of_rows(held_out),
        labels.classes[kept],
        labels.worth[kept] * priors.power,
        False,
        SoftmaxRegression.of_rows(scores),
        prior,
        # With neither a label nor a vote, pooling the shares would only flatten the scores.
        priors.share_scale if observed.votes or (observed.y >= 0).any() else np.inf,
        priors.carry_over,
        panel.seen,
        priors.power * alone * (observed.audit is None),
        observed.hierarchy and observed.hierarchy.members,
    )


def _representatives(panel: Panel, rows: np.ndarray, size: int) -> Int[np.ndarray, " R"]:
    """Take rows at even steps by likeliest class and confidence, so that few give the shares."""
    rows = sample_of(rows, 4 * _MAX_POPULATION)
    probs = SoftmaxRegression.of_rows(panel.scores(rows)).probabilities(panel.prior.mean).T
    count = min(max(_POPULATION, 8 * size), _MAX_POPULATION, len(rows))
    order = np.lexsort([probs.max(axis=1), probs.argmax(axis=1)])
    return rows[order[((np.arange(count) + 0.5) * len(rows) / count).astype(int)]]


def _weigh_designs(
    design: Design, model: LabelModel, worth: np.ndarray, rows: np.ndarray, population: Population
) -> tuple[Design, Float[np.ndarray, " n"]]:
    """Update the designs' chances, and weight the labels for a design by the features.

    `rows` are the model's labelled rows, and then those that stand for the unlabelled ones.
    """
    observed, normals, count = population.observed, laplace(model), len(worth)
    theta, labelled = normals.means[normals.chances.argmax()], observed.y >= 0
    probs = np.hstack([part.probabilities(theta) for part in (model.labelled, model.population)]).T
    if (known := observed.label_probability) is not None:
        inverse_odds, exponent = 1 / known[rows[:count]] - 1, 1.0
        overlap = float(np.mean(known[~labelled] != 0))
    else:
        per_label = observed.weights @ ~labelled / labelled.sum()
        sample = Sample.of(worth, len(rows) - count, per_label, probs.shape[1])
        selection = weigh_cases(sample, probs + 1e-9, population.columns(rows), design.quota)
        with np.errstate(divide="ignore"):
            updated = design.with_chances(np.log(design.chances) + selection.log_evidence)
        design, inverse_odds, exponent = updated, selection.inverse_odds, _ESTIMATED
        overlap = min(float(inverse_odds.sum()), 1)
    variances = 1.05 - (probs[:count] ** 2).sum(axis=1)
    weights = label_weights(inverse_odds, variances, exponent, overlap)
    return design._replace(overlap=overlap), weights


def _width(model: LabelModel, thetas: np.ndarray) -> float:
    """Return the mean width of the shares' 90% intervals under these draws."""
    shares = np.exp(log_shares_of(model, thetas))
    return float(np.diff(np.quantile(shares, [0.05, 0.95], axis=0), axis=0).mean()) + 1e-9


def calibrated_held_out(panel: Panel, calibration: Calibration) -> HeldOut:
    """Return the held-out probabilities, averaged over a few draws that have the others' mean."""
    thetas = np.hstack(calibration[:2])
    few = thetas[:_HELD_OUT_DRAWS] - thetas[:_HELD_OUT_DRAWS].mean(axis=0) + thetas.mean(axis=0)

    def held_out(rows: np.ndarray, atoms: np.ndarray) -> np.ndarray:
        regression = SoftmaxRegression.of_rows(panel.held_out(rows, atoms))
        return np.transpose(sum(map(regression.probabilities, few))) / len(few)

    return held_out
