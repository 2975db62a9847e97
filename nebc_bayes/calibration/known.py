"""Offsets when each class's share of all rows is known."""

import numpy as np
from jaxtyping import Float, Int

from nebc_bayes._messages import Message, Setting, warn
from nebc_bayes.bases.draws import BaseDraws, TabulatedBase, shifted
from nebc_bayes.bases.protocol import HeldOut
from nebc_bayes.calibration.matching import matching_offsets
from nebc_bayes.calibration.sources import Sources

_FEW_DRAWS = 16


def unlabelled_shares(
    proportions: Float[np.ndarray, " K"], y: Int[np.ndarray, " N"], classes: np.ndarray, total: int
) -> Float[np.ndarray, " K"]:
    """Return (N π_k - n_k) / (N - n): what is left of each class once its labels are taken out."""
    left = total * proportions - np.bincount(y[y >= 0], minlength=len(classes))
    if (left < -1).any():
        warn(
            Message(
                Setting("class_proportions"),
                f" allows fewer rows of {classes[left < -1].tolist()} than are labelled so, which "
                f"leaves none for the unlabelled rows. Give each class's share of all rows.",
            )
        )
    return _floored(left / np.sum(left))


def known_offsets(sources: Sources, shares: np.ndarray) -> Float[np.ndarray, "draws K"]:
    wanted = np.tile(_floored(shares - sources.copied), (sources.base.num_draws, 1))
    return matching_offsets(sources.base, sources.weights, wanted)


def typical_offset(base: BaseDraws, y: np.ndarray, shares: np.ndarray) -> Float[np.ndarray, "1 K"]:
    """Return one offset for the choice of γ and α, which `known_offsets` depends on."""
    part = base.on_rows(np.flatnonzero(y < 0)[:: max(len(y) // 20_000, 1)])
    mean = np.mean([part.at(np.array([s]))[0].T for s in range(_FEW_DRAWS)], axis=0)
    return matching_offsets(TabulatedBase(mean[None]), np.ones(len(mean)), shares[None])


def with_offset(held_out: HeldOut, offset: Float[np.ndarray, "1 K"]) -> HeldOut:
    return lambda rows, atoms: shifted(held_out(rows, atoms).T[None], offset)[0].T


def _floored(shares: np.ndarray) -> np.ndarray:
    shares = np.maximum(shares, 1e-6)
    return shares / shares.sum()
