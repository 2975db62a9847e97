"""Draws of the default base, at a cost that does not multiply features, classes and draws.

    logit_sik = Σ_e w_se f_eik + β_sk + G_i · ξ_sk,        ξ_sk ~ Normal(0, I)

Every class's logits deviate by the same law, independently. So one pool of vectors ξ serves all
classes: a draw gives a different member to each class, with a random sign. Every draw is exact,
and no class meets a member in two independent draws. Only the pool is multiplied by G.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import ndtri

from nebc_bayes._numerics import even_uniforms
from nebc_bayes.bases.softmax import SoftmaxRegression

if TYPE_CHECKING:
    from jaxtyping import Array


class Coefficients(NamedTuple):
    """What makes each draw: w, β, and for each class a member of the pool and a factor on it."""

    weights: Float[np.ndarray, "draws E"]
    offsets: Float[np.ndarray, "draws K"]
    member: Int[np.ndarray, "draws K"]
    factor: Float[np.ndarray, "draws K"]


class PooledScores(NamedTuple):
    """A `PooledBase` on some rows, with the product of the pool and G taken."""

    scores: Float[np.ndarray, "E K N"]
    deviations: Float[np.ndarray, "P N"]
    coefs: Coefficients

    @property
    def num_draws(self) -> int:
        return len(self.coefs.member)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.deviations.shape[1], self.coefs.member.shape[1]

    def draw(self, number: "int | Array") -> "Float[Array, 'N K']":
        return _draw(self.coefs, number, self.scores, self.deviations, lambda values: values)

    def at(
        self, numbers: np.ndarray, rows: slice | np.ndarray = slice(None)
    ) -> Float[np.ndarray, "S K R"]:
        weights, offsets, member, factor = (part[numbers % self.num_draws] for part in self.coefs)
        regression = SoftmaxRegression(self.scores[:, :, rows])
        deviations = self.deviations[:, rows][member]
        deviations *= factor[:, :, None]
        return regression.probabilities(np.hstack([weights, offsets]), deviations)

    def on_rows(self, rows: slice | np.ndarray) -> "PooledScores":
        scores = np.ascontiguousarray(self.scores[:, :, rows])
        return PooledScores(scores, np.ascontiguousarray(self.deviations[:, rows]), self.coefs)


class PooledBase(NamedTuple):
    scores: Float[np.ndarray, "E K N"]  # f
    features: Float[np.ndarray, "N D"]  # G
    pool: Float[np.ndarray, "P D"]
    coefs: Coefficients

    @property
    def num_draws(self) -> int:
        return len(self.coefs.member)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.features), self.coefs.member.shape[1]

    def draw(self, number: "int | Array") -> "Float[Array, 'N K']":
        import jax.numpy as jnp

        def on_features(members: "Array") -> "Array":
            return jnp.einsum("kd,nd->kn", members, self.features, precision="highest")

        return _draw(self.coefs, number, self.scores, self.pool, on_features)

    def at(
        self, numbers: np.ndarray, rows: slice | np.ndarray = slice(None)
    ) -> Float[np.ndarray, "S K R"]:
        return self.on_rows(rows).at(numbers)

    def on_rows(self, rows: slice | np.ndarray) -> PooledScores:
        scores = np.ascontiguousarray(self.scores[:, :, rows])
        return PooledScores(scores, self.pool @ self.features[rows].T, self.coefs)

    def on(self, features: np.ndarray, scores: np.ndarray | None = None) -> "PooledBase":
        """Return the same draws on other rows. A base with no experts needs no scores."""
        none = np.zeros((0, self.shape[1], len(features)), np.float32)
        return self._replace(features=features, scores=none if scores is None else scores)


def pooled_base(
    scores: Float[np.ndarray, "E K N"],
    features: Float[np.ndarray, "N D"],
    weights: Float[np.ndarray, "draws E"],
    rng: np.random.Generator,
) -> PooledBase:
    """Return draws with no offsets, in antithetic pairs: one mirrors the other's deviations."""
    count, num_classes = len(weights), scores.shape[1]
    pairs = -(-count // 2)
    size = max(pairs, num_classes)
    pool = rng.standard_normal((size, features.shape[1]), np.float32)
    # A Latin rectangle: no member twice in one draw, and none twice for one class.
    member = (rng.permutation(size)[:pairs, None] + rng.permutation(size)[:num_classes]) % size
    sign = rng.choice(np.array([-1, 1], np.float32), member.shape)
    # In their own order, some chains would mirror others, which raises R-hat for no fault.
    order = rng.permutation(count)
    member, factor = np.vstack([member, member])[order], np.vstack([sign, -sign])[order]
    coefs = Coefficients(
        weights.astype(np.float32), np.zeros_like(factor), member.astype(np.int32), factor
    )
    return PooledBase(scores, features, pool, coefs)


def linear_base(
    features: Float[np.ndarray, "N D"], weights: Float[np.ndarray, "draws D K"]
) -> PooledBase:
    """Return σ = softmax(features @ weights), for draws of the weights that share nothing."""
    count, width, size = weights.shape
    own, ones = np.arange(count * size).reshape(count, size), np.ones((count, size), np.float32)
    coefs = Coefficients(ones[:, :0], 0 * ones, own, ones)
    scores = np.zeros((0, size, len(features)), "f4")
    return PooledBase(scores, features, weights.swapaxes(1, 2).reshape(-1, width), coefs)


def normal_quantiles(count: int, rng: np.random.Generator) -> Float[np.ndarray, " count"]:
    """Return evenly spread standard normal values in a random order."""
    return ndtri(even_uniforms(count, rng))


def _draw(
    coefs: Coefficients,
    number: "int | Array",
    scores: np.ndarray,
    pool: np.ndarray,
    to_logits: "Callable[[Array], Array]",
) -> "Float[Array, 'N K']":
    import jax
    import jax.numpy as jnp

    weights, offsets, member, factor = (jnp.asarray(x)[number % len(x)] for x in coefs)
    logits = to_logits(factor[:, None] * jnp.asarray(pool)[member]) + offsets[:, None]
    logits += jnp.tensordot(weights, scores, 1, precision="highest")
    # The barrier stops XLA from computing the softmax again inside each of its uses.
    return jax.lax.optimization_barrier(jax.nn.softmax(logits, axis=0).T)
