"""Errors that all sources share, which nothing but a label can reveal. They get a wide prior.

    σ'_i = (1 − ε) σ_i + ε ρ,        ε ~ Beta(a, b),        ρ ~ Dirichlet

On a share ε of the rows the consensus says nothing of the class, which then follows the law ρ.
Trusted labels teach the label model how far the sources err, so ε fades as they come.

Another model's probabilities are one such source. They may also name a class that the table lacks,
so a class that has no label, and that they are not sure of, has a chance of being absent.
"""

import numpy as np
from jaxtyping import Float
from scipy.special import betaincinv
from sklearn.preprocessing import normalize

from nebc_bayes._numerics import even_uniforms
from nebc_bayes.bases.axes import sample_of
from nebc_bayes.bases.draws import Calibration, calibrated
from nebc_bayes.bases.protocol import FittedBase
from nebc_bayes.observations.record import Observations

# Set by judgement. ε may be next to 0. Its mean is about 0.3 where the same few sources see
# every row, as language models do, and 0.07 in a crowd whose members each see a few.
_A, _B, _B_OF_A_CROWD = 0.7, 1.7, 8.0
_AS_VOTED, _ANY_CLASS = 0.5, 0.3  # ρ's concentration for each class, on average and at least
_ENOUGH_TRUSTED = 20  # labels, at which ε is 0
_ABSENT = 0.25  # the odds of that, which fall to 0 with the class's probability on its own rows
_FEW_DRAWS = 16


def with_shared_errors(
    drawn: Calibration, base: FittedBase, observed: Observations, seed: int
) -> Calibration:
    """Add draws of ε ρ, and of which classes are absent."""
    if observed.votes is None and observed.prior_proba is None:
        return drawn
    rng, count = np.random.default_rng([seed, 13]), len(drawn.offsets)
    some = calibrated(base.draws, drawn).on_rows(sample_of(np.arange(len(observed.y))))
    shares = some.at(np.arange(_FEW_DRAWS)).mean(axis=(0, 2))
    instead = rng.dirichlet(_AS_VOTED * len(shares) * shares + _ANY_CLASS, count)
    if observed.votes is None and observed.shares is None:
        steps = np.transpose([even_uniforms(count, rng) for _ in shares])
        # In half of the draws the list of classes is right, as it may be however long it is.
        absent = steps < 2 * _chances_of_absence(observed, shares)
        absent &= even_uniforms(count, rng)[:, None] < 0.5
        absent &= ~absent.all(axis=1, keepdims=True)
        drawn = drawn._replace(offsets=drawn.offsets - np.float32(50) * absent)
        instead = normalize(~absent * (instead + 1e-9), "l1")
    if (unchecked := 1 - np.sum(observed.named >= 0) / _ENOUGH_TRUSTED) <= 0:
        return drawn
    seen = 1.0  # the share of the voted rows that the source of a typical vote has seen
    if observed.votes is not None:
        busy = observed.votes.by_source().sum(axis=0)
        seen = min(busy @ busy / max(busy.sum() * observed.votes.has_vote.sum(), 1), 1)
    steps = even_uniforms(count, rng)
    errors = unchecked * betaincinv(_A, _B + _B_OF_A_CROWD * (1 - seen) ** 2, steps)
    law = instead if observed.shares is None else observed.shares
    return drawn._replace(shared_errors=(errors[:, None] * law).astype("f4"))


def _chances_of_absence(
    observed: Observations, shares: Float[np.ndarray, " K"]
) -> Float[np.ndarray, " K"]:
    """Each label of another class adds to the chance, as it would if drawn at random."""
    given, labels = np.asarray(observed.prior_proba), observed.named
    sureness = (given**2).sum(axis=0) / (given.sum(axis=0) + 1e-12)
    is_named = observed.covers[np.unique(labels[labels >= 0])].any(axis=0)
    odds = _ABSENT * (1 - sureness) * ~is_named
    return np.minimum(odds / (odds + (1 - shares) ** np.sum(labels >= 0) + 1e-12), 0.5)
