"""Asking NumPyro's handlers about a site, and speaking up from inside traced code."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jaxtyping import Array, ArrayLike
from numpyro.primitives import apply_stack

from nebc_bayes._numerics import is_traced


class DependentDirichlet(dist.Distribution):
    """A site for labels that are drawn already. They are no data, and add nothing to a density."""

    support = dist.constraints.nonnegative_integer
    pytree_data_fields = ("drawn",)

    def __init__(self, drawn: ArrayLike) -> None:
        self.drawn = drawn
        super().__init__(event_shape=jnp.shape(drawn))

    def sample(self, key: Array | None, sample_shape: tuple = ()) -> Array:
        return jnp.broadcast_to(self.drawn, self.shape(sample_shape))

    def log_prob(self, value: ArrayLike, intermediates: list | None = None) -> Array:
        return 0.0 * jnp.sum(self.drawn)  # through this, `render_model` finds the site's parents


class Question(dict):
    """A sample site that every handler answers, and that no trace records.

    "value" is None unless a handler gave one. "obs" holds the value of `handlers.condition`, which
    a later `substitute` would replace, and "fresh" the copy that `handlers.do` sends on.
    """

    def __contains__(self, key: object) -> bool:
        return key != "name" and super().__contains__(key)  # a trace skips what has no name

    def __setitem__(self, key: str, value: Any) -> None:
        if key == "is_observed" and value:
            self.setdefault("obs", self["value"])
        if key == "infer":  # only `handlers.replay` replaces this
            self["replayed"] = True
        super().__setitem__(key, value)

    def copy(self) -> Self:
        self["fresh"] = type(self)(self)
        return self["fresh"]

    def answer(self) -> Any:
        return self["value"] if self["intermediates"] is None else None


def ask(name: str, **more: object) -> Question:
    """Show the handlers a sample site, and return what they make of it."""
    site = Question(type="sample", name=name, fn=DependentDirichlet(np.int32(0)), args=())
    site.update(kwargs={"rng_key": None, "sample_shape": ()}, value=None, scale=None, infer={})
    site.update(is_observed=False, intermediates=None, cond_indep_stack=[])
    site.update(more)
    apply_stack(site)
    return site


def supplied(name: str) -> Array | None:
    """Return the value that a handler holds for this name, such as a posterior draw."""
    return ask(name).answer()


def when(condition: Array, action: Callable[[], object]) -> Array:
    """Warn or raise if the condition holds. A traced one must be used, or nothing happens."""

    def act(holds: Any) -> Any:
        if np.any(holds):
            action()
        return holds

    if not is_traced(condition):
        return act(condition)
    return jax.lax.cond(
        condition,
        lambda: jax.pure_callback(act, condition, condition, vmap_method="expand_dims"),
        lambda: condition,
    )
