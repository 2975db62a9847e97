"""The step of a fit that allows for how the labels were picked, by the label model."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from nebc_bayes.bases.draws import Tilt, tilted
from nebc_bayes.bases.held_out import Checker, LabelCheck
from nebc_bayes.bases.protocol import FittedBase
from nebc_bayes.calibration.calibrate import Evidence, draw_tilt, tilted_held_out
from nebc_bayes.calibration.design import Design, Predictions, detect
from nebc_bayes.calibration.groups import Groups, worth_of_labels
from nebc_bayes.calibration.held_out_labels import HeldOutLabels
from nebc_bayes.calibration.known import known_offsets, with_offset
from nebc_bayes.calibration.priors import Priors
from nebc_bayes.calibration.sources import sources
from nebc_bayes.inference.problem import Problem
from nebc_bayes.inference.rows import Rows
from nebc_bayes.samplers.schedule import Schedule

_COMPARED_ROWS, _COMPARED_DRAWS = 500, 16  # that tell whether labels look like a random sample
_FEWEST_AUDITED = 5  # A smaller audit says less than the other labels do.
_APPROXIMATE = (
    "The label model scores each label by experts that did not see it, and its draws come from "
    "Laplace's approximation and importance sampling."
)


class Picking(NamedTuple):
    """What the user said of the labels."""

    design: str | None
    audit: Bool[np.ndarray, " N"]
    priors: Priors

    @property
    def is_stated(self) -> bool:
        return self.design != "auto" or bool(self.audit.any())


class Allowance(NamedTuple):
    design: Design
    tilt: Tilt | None = None
    held_out: HeldOutLabels | None = None
    notes: tuple[str, ...] = ()


def assumed_design(
    picking: Picking, rows: Rows, groups: Groups, problem: Problem, check: LabelCheck
) -> Design:
    audited, unlabelled = int(picking.audit.sum()), np.flatnonzero(rows.y < 0)
    grouped = groups.num_labelled
    if len(unlabelled) == len(rows.y):
        design = Design(offsets="votes")
    elif picking.design != "auto":
        design = Design(picking.design, offsets=picking.design or "none")
    elif audited:
        design = Design("chosen", "an audit was given", "chosen")
    else:
        predictions = None
        if check.probs is not None and len(unlabelled):
            some = problem.walk[unlabelled[:: max(len(unlabelled) // _COMPARED_ROWS, 1)]]
            atoms = np.unique(some.indices)
            draws = problem.base.at(np.arange(min(problem.base.num_draws, _COMPARED_DRAWS)), atoms)
            _, classes, worth = _evidence(rows, groups, check)
            probs = some[:, atoms] @ draws.mean(axis=0).T
            predictions = Predictions(check.probs, classes, worth.sum(), probs)
        design = detect(groups.y, None if grouped else rows.graph.affinity, predictions)
    if design.name != "random" and picking.audit[check.rows].sum() >= _FEWEST_AUDITED:
        design = design._replace(offsets="audit")
    return design._replace(
        audited=audited, copies=groups.copies, groups=grouped, groups_detected=groups.detected
    )


def _evidence(rows: Rows, groups: Groups, check: LabelCheck) -> Evidence:
    classes, worth = rows.y[check.rows], np.ones(len(check.rows))
    if groups.of_row is not None and check.probs is not None:
        residuals = (classes[:, None] == np.arange(len(rows.classes))) - check.probs
        worth = worth_of_labels(groups.of_row[check.rows], residuals, int(np.sum(rows.y < 0)))
    return Evidence(check.rows, classes, worth)


def allow_for(
    design: Design,
    picking: Picking,
    known_shares: Float[np.ndarray, " K"] | None,
    base: FittedBase,
    problem: Problem,
    rows: Rows,
    groups: Groups,
    checker: Checker,
    check: LabelCheck,
    schedule: Schedule,
) -> Allowance:
    """Return draws of the weights and offsets, and the held-out labels as they predict them."""
    panel, evidence = base.as_panel(), _evidence(rows, groups, check)
    if rows.votes is None:
        panel = panel._replace(seen=np.unique(rows.y[rows.y >= 0]))
    used = picking.audit[check.rows] if design.offsets == "audit" else slice(None)
    evidence = Evidence._make(part[used] for part in evidence)
    # Rows that no label reaches say nothing of the shares.
    reached = (rows.y < 0) & ~rows.unreached
    population = reached if reached.sum() >= len(rows.classes) else np.ones(len(reached), bool)
    count = max(schedule.num_draws, base.draws.num_draws)
    tilt = draw_tilt(panel, evidence, design, population, picking.priors, count, schedule.seed)
    held_out = tilted_held_out(panel, tilt)
    tilt = Tilt(panel.gain * tilt.weights, panel.gain * tilt.offsets)

    likelihood = design.likelihoods[0]
    if known_shares is not None:
        pull = sources(tilted(base.draws, tilt), problem.walk, rows.y, checker.alpha)
        if checker.members is not None:  # an anchor's σ is the mean of its rows'
            share = pull.weights / np.maximum(problem.walk.sum(axis=0), 1e-30)
            pull = pull._replace(weights=problem.walk @ share)
        shift = known_offsets(pull, known_shares).astype(np.float32)
        tilt, design = tilt._replace(offsets=tilt.offsets + shift), design._replace(offsets="known")
        held_out = with_offset(held_out, shift.mean(axis=0, keepdims=True) / panel.gain)
    probs = checker.probs(held_out)[used] if len(check.rows) else np.zeros((0, len(rows.classes)))
    labels = HeldOutLabels(*evidence[:2], probs.astype(np.float32), evidence.worth, likelihood)
    labels = labels._replace(tell_shares=design.offsets not in ("known", "either"))
    return Allowance(design, tilt, labels, (_APPROXIMATE,))
