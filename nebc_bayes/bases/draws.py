"""Draws of the base σ, held compactly and expanded a few at a time.

Draw s of chain c has the number c × num_samples + s, and numbers wrap around, so a fixed base
is one draw.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
from jaxtyping import Float

from nebc_bayes._numerics import blocks, in_float64
from nebc_bayes.bases.pooled import PooledScores

if TYPE_CHECKING:
    from jaxtyping import Array

RowChoice = slice | np.ndarray
ALL = slice(None)
_FLOOR = 1e-30  # lets an offset raise a class that the base rules out everywhere


class BaseDraws(Protocol):
    """Each kind is a pytree."""

    @property
    def num_draws(self) -> int: ...

    @property
    def shape(self) -> tuple[int, ...]:
        """(N, K)"""

    def draw(self, number: int | Array) -> Float[Array, "N K"]:
        """Return one draw, under `jit`."""

    def at(self, numbers: np.ndarray, rows: RowChoice = ALL) -> Float[np.ndarray, "S K R"]:
        """Return several draws in NumPy, with the classes before the rows."""

    def on_rows(self, rows: RowChoice) -> BaseDraws:
        """Return the base of some rows, with the work that its draws share done at once."""


class TabulatedBase(NamedTuple):
    """σ written out."""

    probs: Float[np.ndarray, "draws N K"]

    @property
    def num_draws(self) -> int:
        return len(self.probs)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.probs.shape[1:]

    def draw(self, number: int | Array) -> Float[Array, "N K"]:
        import jax.numpy as jnp

        return jnp.asarray(self.probs)[number % self.num_draws]

    def at(self, numbers: np.ndarray, rows: RowChoice = ALL) -> Float[np.ndarray, "S K R"]:
        return self.probs[:, rows][numbers % self.num_draws].swapaxes(1, 2)

    def on_rows(self, rows: RowChoice) -> "TabulatedBase":
        return TabulatedBase(self.probs[:, rows])


class OffsetBase(NamedTuple):
    """σ_jk exp(t_k), renormalised: another base with an offset t per class on its logits."""

    base: "BaseDraws"
    offsets: Float[np.ndarray, "draws K"]

    @property
    def num_draws(self) -> int:
        return max(len(self.offsets), self.base.num_draws)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.base.shape

    def draw(self, number: int | Array) -> Float[Array, "N K"]:
        import jax
        import jax.numpy as jnp

        probs, offset = (
            self.base.draw(number),
            jnp.asarray(self.offsets)[number % len(self.offsets)],
        )
        odds = jnp.maximum(probs, _FLOOR) * jnp.exp(offset - offset.max()).astype(probs.dtype)
        return jax.lax.optimization_barrier(odds / odds.sum(axis=1, keepdims=True))

    def at(self, numbers: np.ndarray, rows: RowChoice = ALL) -> Float[np.ndarray, "S K R"]:
        return tilt(self.base.at(numbers, rows), self.offsets[numbers % len(self.offsets)])

    def on_rows(self, rows: RowChoice) -> BaseDraws:
        part = self.base.on_rows(rows)
        if isinstance(part, PooledScores) and len(self.offsets) in (1, part.num_draws):
            offset = part.deal.offset + self.offsets.astype(np.float32)  # saves a second softmax
            return part._replace(deal=part.deal._replace(offset=offset))
        return OffsetBase(part, self.offsets)


def with_offsets(base: BaseDraws, offsets: Float[np.ndarray, "draws K"] | None) -> BaseDraws:
    return base if offsets is None else OffsetBase(base, offsets)


def tilt(
    probs: Float[np.ndarray, "S K R"], offsets: Float[np.ndarray, "S K"]
) -> Float[np.ndarray, "S K R"]:
    odds = np.maximum(probs, _FLOOR)
    odds *= np.exp(offsets - offsets.max(axis=1, keepdims=True)).astype(odds.dtype)[:, :, None]
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


@in_float64
def draw_of(base: BaseDraws, number: int) -> Float[np.ndarray, "N K"]:
    """Return one draw of σ as NumPy. For many calls, pass a base that is on the device."""
    return _compiled_draw()(base, number)


@functools.cache
def _compiled_draw() -> Callable[[BaseDraws, int], np.ndarray]:
    import jax

    return jax.jit(lambda base, number: base.draw(number))


@in_float64
def on_device(base: BaseDraws) -> Callable[[int], np.ndarray]:
    """Return `draw_of` for this base, which is copied to the device once."""
    import jax

    placed = jax.device_put(base)
    return lambda number: draw_of(placed, number)


def mean_probs(base: BaseDraws) -> Float[np.ndarray, "N K"]:
    """Return E[σ] over all draws."""
    (size, num_classes), numbers = base.shape, np.arange(base.num_draws)
    total = np.zeros((num_classes, size))
    for rows in blocks(size, 4096):
        part = base.on_rows(rows)
        for span in blocks(len(numbers), 2**20 // (num_classes * min(size, 4096))):
            total[:, rows] += part.at(numbers[span]).sum(axis=0, dtype=float)
    return total.T / len(numbers)
