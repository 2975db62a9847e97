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
from nebc_bayes.bases.softmax import Normal, SoftmaxRegression


class LabelModel(NamedTuple):
    labelled: SoftmaxRegression
    classes: Int[np.ndarray, " n"]
    powers: Float[np.ndarray, " n"]
    per_class: bool
    population: SoftmaxRegression  # a sample of the rows whose shares are π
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
