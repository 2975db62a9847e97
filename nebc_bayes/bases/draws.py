"""Draws of the base σ, held compactly and expanded a few at a time.

Draw s of chain c has the number c × num_samples + s, and numbers wrap around, so a fixed base
is one draw.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Float, Int

from nebc_bayes._numerics import blocks, in_float64, one_blas_thread, thread_map
from nebc_bayes.bases.pooled import PooledBase
from nebc_bayes.observations.record import Observations

if TYPE_CHECKING:
    from jaxtyping import Array

RowChoice = slice | np.ndarray
ALL = slice(None)
FLOOR = 1e-30  # lets an offset raise a class that the base rules out everywhere
_ROWS = 1024  # at a time
_IN_CACHE = 2**18  # numbers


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
    """Another base as the only expert: (1 − ε) σ' + ε ρ, with σ'_jk ∝ σ_jk^w exp(β_k + t_bk).

    b is the batch of row j. Without weights, w is 1.
    """

    base: "BaseDraws"
    calibration: Calibration
    batch: Int[np.ndarray, " N"] | None = None

    @property
    def num_draws(self) -> int:
        return max(len(self.calibration.offsets), self.base.num_draws)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.base.shape

    def draw(self, number: int | Array) -> Float[Array, "N K"]:
        import jax
        import jax.numpy as jnp

        probs = self._moved(self.base.draw(number).T[None], jnp.atleast_1d(number), ALL, jnp)
        return jax.lax.optimization_barrier(probs[0].T)

    def at(self, numbers: np.ndarray, rows: RowChoice = ALL) -> Float[np.ndarray, "S K R"]:
        return self._moved(self.base.at(numbers, rows), numbers, rows, np)

    def on_rows(self, rows: RowChoice) -> BaseDraws:
        batch = None if self.batch is None else self.batch[rows]
        return OffsetBase(self.base.on_rows(rows), self.calibration, batch)

    def _moved(self, probs: Any, numbers: Any, rows: RowChoice, xp: Any) -> Any:
        """Apply these draws of the calibration to (S, K, R) probabilities, in NumPy or in JAX."""

        def drawn(part: np.ndarray | None) -> Any:
            return part if part is None else xp.asarray(part, probs.dtype)[numbers % len(part)]

        power, offsets, errors, by_batch = map(drawn, self.calibration)
        odds, logits = xp.maximum(probs, FLOOR), offsets[:, :, None]
        if power.size:  # A negative power would make the classes that the base rules out certain.
            odds = xp.maximum(odds ** power.clip(0)[:, :, None], FLOOR)
        if self.batch is not None:
            logits = logits + by_batch.swapaxes(1, 2)
        factors = xp.exp(logits - logits.max(axis=1, keepdims=True))
        odds *= factors if self.batch is None else factors.take(self.batch[rows], axis=2)
        odds /= odds.sum(axis=1, keepdims=True)
        if errors is None:
            return odds
        return (1 - errors.sum(axis=1))[:, None, None] * odds + errors[:, :, None]


def calibrated(
    base: BaseDraws, calibration: Calibration | None, batch: np.ndarray | None = None
) -> BaseDraws:
    if calibration is None:
        return base
    weights, offsets, errors, by_batch = calibration
    batch = None if by_batch is None else batch
    if not isinstance(base, PooledBase):
        return OffsetBase(base, calibration, batch)
    base = base._replace(coefs=base.coefs._replace(weights=weights, offsets=offsets))
    rest = calibration._replace(weights=weights[:1, :0], offsets=0 * offsets)
    return base if errors is None and batch is None else OffsetBase(base, rest, batch)


def of_fitted_rows(
    base: BaseDraws, calibration: Calibration | None, observed: Observations
) -> BaseDraws:
    """Return σ, in which a row whose label names a parent has only that parent's classes."""
    sigma, size = calibrated(base, calibration, observed.batch), len(observed.classes)
    if not observed.coarse.any():
        return sigma
    barred = np.where(np.vstack([np.ones(size), observed.covers[size:]]), 0, -np.inf)
    by_parent = Calibration(np.zeros((1, 0)), np.zeros((1, size)), by_batch=barred[None])
    return OffsetBase(sigma, by_parent, np.maximum(observed.named - size + 1, 0))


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


class BaseMoments(NamedTuple):
    mean: Float[np.ndarray, "N K"]
    variance: Float[np.ndarray, "N K"]


def base_moments(base: BaseDraws, count: int | None = None) -> BaseMoments:
    """Average over all draws, or over the first `count`."""
    (size, num_classes), numbers = base.shape, np.arange(count or base.num_draws)
    moments = BaseMoments(*np.empty((2, size, num_classes)))

    def fill(rows: slice) -> None:
        part = base.on_rows(rows)
        total, squares = np.zeros((2, num_classes, rows.stop - rows.start))
        # Summing a few draws at a time keeps float32 accurate, as well as in the cache.
        for span in blocks(len(numbers), min(_IN_CACHE // total.size, 128)):
            probs = part.at(numbers[span])
            total += probs.sum(axis=0)
            squares += np.einsum("skr,skr->kr", probs, probs)
        mean = total.T / len(numbers)
        moments.mean[rows] = mean
        moments.variance[rows] = np.maximum(squares.T / len(numbers) - mean**2, 0)

    spans = blocks(size, int(np.clip(_IN_CACHE // (4 * num_classes), 128, _ROWS)))
    with one_blas_thread():
        thread_map(fill, spans, "Averaging the base")
    return moments
