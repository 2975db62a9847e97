"""The label model: a small Bayesian regression of the labels on the experts' scores.

    σ_ik ∝ exp(Σ_e w_e f_eik + β_k),        θ = (w, β) ~ Normal

On a labelled row, f is an expert's score with that label held out, and β are the class offsets. The
design chooses the likelihood, and where the classes' shares π(θ), the means of σ, are expected:

    Π_i σ_{i y_i}^{a_i}                 log π ~ Normal(equal, τ²)        if a row's class had no say
    Π_i (σ_{i y_i} / π_{y_i})^{a_i}     log π ~ Normal(the labels', τ²)  if picked per class

The second is the likelihood of a case-control study: a label of class k is a draw from
p(x | k) = p(k | x) p(x) / π_k. The powers a_i are how much each label counts. τ has a wide prior on
a grid, so that many classes can learn how unequal they are. A class with no label at all stays out
of that, as it may well be absent. For a label that names a parent, σ and π are summed over its
classes.

`numpyro_model.py` states the same density, and `hamiltonian.py` draws from it with no compilation.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int

from nebc_bayes.bases.held_out import LEAST_PROBABILITY
from nebc_bayes.bases.softmax import Normal, SoftmaxRegression
from nebc_bayes.calibration.priors import SHARE_SPREADS, SPREAD_CHANCES, SPREAD_CHANCES_PER_CLASS


@dataclass(frozen=True, eq=False)
class LabelModel:
    labelled: SoftmaxRegression
    classes: Int[np.ndarray, " n"]  # A number from K on is a parent's.
    powers: Float[np.ndarray, " n"]
    per_class: bool
    population: SoftmaxRegression  # a sample of the rows whose shares are π
    prior: Normal
    share_scale: float  # the middle of τ's grid; inf leaves the shares free
    carry_over: float = 1.0  # as in `Priors`
    pooled: np.ndarray | slice = field(default_factory=lambda: slice(None))  # that τ covers
    # A class's only label cannot be held out. It has no score, and so the likelihood π_k.
    unscored: Float[np.ndarray, " K+P"] | float = 0.0  # the powers of such labels
    members: Bool[np.ndarray, "P K"] | None = None  # the classes under each parent

    @cached_property
    def covers(self) -> Float[np.ndarray, "K+P K"]:
        own = np.eye(self.population.scores.shape[1], dtype=np.float32)
        return own if self.members is None else np.vstack([own, self.members])

    @cached_property
    def scored(self) -> Float[np.ndarray, " K+P"]:
        return 1.0 * np.bincount(self.classes, self.powers, len(self.covers))

    @cached_property
    def counts(self) -> Float[np.ndarray, " K"]:
        """The labels' powers by class. Those of a parent are shared evenly."""
        return (self.scored + self.unscored) / self.covers.sum(axis=1) @ self.covers + 0.5

    @cached_property
    def class_powers(self) -> Float[np.ndarray, " K+P"]:
        """The power of each 1 / π in the likelihood."""
        return self.scored if self.per_class else 0 * self.scored - self.unscored

    @cached_property
    def _allowed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each pair of a label and a class that it allows, and where each label's pairs start."""
        labels, classes = self.covers[self.classes].nonzero()
        return labels, classes, np.searchsorted(labels, np.arange(len(self.classes)))

    def _own(self, probs: Float[np.ndarray, "S K n"]) -> Float[np.ndarray, "S n"]:
        labels, classes, starts = self._allowed
        return np.add.reduceat(probs[:, classes, labels], starts, axis=1) + LEAST_PROBABILITY

    def log_shares(self, thetas: Float[np.ndarray, "S P"]) -> Float[np.ndarray, "S K"]:
        """π has the floor that σ has. Otherwise σ / π would grow without bound as π vanishes."""
        return np.log(self.population.probabilities(thetas).mean(axis=2) + LEAST_PROBABILITY)

    def gaps(self, log_shares: Float[np.ndarray, "*S K"]) -> Float[np.ndarray, "*S pooled"]:
        """Return how far each log share is from where it is expected."""
        gaps = log_shares - self.per_class * np.log(self.counts)
        return gaps[..., self.pooled] - gaps[..., self.pooled].mean(axis=-1, keepdims=True)

    def log_share_prior(self, gaps: Float[np.ndarray, "*S pooled"]) -> Float[np.ndarray, "*S T"]:
        """Return log p(τ) p(gaps | τ) for each τ of the grid."""
        squares = np.sum((gaps / self.share_scale) ** 2, axis=-1, keepdims=True)
        volume = (gaps.shape[-1] - 1) * np.log(SHARE_SPREADS)
        chances = SPREAD_CHANCES_PER_CLASS if self.per_class else SPREAD_CHANCES
        return np.log(chances) - volume - squares / SHARE_SPREADS**2 / 2

    def log_density(self, thetas: Float[np.ndarray, "S P"]) -> Float[np.ndarray, "S T"]:
        """Return the log posterior of θ and each τ, up to a constant."""
        own = self._own(self.labelled.probabilities(thetas))
        log_shares, distance = self.log_shares(thetas), thetas - self.prior.mean
        of_names = np.log(np.exp(log_shares) @ self.covers.T)
        likelihood = np.log(own) @ self.powers - of_names @ self.class_powers
        prior = -(distance @ self.prior.precision * distance).sum(axis=1) / 2
        return (likelihood + prior)[:, None] + self.log_share_prior(self.gaps(log_shares))

    def slopes(
        self, thetas: Float[np.ndarray, "S P"], spreads: Float[np.ndarray, " S"]
    ) -> Float[np.ndarray, "S P"]:
        """Return the gradient of that density, each θ with the τ of one of `SHARE_SPREADS`."""
        probs, rest = self.labelled.probabilities(thetas), self.population.probabilities(thetas)
        own, (labels, classes, _) = self._own(probs), self._allowed
        counted = self.powers.astype(probs.dtype) / own
        given = probs[:, classes, labels] * counted[:, labels]
        probs *= ((LEAST_PROBABILITY - own) * counted)[:, None]
        probs[:, classes, labels] += given

        shares = rest.mean(axis=2) + LEAST_PROBABILITY
        pull = -shares * (self.class_powers / (shares @ self.covers.T) @ self.covers)  # on log π
        pull[:, self.pooled] -= (
            self.gaps(np.log(shares)) / (self.share_scale * spreads[:, None]) ** 2
        )
        pull = (pull / shares / rest.shape[2]).astype(rest.dtype)
        rest *= pull[:, :, None] - pull[:, None] @ rest
        prior = (self.prior.mean - thetas) @ self.prior.precision
        return self.labelled.total(probs) + self.population.total(rest) + prior
