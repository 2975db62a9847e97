"""Every number of the label model. `python -m benchmarks.intervals.tune` fits them."""

from typing import NamedTuple


class Priors(NamedTuple):
    # Multiplies the experts' prior weights. Those were fitted for one most probable w, whereas
    # averaging over a posterior and along the walk softens the probabilities.
    weight_scale: float = 1.4
    offset_sd: float = 1.4  # of the normal prior on each class's offset
    share_scale: float = 1.0  # of the Cauchy prior on how far the log shares are from equal
    # The power on a random label's likelihood. It is under 1 because each label also helped to
    # predict the others, so held-out errors are not independent.
    random_power: float = 0.8
    selected_power: float = 0.5  # the same for a label that was picked per class, or chosen


PRIORS = Priors()
