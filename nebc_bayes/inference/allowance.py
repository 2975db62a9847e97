"""The step of a fit that allows for how the labels were picked."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Bool, Float

from nebc_bayes.bases.draws import BaseDraws
from nebc_bayes.bases.held_out import LabelCheck
from nebc_bayes.calibration.design import Design, detect
from nebc_bayes.calibration.held_out_labels import HeldOutLabels, held_out_labels
from nebc_bayes.calibration.known import known_offsets
from nebc_bayes.calibration.offset_constants import Constants
from nebc_bayes.calibration.offsets import design_offsets, with_law
from nebc_bayes.calibration.sources import Sources
from nebc_bayes.inference.rows import Rows

_COMPARED_ROWS, _COMPARED_DRAWS = 500, 16  # that tell whether labels look like a random sample
_ESTIMATED = "The law of the classes' offsets is estimated, not derived by Bayes' rule."


class Picking(NamedTuple):
    """What the user said of the labels."""

    design: str | None
    audit: Bool[np.ndarray, " N"]
    constants: Constants

    @property
    def is_stated(self) -> bool:
        return self.design != "auto" or bool(self.audit.any())


class Allowance(NamedTuple):
    design: Design
    offsets: Float[np.ndarray, "draws K"] | None = None
    held_out: HeldOutLabels | None = None
    notes: tuple[str, ...] = ()


def assumed_design(
    picking: Picking, rows: Rows, base: BaseDraws, walk: sp.csr_array, check: LabelCheck
) -> Design:
    audited, unlabelled = int(picking.audit.sum()), np.flatnonzero(rows.y < 0)
    if picking.design != "auto":
        return Design(picking.design, audited=audited)
    if audited:
        return Design("chosen", "an audit was given", audited=audited)
    if check.probs is None or not len(unlabelled):
        return detect(rows.y, rows.graph.affinity)
    some = walk[unlabelled[:: max(len(unlabelled) // _COMPARED_ROWS, 1)]]
    atoms = np.unique(some.indices)
    numbers = np.linspace(0, base.num_draws - 1, min(base.num_draws, _COMPARED_DRAWS)).astype(int)
    probs = some[:, atoms] @ base.at(numbers, atoms).mean(axis=0).T
    return detect(rows.y, rows.graph.affinity, (check.probs, probs))


def allow_for(
    design: Design,
    picking: Picking,
    known_shares: Float[np.ndarray, " K"] | None,
    sources: Sources,
    rows: Rows,
    check: LabelCheck,
    num_draws: int,
    seed: int,
) -> Allowance:
    """Return the offsets, and the held-out labels as the base with those offsets predicts them."""
    design, (_, audit, constants) = with_law(design, check, picking.audit), picking
    none = np.zeros((1, len(sources.copied)))
    y = rows.y
    classes, probs = y[check.rows], none[:0] if check.probs is None else check.probs
    picked = design.name or "chosen"
    if design.offsets == "audit":
        classes, probs, picked = classes[audit[check.rows]], probs[audit[check.rows]], "random"
    if known_shares is not None:  # the held-out predictions have their offset already
        labels = held_out_labels(classes, probs, none, picked, constants)
        return Allowance(
            design._replace(offsets="known"), known_offsets(sources, known_shares), labels
        )
    if picked != "random":  # rows that no label reaches say nothing of the shares
        sources = sources.within(~rows.unreached)
    offsets = design_offsets(design.offsets, sources, y, check, audit, num_draws, seed, constants)
    labels = held_out_labels(classes, probs, offsets, picked, constants)
    return Allowance(design, offsets, labels, (_ESTIMATED,))
