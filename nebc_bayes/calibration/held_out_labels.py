"""The held-out labels, as the answers about accuracy and prediction sets use them."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from nebc_bayes.bases.draws import tilt
from nebc_bayes.calibration.offset_constants import Constants

_MAX_LABELS = 5_000
_NUM_OFFSETS = 32


class HeldOutLabels(NamedTuple):
    classes: Int[np.ndarray, " n"]
    probs: Float[np.ndarray, "n K"]  # as the fit would give them, were the row unlabelled
    design: str  # "random" if they are a sample of the unlabelled rows, "per_class" or "chosen"
    prior_weight: float  # in labels: that of the model's own estimate in the accuracy's Beta law
    error_spread: float  # of the log of the other rows' error rate, if these were chosen

    @property
    def hits(self) -> np.ndarray:
        return self.probs.argmax(axis=1) == self.classes


def held_out_labels(
    classes: np.ndarray,
    probs: np.ndarray,
    offsets: Float[np.ndarray, "draws K"],
    design: str,
    constants: Constants,
) -> HeldOutLabels:
    kept = np.sort(np.random.default_rng(0).permutation(len(classes))[:_MAX_LABELS])
    some = offsets[np.linspace(0, len(offsets) - 1, _NUM_OFFSETS).astype(int)]
    mean = sum(tilt(probs[kept].T[None], offset[None])[0].T for offset in some) / len(some)
    prior, spread = constants.accuracy_prior, constants.chosen_error_spread
    return HeldOutLabels(classes[kept], np.asarray(mean, np.float32), design, prior, spread)
