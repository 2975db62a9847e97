"""Every number of the label model. `python -m benchmarks.intervals.tune` fits them."""

from typing import NamedTuple


class Priors(NamedTuple):
    # Multiplies the experts' prior weights. Those were fitted for one most probable w, whereas
    # averaging over a posterior and along the walk softens the probabilities.
    weight_scale: float = 1.8
    # The scale of the normal prior on each class's offset, and of the Cauchy prior on how far the
    # log shares are from equal.
    offset_sd: float = 1.0
    # The power on a random label's likelihood. It is under 1 because each label also helped to
    # predict the others, so held-out errors are not independent.
    random_power: float = 0.8
    selected_power: float = 0.5  # the same for a label that was picked per class, or chosen
    # The prior sd of log λ, the step from held-out to unlabelled rows, in sds of θ's own log scale.
    carry_over: float = 1.5


PRIORS = Priors()
