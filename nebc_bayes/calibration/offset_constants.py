"""The constants of the offsets. `python -m benchmarks.intervals.tune` fits them."""

from typing import NamedTuple


class Constants(NamedTuple):
    # Labels picked per class, or chosen. The values hold at 5 labels a class.
    shift_sd: float = 1.05  # of the prior on the case-control shift
    shift_spread: float = 1.09  # the standard deviation of a factor on that shift, around 1
    spread: float = 0.81  # that of each class's own offset
    decay: float = 0.36  # both spreads shrink by this power of the labels
    most_spread: float = 1.53  # and with fewer labels grow up to this factor
    even_odds: float = 0.3  # the prior odds that the classes are about equal in size
    even_error: float = 0.36  # the usual error of the predicted log shares, if they are
    chosen_error_spread: float = 0.43  # of the log of the other rows' error rate, given theirs
    # Random labels.
    widening: float = 1.12  # of the bootstrap, as held-out predictions share their other labels
    base_labels: float = 42.48  # the weight, in labels, of the base's own shares
    # The weight, in labels, of the model's own estimate in the Beta law of the accuracy.
    accuracy_prior: float = 2.85


CONSTANTS = Constants()
