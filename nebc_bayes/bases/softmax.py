"""Softmax regression on the experts' scores, for the stack, votes, the label model and analyses.

    σ_ik ∝ exp(Σ_e w_e f_eik + Σ_d z_id β_dk),        θ = (w, β)

f are the scores and z any covariates. By default z is the constant 1, so that β are the classes'
offsets, and a θ may leave those out. x_ik is the gradient of a logit with respect to θ.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float


class Normal(NamedTuple):
    mean: Float[np.ndarray, " P"]
    precision: Float[np.ndarray, "P P"]


class SoftmaxRegression(NamedTuple):
    scores: Float[np.ndarray, "E K n"]
    covariates: sp.csr_array | None = None  # (n, D)

    @classmethod
    def of_rows(cls, scores: Float[np.ndarray, "E n K"]) -> "SoftmaxRegression":
        return cls(np.ascontiguousarray(np.swapaxes(scores, 1, 2)))

    def probabilities(
        self, thetas: Float[np.ndarray, "*S P"], shift: np.ndarray | None = None
    ) -> Float[np.ndarray, "*S K n"]:
        """Return σ, in the precision of `thetas`. Any `shift` is added to the logits."""
        experts, size, rows = self.scores.shape
        flat = self.scores.reshape(experts, size * rows).astype(thetas.dtype, copy=False)
        logits = (thetas[..., :experts] @ flat).reshape(*thetas.shape[:-1], size, rows)
        if shift is not None:
            logits += shift
        if self.covariates is not None:
            effects = np.moveaxis(
                thetas[..., experts:].reshape(*thetas.shape[:-1], -1, size), -2, 0
            )
            logits += (self.covariates @ effects.reshape(len(effects), -1)).T.reshape(logits.shape)
        elif thetas.shape[-1] > experts:
            logits += thetas[..., experts:, None]
        logits -= logits.max(axis=-2, keepdims=True)
        odds = np.exp(logits, out=logits)
        odds *= 1 / odds.sum(axis=-2, keepdims=True)
        return odds

    def loss(
        self, theta: np.ndarray, likelihoods: Float[np.ndarray, "K n"], powers: np.ndarray | int = 1
    ) -> tuple[float, Float[np.ndarray, " P"], Callable[[], Float[np.ndarray, "P P"]]]:
        """Return -Σ_i a_i log Σ_k σ_ik ℓ_ik, its gradient, and a positive bound on its curvature.

        ℓ_ik is the likelihood of what was observed on row i under class k, and a_i its power.
        """
        probs, size = self.probabilities(theta), len(theta)
        evidence = (probs * likelihoods).sum(axis=0)
        slope = self.by_class(powers * probs * (1 - likelihoods / evidence)).sum(axis=0)
        weights = powers * probs * (1 - likelihoods.min(axis=0) / evidence)
        value = -np.sum(powers * np.log(evidence))
        return value, slope[:size], lambda: self.information(probs, weights)[:size, :size]

    def design_matrix(self) -> sp.csr_array:
        """Return x, with a line for each row and class. It stays sparse under many covariates."""
        scores = self.scores.T.reshape(-1, len(self.scores))
        return sp.hstack(
            [scores, sp.kron(self.covariates, sp.eye_array(self.scores.shape[1]))], "csr"
        )

    def by_row(self, weights: Float[np.ndarray, "K n"]) -> Float[np.ndarray, "n P"]:
        """Return Σ_k weights_ki x_ik. This and the next methods are for the default z."""
        return np.hstack([np.einsum("ekn,kn->ne", self.scores, weights), weights.T])

    def by_class(self, weights: Float[np.ndarray, "K n"]) -> Float[np.ndarray, "K P"]:
        """Return Σ_i weights_ki x_ik."""
        return np.hstack([np.einsum("ekn,kn->ke", self.scores, weights), np.diag(weights.sum(1))])

    def total(self, weights: Float[np.ndarray, "S K n"]) -> Float[np.ndarray, "S P"]:
        """Return Σ_ik weights_ski x_ik."""
        cells = weights[0].size
        by_expert = (
            weights.reshape(len(weights), cells) @ self.scores.reshape(len(self.scores), cells).T
        )
        return np.hstack([by_expert, weights.sum(axis=2)])

    def information(self, probs: np.ndarray, weights: Float[np.ndarray, "K n"]) -> np.ndarray:
        """Return Σ_ik weights_ki c cᵀ, where c is the gradient of log σ_ik, x_ik less its mean."""
        of_experts = [self.by_row(weights * score).sum(axis=0) for score in self.scores]
        squares, means = np.vstack([*of_experts, self.by_class(weights)]), self.by_row(probs)
        crossed = means.T @ (self.by_row(weights) - weights.sum(axis=0)[:, None] * means / 2)
        return squares - crossed - crossed.T
