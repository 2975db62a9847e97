"""The constants of the offsets. `python -m benchmarks.intervals.tune` fits them."""

from typing import NamedTuple


class Constants(NamedTuple):
    # Labels picked per class, or chosen. The values hold at 5 labels a class.
    em_steps: float = 8.0  # on the class prior
    em_spread: float = 1.0  # the standard deviation of a factor on EM's offset, around 1
    spread: float = 0.65  # that of each class's own offset
    decay: float = 0.3  # both spreads shrink by this power of the labels
    most_spread: float = 2.0  # and with fewer labels grow up to this factor
    even_odds: float = 0.25  # the prior odds that the classes are about equal in size
    even_error: float = 0.4  # the usual error of the predicted log shares, if they are
    chosen_error_spread: float = 0.6  # of the log of the other rows' error rate, given theirs
    # Random labels.
    widening: float = 1.25  # of the bootstrap, as held-out predictions share their other labels
    # The weight, in labels, of the model's own estimate in the Beta law of the accuracy.
    accuracy_prior: float = 2.0


CONSTANTS = Constants()
