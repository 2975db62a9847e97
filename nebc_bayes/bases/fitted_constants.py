"""Every constant of the default base that was fitted to data.

`python -m benchmarks.tuning` fits `WeightPrior`, and tries other values of the rest. A fitted base
keeps whatever its answers depend on, so changing these never changes a stored model.
"""

from collections.abc import Mapping
from typing import NamedTuple


class WeightPrior(NamedTuple):
    """The normal prior on the experts' weights. An expert's mean weight is

        total × share / Σ shares × (K / 2)^classes × (labels per class / 10)^labels
              × exp(unevenness × (u - ½)) × (gap / 0.02)^gap

    u is the spread of its margins over their mean, and the gap is the graph's `class_gap`.
    """

    total: float
    shares: Mapping[str, float]  # by kind of expert
    classes: float  # with more classes a wrong one is less likely to lead by chance
    labels: float  # with more labels the regressions are bolder by themselves
    graph_labels: float  # added to `labels` in the graph's share: it leads while labels are few
    unevenness: float  # even margins mean that the labels have claimed whole clusters
    gap: float  # a small gap means more clusters than classes; not used on a network
    own_sd: float  # of a weight whose mean is 1, at K = 2; its variance grows with the mean
    common_sd: float  # of one factor on all weights
    freedom: float  # the variances grow as labels per class to this power: few labels mislead
    outside: float  # the mean weight of `prior_proba`, if it agrees fully with the other experts


class Constants(NamedTuple):
    weights: WeightPrior
    # Medians of the log-normal priors on a regression's variances, for targets of variance 1.
    leading_variance: float = 0.7  # of an expert's main features
    minor_variance: float = 0.06  # of each further block, the constant among them
    graph_noise: float = 0.03
    noise: float = 0.25  # in every other expert
    variance_sd: float = 1.5  # of the logarithms
    # A regression's output is read as a probability: softplus(output / knee) × knee + floor.
    knee: float = 0.06
    floor: float = 0.03
    relevance_floor: float = 0.1  # a column's least share of variance, as a multiple of chance's
    relevance_sd: float = 1.3  # of a column's log weight around its share
    topic_power: float = 6.0  # of the singular values, which picks out the broad topics
    diffusion: float = 0.85  # γ of the walk that smooths a network's features
    reach: float = 1.0  # of the linear expert's `Components`
    spread: float = 1.5  # logits move this far for each unit of a regression's posterior deviation


DEFAULT = Constants(
    WeightPrior(
        total=0.89,
        classes=0.49,
        labels=-0.19,
        graph_labels=-0.43,
        unevenness=-1.19,
        gap=0.18,
        own_sd=0.8,
        common_sd=0.23,
        freedom=0.62,
        outside=0.75,
        shares={
            "graph": 1.0,
            "relevance": 0.95,
            "linear": 0.92,
            "text": 3.61,
            "network": 1.89,
            "diffused": 2.96,
            "neighbors": 2.79,
            "links": 2.82,
            "degree": 1.43,
        },
    )
)
