"""Draws of the base σ, held compactly and expanded one at a time.

Draw s of chain c has the number c × num_samples + s, and numbers wrap around, so a fixed base
is one draw. All three classes are pytrees and can be passed into `jit`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpyro import handlers

from nebc_bayes._numerics import blocks, in_float64


class TabulatedBase(NamedTuple):
    """σ written out."""

    probs: Float[np.ndarray, "draws N K"]

    @property
    def num_draws(self) -> int:
        return len(self.probs)

    def draw(self, number: Any) -> Float[Array, "N K"]:
        return jnp.asarray(self.probs)[number % self.num_draws]


class LinearBase(NamedTuple):
    """σ = softmax(features @ weights), with draws of the weights."""

    features: Float[np.ndarray, "N D"]
    weights: Float[np.ndarray, "draws D K"]

    @property
    def num_draws(self) -> int:
        return len(self.weights)

    def draw(self, number: Any) -> Float[Array, "N K"]:
        weights = jnp.asarray(self.weights)[number % self.num_draws]
        # With classes first, the product and the softmax both run along the long axis.
        logits = jnp.einsum("dk,nd->kn", weights, self.features, precision="highest")
        # The barrier stops XLA from computing the softmax again inside each of its uses.
        return jax.lax.optimization_barrier(jax.nn.softmax(logits, axis=0).T)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ProgramBase:
    """σ = program(features, K), with draws of the program's NumPyro sites."""

    features: Any
    sites: dict[str, Any]
    program: Callable[[Any, int], Array] = field(metadata={"static": True})
    num_classes: int = field(metadata={"static": True})

    @property
    def num_draws(self) -> int:
        return max(map(len, self.sites.values()), default=1)

    def draw(self, number: Any) -> Float[Array, "N K"]:
        values = {name: jnp.asarray(v)[number % self.num_draws] for name, v in self.sites.items()}
        return handlers.substitute(self.program, values)(self.features, self.num_classes)


BaseDraws = TabulatedBase | LinearBase | ProgramBase
Base = BaseDraws


@in_float64
def draw_of(base: Base, number: int) -> Any:
    """Return one draw of σ as NumPy. For many calls, pass a base that is on the device."""
    return _draw(base, number)


_draw = jax.jit(lambda base, number: base.draw(number))


@in_float64
def on_device(base: Base) -> Callable[[int], np.ndarray]:
    """Return `draw_of` for this base, which is copied to the device once."""
    placed = jax.device_put(base)
    return lambda number: draw_of(placed, number)


def mean_probs(base: Base) -> Float[np.ndarray, "N K"]:
    """Return E[σ] over all draws."""
    if isinstance(base, TabulatedBase):
        return base.probs.mean(axis=0)
    if isinstance(base, ProgramBase):
        draw = on_device(base)
        return np.asarray(sum(map(draw, range(base.num_draws)))) / base.num_draws
    num_draws, _, num_classes = base.weights.shape
    weights = base.weights.transpose(1, 2, 0).reshape(-1, num_classes * num_draws).astype(float)
    means = np.empty((len(base.features), num_classes))
    for rows in blocks(len(means), 2**18 // weights.shape[1]):
        logits = (base.features[rows] @ weights).reshape(-1, num_classes, num_draws)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        means[rows] = (odds / odds.sum(axis=1, keepdims=True)).mean(axis=2)
    return means
