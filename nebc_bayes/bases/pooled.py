"""Draws of a Gaussian linear base, at a cost that does not multiply features, classes and draws.

Under one setting of a regression's variances, every class's weights deviate from their mean by
the same law, independently. So one pool of deviations serves all classes: a draw deals a different
member to each class, with a random sign. Every draw is exact, and no class meets a member in two
independent draws. Only the pool is stored, and only the pool is multiplied by the features.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import ndtri

if TYPE_CHECKING:
    from jaxtyping import Array


class Deal(NamedTuple):
    """Which vectors of the pool make each draw: scale × (mean + sign × deviation) + offset."""

    mean: Int[np.ndarray, "draws K"]
    deviation: Int[np.ndarray, "draws K"]
    sign: Int[np.ndarray, "draws K"]
    scale: Float[np.ndarray, " draws"]
    offset: Float[np.ndarray, "draws K"]

    def combine(self, pool: Float[np.ndarray, "P n"], numbers: np.ndarray) -> np.ndarray:
        """Return (S, K, n) combinations of the pool, without the offsets."""
        values = pool[self.deviation[numbers]]
        values *= self.sign[numbers, :, None].astype(pool.dtype)
        values += pool[self.mean[numbers]]
        values *= self.scale[numbers, None, None]
        return values


class PooledScores(NamedTuple):
    """A `PooledBase` on some rows, with the product of pool and features taken."""

    scores: Float[np.ndarray, "P N"]
    deal: Deal

    @property
    def num_draws(self) -> int:
        return len(self.deal.scale)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.scores.shape[1], self.deal.mean.shape[1]

    def draw(self, number: "int | Array") -> "Float[Array, 'N K']":
        import jax.numpy as jnp

        return _draw(self.deal, jnp.asarray(self.scores), number, lambda values: values)

    def at(
        self, numbers: np.ndarray, rows: slice | np.ndarray = slice(None)
    ) -> Float[np.ndarray, "S K R"]:
        numbers = numbers % self.num_draws
        logits = self.deal.combine(self.scores[:, rows], numbers)
        logits += self.deal.offset[numbers, :, None]
        logits -= logits.max(axis=1, keepdims=True)
        odds = np.exp(logits, out=logits)
        odds *= 1 / odds.sum(axis=1, keepdims=True)
        return odds

    def on_rows(self, rows: slice | np.ndarray) -> "PooledScores":
        return PooledScores(np.ascontiguousarray(self.scores[:, rows]), self.deal)


class PooledBase(NamedTuple):
    """σ = softmax(features @ weights + offsets), with each draw's weights dealt from a pool."""

    features: Float[np.ndarray, "N D"]
    pool: Float[np.ndarray, "P D"]
    deal: Deal

    @property
    def num_draws(self) -> int:
        return len(self.deal.scale)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.features), self.deal.mean.shape[1]

    def draw(self, number: "int | Array") -> "Float[Array, 'N K']":
        import jax.numpy as jnp

        def on_features(weights: "Array") -> "Array":
            return jnp.einsum("kd,nd->kn", weights, self.features, precision="highest")

        return _draw(self.deal, jnp.asarray(self.pool), number, on_features)

    def at(
        self, numbers: np.ndarray, rows: slice | np.ndarray = slice(None)
    ) -> Float[np.ndarray, "S K R"]:
        return self.on_rows(rows).at(numbers)

    def on_rows(self, rows: slice | np.ndarray) -> PooledScores:
        return PooledScores(self.pool @ self.features[rows].T, self.deal)

    def on(self, features: np.ndarray) -> "PooledBase":
        return self._replace(features=features)

    def weights_of(self, numbers: np.ndarray) -> Float[np.ndarray, "S D K"]:
        return self.deal.combine(self.pool, numbers % self.num_draws).swapaxes(1, 2)


def pooled_base(
    features: Float[np.ndarray, "N D"],
    means: Float[np.ndarray, "settings D K"],
    deviations: Callable[[int, int], Float[np.ndarray, "D count"]],
    scales: Float[np.ndarray, " pairs"],
    offsets: Float[np.ndarray, "pairs K"],
    num_draws: int,
    rng: np.random.Generator,
) -> PooledBase:
    """Return draws in antithetic pairs, of which one mirrors the other's deviations and offsets.

    Args:
        means: the weights' mean under each setting. The pairs are shared evenly among settings.
        deviations: `deviations(setting, count)` draws that many deviations of one class's weights.
        scales: a factor on each pair's weights, such as a temperature. There are
            ceil(num_draws / 2) pairs.
        offsets: added to each pair's logits.
    """
    pairs, num_classes = offsets.shape
    means = means[:pairs]
    size = max(-(-pairs // len(means)), num_classes)  # deviations under each setting
    pool = np.empty((len(means), num_classes + size, features.shape[1]), np.float32)
    for setting, mean in enumerate(means):
        pool[setting, :num_classes], pool[setting, num_classes:] = (
            mean.T,
            deviations(setting, size).T,
        )

    turn, setting_of = np.divmod(rng.permutation(pairs), len(means))
    first = (setting_of * pool.shape[1])[:, None]
    # A Latin rectangle: no member twice in one draw, and none twice for one class.
    member = (rng.permutation(size)[turn, None] + rng.permutation(size)[:num_classes]) % size
    sign = 2 * rng.integers(2, size=offsets.shape) - 1

    def mirrored(values: np.ndarray, factor: int, dtype: type) -> np.ndarray:
        return in_draw_order(np.stack([values, factor * values]), num_draws).astype(dtype)

    deal = Deal(
        mean=mirrored(first + np.arange(num_classes), 1, np.int32),
        deviation=mirrored(first + num_classes + member, 1, np.int32),
        sign=mirrored(sign, -1, np.int8),
        scale=mirrored(scales, 1, np.float32),
        offset=mirrored(offsets, -1, np.float32),
    )
    return PooledBase(features, pool.reshape(-1, pool.shape[2]), deal)


def normal_quantiles(count: int, rng: np.random.Generator) -> Float[np.ndarray, " count"]:
    """Return evenly spread standard normal values in a random order."""
    return ndtri((rng.permutation(count) + 0.5) / count)


def in_draw_order(sides: Float[np.ndarray, "2 pairs ..."], num_draws: int) -> np.ndarray:
    """Shuffle both sides of antithetic pairs into one sequence, the same way at every call.

    In their own order, some chains would mirror others, which raises R-hat for no fault.
    """
    order = np.random.default_rng(0).permutation(num_draws)
    return np.concatenate(sides)[order]


def _draw(
    deal: Deal, pool: "Array", number: "int | Array", to_logits: "Callable[[Array], Array]"
) -> "Float[Array, 'N K']":
    import jax

    mean, deviation, sign, scale, offset = (jax.numpy.asarray(x)[number % len(x)] for x in deal)
    logits = to_logits(scale * (pool[mean] + sign[:, None] * pool[deviation])) + offset[:, None]
    # The barrier stops XLA from computing the softmax again inside each of its uses.
    return jax.lax.optimization_barrier(jax.nn.softmax(logits, axis=0).T)


def linear_base(
    features: Float[np.ndarray, "N D"], weights: Float[np.ndarray, "draws D K"]
) -> PooledBase:
    """Return σ = softmax(features @ weights), for draws of the weights that share nothing."""
    count, width, size = weights.shape
    own, zeros = np.arange(count * size).reshape(count, size), np.zeros((count, size), np.int8)
    deal = Deal(own, own, zeros, np.ones(count, np.float32), zeros.astype(np.float32))
    return PooledBase(features, weights.swapaxes(1, 2).reshape(-1, width), deal)
