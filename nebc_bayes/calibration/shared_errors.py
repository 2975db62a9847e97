"""Errors that all sources share, which no vote can reveal. They get a wide prior.

    σ'_i = (1 − ε) σ_i + ε ρ,        ε ~ Beta(a, b),        ρ ~ Dirichlet

On a share ε of the rows the consensus says nothing of the class, which then follows the law ρ.
Trusted labels teach the label model how far the sources err, so ε fades as they come.
"""

import numpy as np
from jaxtyping import Float
from scipy.special import betaincinv

from nebc_bayes._numerics import even_uniforms
from nebc_bayes.observations.record import Observations

# Set by judgement. ε may be next to 0. Its mean is about 0.3 where the same few sources see
# every row, as language models do, and 0.07 in a crowd whose members each see a few.
_A, _B, _B_OF_A_CROWD = 0.7, 1.7, 8.0
_AS_VOTED, _ANY_CLASS = 0.5, 0.3  # ρ's concentration for each class, on average and at least
ENOUGH_TRUSTED = 20  # labels, at which ε is 0


def draw_shared_errors(
    observed: Observations, shares: Float[np.ndarray, " K"], count: int, rng: np.random.Generator
) -> Float[np.ndarray, "count K"] | None:
    """Return draws of ε ρ, given the classes' shares by the consensus. None if ε is 0."""
    unchecked = 1 - np.sum(observed.y >= 0) / ENOUGH_TRUSTED
    if observed.votes is None or unchecked <= 0:
        return None
    busy = observed.votes.by_source().sum(axis=0)
    # This is the share of the voted rows that the source of a typical vote has seen.
    seen = min(busy @ busy / max(busy.sum() * observed.votes.has_vote.sum(), 1), 1)
    steps = even_uniforms(count, rng)
    errors = unchecked * betaincinv(_A, _B + _B_OF_A_CROWD * (1 - seen) ** 2, steps)
    instead = rng.dirichlet(_AS_VOTED * len(shares) * shares + _ANY_CLASS, count)
    law = instead if observed.shares is None else observed.shares
    return (errors[:, None] * law).astype("f4")
