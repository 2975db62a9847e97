"""Every number of the label model. `python -m benchmarks.intervals.tune` fits them."""

from typing import NamedTuple


class Priors(NamedTuple):
    # Multiplies the experts' prior weights. Those were fitted for one most probable w, whereas
    # averaging over a posterior and along the walk softens the probabilities.
    weight_scale: float = 1.8
    offset_sd: float = 2.5  # of the normal prior on each class's offset
    share_scale: float = 0.5  # of the Cauchy prior on how far the log shares are from equal
    # The power on a label's likelihood. It is under 1 because each label also helped to predict
    # the others, so held-out errors are not independent.
    power: float = 0.75
    # The prior sd of log λ, the step from held-out to unlabelled rows, in sds of θ's own log scale.
    carry_over: float = 2.0


PRIORS = Priors()
