"""Draws of the base σ, held compactly and expanded a few at a time.

Draw s of chain c has the number c × num_samples + s, and numbers wrap around, so a fixed base
is one draw.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
from jaxtyping import Float, Int

from nebc_bayes._numerics import in_float64
from nebc_bayes.bases.pooled import PooledBase
from nebc_bayes.observations.record import Observations

if TYPE_CHECKING:
    from jaxtyping import Array

RowChoice = slice | np.ndarray
ALL = slice(None)
FLOOR = 1e-30  # lets an offset raise a class that the base rules out everywhere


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
    """σ written out: a line for each row, or a few lines that rows share."""

    probs: Float[np.ndarray, "draws lines K"]
    line: Int[np.ndarray, " N"] | None = None

    @property
    def num_draws(self) -> int:
        return len(self.probs)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.probs.shape[1:] if self.line is None else (len(self.line), self.probs.shape[2])

    def draw(self, number: int | Array) -> Float[Array, "N K"]:
        import jax.numpy as jnp

        lines = jnp.asarray(self.probs)[number % self.num_draws]
        return lines if self.line is None else lines[self.line]

    def at(self, numbers: np.ndarray, rows: RowChoice = ALL) -> Float[np.ndarray, "S K R"]:
        if self.line is not None:
            return self.probs[numbers % self.num_draws][:, self.line[rows]].swapaxes(1, 2)
        return self.probs[:, rows][numbers % self.num_draws].swapaxes(1, 2)

    def on_rows(self, rows: RowChoice) -> "TabulatedBase":
        if self.line is not None:
            return self._replace(line=self.line[rows])
        return TabulatedBase(self.probs[:, rows])


class Calibration(NamedTuple):
    """Draws of the experts' weights w and of the class offsets β."""

    weights: Float[np.ndarray, "draws E"]
    offsets: Float[np.ndarray, "draws K"]
    shared_errors: Float[np.ndarray, "draws K"] | None = None  # ε ρ, if votes go unchecked
    by_batch: Float[np.ndarray, "draws B K"] | None = None  # further offsets


class OffsetBase(NamedTuple):
    """σ_jk^w exp(β_k), renormalised: another base, taken as the only expert."""

    base: "BaseDraws"
    calibration: Calibration

    @property
    def num_draws(self) -> int:
        return max(len(self.calibration.offsets), self.base.num_draws)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.base.shape

    def draw(self, number: int | Array) -> Float[Array, "N K"]:
        import jax
        import jax.numpy as jnp

        probs = self.base.draw(number)
        power, offset = (jnp.asarray(x, probs.dtype)[number % len(x)] for x in self.calibration[:2])
        logits = jnp.maximum(power, 0) * jnp.log(jnp.maximum(probs, FLOOR)) + offset[None]
        return jax.lax.optimization_barrier(jax.nn.softmax(logits, axis=1))

    def at(self, numbers: np.ndarray, rows: RowChoice = ALL) -> Float[np.ndarray, "S K R"]:
        power, offsets = (part[numbers % len(part)] for part in self.calibration[:2])
        probs = np.maximum(self.base.at(numbers, rows), FLOOR)
        # A negative power would make the classes that the base rules out certain.
        return shifted(probs ** power.clip(0)[:, :, None].astype(probs.dtype), offsets)

    def on_rows(self, rows: RowChoice) -> BaseDraws:
        return OffsetBase(self.base.on_rows(rows), self.calibration)


class BatchedBase(NamedTuple):
    """σ_jk exp(t_bk), renormalised, where b is the batch of row j, or its coarse label."""

    base: "BaseDraws"
    odds: Float[np.ndarray, "draws K B"]  # exp(t)
    batch: Int[np.ndarray, " N"]

    @property
    def num_draws(self) -> int:
        return max(len(self.odds), self.base.num_draws)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.base.shape

    def draw(self, number: int | Array) -> Float[Array, "N K"]:
        import jax.numpy as jnp

        odds = jnp.asarray(self.odds)[number % len(self.odds)].T[self.batch]
        odds *= jnp.maximum(self.base.draw(number), FLOOR)
        return odds / odds.sum(axis=1, keepdims=True)

    def at(self, numbers: np.ndarray, rows: RowChoice = ALL) -> Float[np.ndarray, "S K R"]:
        odds = self.odds[numbers % len(self.odds)].take(self.batch[rows], axis=2)
        odds *= np.maximum(self.base.at(numbers, rows), FLOOR)
        odds /= odds.sum(axis=1, keepdims=True)
        return odds

    def on_rows(self, rows: RowChoice) -> BaseDraws:
        return BatchedBase(self.base.on_rows(rows), self.odds, self.batch[rows])


class DilutedBase(NamedTuple):
    """(1 − ε) σ + ε ρ: a base that says nothing on a drawn share ε of the rows."""

    base: "BaseDraws"
    errors: Float[np.ndarray, "draws K"]  # ε ρ

    @property
    def num_draws(self) -> int:
        return max(len(self.errors), self.base.num_draws)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.base.shape

    def draw(self, number: int | Array) -> Float[Array, "N K"]:
        import jax.numpy as jnp

        errors = jnp.asarray(self.errors)[number % len(self.errors)]
        return (1 - errors.sum()) * self.base.draw(number) + errors[None]

    def at(self, numbers: np.ndarray, rows: RowChoice = ALL) -> Float[np.ndarray, "S K R"]:
        errors = self.errors[numbers % len(self.errors), :, None]
        return (1 - errors.sum(axis=1, keepdims=True)) * self.base.at(numbers, rows) + errors

    def on_rows(self, rows: RowChoice) -> BaseDraws:
        return self._replace(base=self.base.on_rows(rows))


def calibrated(
    base: BaseDraws, calibration: Calibration | None, batch: np.ndarray | None = None
) -> BaseDraws:
    if calibration is None:
        return base
    weights, offsets, errors, by_batch = calibration
    if isinstance(base, PooledBase):
        base = base._replace(coefs=base.coefs._replace(weights=weights, offsets=offsets))
    else:
        base = OffsetBase(base, Calibration(weights, offsets))
    if by_batch is not None and batch is not None:
        base = BatchedBase(base, np.exp(by_batch.clip(-20, 20)).swapaxes(1, 2).copy(), batch)
    return base if errors is None else DilutedBase(base, errors)


def of_fitted_rows(
    base: BaseDraws, calibration: Calibration | None, observed: Observations
) -> BaseDraws:
    """Return σ, in which a row whose label names a parent has only that parent's classes."""
    sigma, size = calibrated(base, calibration, observed.batch), len(observed.classes)
    if not observed.coarse.any():
        return sigma
    allowed = np.vstack([np.ones(size), observed.covers[size:]]).T.astype(np.float32)
    return BatchedBase(sigma, allowed[None], np.maximum(observed.named - size + 1, 0))


def shifted(
    probs: Float[np.ndarray, "S K R"], offsets: Float[np.ndarray, "S K"]
) -> Float[np.ndarray, "S K R"]:
    odds = np.maximum(probs, FLOOR)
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
