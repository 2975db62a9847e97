"""The held-out labels that the label model learned from, as later questions use them."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int


class HeldOutLabels(NamedTuple):
    rows: Int[np.ndarray, " n"]
    classes: Int[np.ndarray, " n"]
    probs: Float[np.ndarray, "n K"]  # as the fit would give them, were the row unlabelled
    worth: Float[np.ndarray, " n"]  # in independent labels
    design: str  # "random" if they are a sample of the unlabelled rows, "per_class" or "chosen"
    # Format 2 mixed a second law into the accuracy. Its mean and draws keep such a model's answer.
    stored_accuracy: tuple[float, Float[np.ndarray, " draws"]] | None = None
    tell_shares: bool = True  # False if the shares were given, or may have drifted since

    @property
    def hits(self) -> np.ndarray:
        return self.probs.argmax(axis=1) == self.classes
