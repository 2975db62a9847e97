"""The constants of the offsets. `python -m benchmarks.intervals.tune` fits them."""

from typing import NamedTuple


class Constants(NamedTuple):
    # Labels picked per class, or chosen. Both values hold at 5 labels a class.
    em_steps: float = 2.0  # on the class prior
    spread: float = 0.8  # the standard deviation of an offset
    steps_growth: float = 0.5  # the powers of the labels per class by which they change
    spread_decay: float = 0.3
    # Random labels.
    unseen_errors: float = 2.0  # the weight, in labels, of errors that no label has shown
    largest_offset: float = 4.0
    # The weight, in labels, of the model's own estimate in the Beta law of the accuracy.
    accuracy_prior: float = 2.0


CONSTANTS = Constants()
