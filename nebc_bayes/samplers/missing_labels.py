"""Joint draws of the missing labels, and counting among labels that share an atom."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from nebc_bayes.ddd.urn import Scalar, base_share
from nebc_bayes.samplers.categorical import follow_copies, quantile_class, take


def compact(labels: Int[Array, " N"], num_classes: int) -> Int[Array, " N"]:
    """Store a label in one byte where it fits."""
    return labels.astype(jnp.int8 if num_classes <= 127 else jnp.int16)


def rank_in_group(groups: Int[Array, " n"]) -> tuple[Int[Array, " n"], Int[Array, " n"]]:
    """Return the order that sorts items into groups, and each sorted item's rank in its group."""
    position = jnp.arange(len(groups), dtype=jnp.int32)
    ordered, order = jax.lax.sort_key_val(groups, position, is_stable=True)
    opens = ordered != jnp.roll(ordered, 1)
    return order, position - jax.lax.cummax(jnp.where(opens, position, 0))


def draw_from_urns(
    key: Array,
    z: Int[Array, " N"],
    y: Int[Array, " N"],
    base_probs: Float[Array, "N K"],
    alpha: Scalar,
) -> Int[Array, " N"]:
    """Draw p(y_U | z, y_L). On each atom the given labels fill the urn; the rest follow (17)."""
    given_first = jnp.argsort(y < 0, stable=True)
    order, rank = rank_in_group(z[given_first])
    rows = given_first[order]
    for_base, uniform = jax.random.uniform(key, (2, len(y)))
    fresh = jnp.where(y[rows] < 0, quantile_class(take(base_probs, z[rows]), uniform), y[rows])
    copies = (y[rows] < 0) & (for_base >= base_share(alpha, rank))
    back = 1 + jnp.minimum((uniform * rank).astype(jnp.int32), rank - 1)
    source = jnp.arange(len(y), dtype=jnp.int32) - jnp.where(copies, back, 0)
    return y.at[rows].set(fresh[follow_copies(source)])
