"""Every number of the label model, and of the model of who gets a label."""

from typing import NamedTuple

import numpy as np


class Priors(NamedTuple):
    """The numbers that `python -m benchmarks.intervals.tune` fits."""

    # Multiplies the experts' prior weights. Those were fitted for one most probable w, whereas
    # averaging over a posterior and along the walk softens the probabilities.
    weight_scale: float = 1.8
    offset_sd: float = 2.5  # of the normal prior on each class's offset
    share_scale: float = 0.5  # the middle of the grid of τ, the sd of the log shares
    # The power on a label's likelihood. It is under 1 because each label also helped to predict
    # the others, so held-out errors are not independent.
    power: float = 0.75
    # The prior sd of log λ, the step from held-out to unlabelled rows, in sds of θ's own log scale.
    carry_over: float = 2.0


PRIORS = Priors()

# The rest are wide priors, set by judgement. τ is `share_scale` times one of these.
SHARE_SPREADS = np.array([0.2, 0.4, 1, 2, 4])
SPREAD_CHANCES = np.array([0.02, 0.04, 0.14, 0.4, 0.4])
# A quota either mirrors the shares or says next to nothing of them. A few labels of each class
# cannot rule out a middling τ, and that would pull a large class down to the others.
SPREAD_CHANCES_PER_CLASS = np.array([0.03, 0.03, 0.02, 0.46, 0.46])

# The chances that labels were picked at random, by class, by a score, or by the columns.
USUAL_CHANCES = np.array([0.45, 0.3, 0.1, 0.15])
CHANCES_IN_A_RUN = np.array([0.3, 0.35, 0.1, 0.25])  # where they come from one part of the table
CHANCES_WITH_A_QUOTA = np.array([0, 0.95, 0, 0.05])
QUOTA_CHANCE, RUN_CHANCE = 0.4, 0.2
TILT_SDS = 0.5, 1.5  # of ψ, by which classes get labels at unequal rates
SLOPE_SDS = 0.2, 1.0  # of u, by which z-scores move the log odds of a label
ASSUMED_OFFSET_SD = 0.5  # where no label checks a source
WORTH_APART = 2.0  # in labels: what all of them together say of rows that lie apart
BATCH_SDS = 0.1, 0.7, 2.5  # of a batch's own offsets, each as likely as the others
WORTH_ACROSS = 30.0  # in labels: what another batch says of one whose shift errs by 1 in logits
