"""The label model: a small Bayesian regression of the labels on the experts' scores.

    σ_ik ∝ exp(Σ_e w_e f_eik + β_k),        θ = (w, β) ~ Normal

On a labelled row, f is an expert's score with that label held out, and β are the class offsets. The
design chooses the likelihood and nothing else:

    Π_i σ_{i y_i}^{a_i}                   if a row's class had no say in whether it got a label
    Π_i (σ_{i y_i} / π_{y_i})^{a_i}       if the labels were picked per class

The second is the likelihood of a case-control study: a label of class k is a draw from
p(x | k) = p(k | x) p(x) / π_k, where π(θ) is the population's mean of σ. The powers a_i are how
much each label counts. A Cauchy factor on log π lets many classes pool their shares. A class with
no label at all stays out of it, as it may well be absent.

`numpyro_model.py` states the same density, and `laplace.py` draws from it without a compilation.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from nebc_bayes.bases.held_out import LEAST_PROBABILITY
from nebc_bayes.bases.protocol import Normal


class Predictors(NamedTuple):
    """The experts' scores on some rows. x_ik is the gradient of a logit with respect to θ."""

    scores: Float[np.ndarray, "E K n"]

    @classmethod
    def of_scores(cls, scores: Float[np.ndarray, "E n K"]) -> "Predictors":
        return cls(np.ascontiguousarray(scores.swapaxes(1, 2)))

    def probabilities(self, thetas: Float[np.ndarray, "S P"]) -> Float[np.ndarray, "S K n"]:
        """Return σ, in the precision of `thetas`."""
        weights, offsets = np.hsplit(thetas, [len(self.scores)])
        logits = np.tensordot(weights, self.scores.astype(thetas.dtype), 1)
        logits += offsets[:, :, None]
        logits -= logits.max(axis=1, keepdims=True)
        odds = np.exp(logits, out=logits)
        odds /= odds.sum(axis=1, keepdims=True)
        return odds

    def by_row(self, weights: Float[np.ndarray, "K n"]) -> Float[np.ndarray, "n P"]:
        """Return Σ_k weights_ki x_ik."""
        return np.hstack([np.einsum("ekn,kn->ne", self.scores, weights), weights.T])

    def by_class(self, weights: Float[np.ndarray, "K n"]) -> Float[np.ndarray, "K P"]:
        """Return Σ_i weights_ki x_ik."""
        return np.hstack([np.einsum("ekn,kn->ke", self.scores, weights), np.diag(weights.sum(1))])

    def information(self, probs: np.ndarray, weights: Float[np.ndarray, "K n"]) -> np.ndarray:
        """Return Σ_ik weights_ki c cᵀ, where c is the gradient of log σ_ik, x_ik less its mean."""
        of_experts = [self.by_row(weights * score).sum(axis=0) for score in self.scores]
        squares, means = np.vstack([*of_experts, self.by_class(weights)]), self.by_row(probs)
        crossed = means.T @ (self.by_row(weights) - weights.sum(axis=0)[:, None] * means / 2)
        return squares - crossed - crossed.T


class LabelModel(NamedTuple):
    labelled: Predictors
    classes: Int[np.ndarray, " n"]
    powers: Float[np.ndarray, " n"]
    per_class: bool
    population: Predictors  # a sample of the rows whose shares are π
    prior: Normal
    share_scale: float  # inf leaves the Cauchy factor out
    carry_over: float = 1.0  # as in `Priors`
    pooled: np.ndarray | slice = slice(None)  # the classes that the Cauchy factor covers

    @property
    def class_powers(self) -> Float[np.ndarray, " K"]:
        """The power of each 1 / π_k in the likelihood."""
        size = self.labelled.scores.shape[1]
        return self.per_class * np.bincount(self.classes, self.powers, size)

    def log_shares(self, thetas: Float[np.ndarray, "S P"]) -> Float[np.ndarray, "S K"]:
        """π has the floor that σ has. Otherwise σ / π would grow without bound as π vanishes."""
        return np.log(self.population.probabilities(thetas).mean(axis=2) + LEAST_PROBABILITY)

    def log_density(
        self, thetas: Float[np.ndarray, "S P"], share_variance: float | None = None
    ) -> Float[np.ndarray, " S"]:
        """Return the log posterior, up to a constant.

        The Cauchy factor is a normal one with an unknown variance. `share_variance` fixes that.
        """
        own = self.labelled.probabilities(thetas)[:, self.classes, np.arange(len(self.classes))]
        log_shares, distance = self.log_shares(thetas), thetas - self.prior.mean
        size = log_shares[:, self.pooled].shape[1]
        unevenness = size * log_shares[:, self.pooled].var(axis=1)
        if share_variance is None:
            pooling = size / 2 * np.log1p(unevenness / self.share_scale**2)
        else:
            pooling = unevenness / share_variance / 2
        likelihood = np.log(own + LEAST_PROBABILITY) @ self.powers - log_shares @ self.class_powers
        return likelihood - pooling - (distance @ self.prior.precision * distance).sum(axis=1) / 2
