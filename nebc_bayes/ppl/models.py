"""The dependent Dirichlet distribution as NumPyro models.

Both take y as (N,) class numbers with -1 for an unlabelled row, as (N, K) counts of each row's
labels, or as None to draw every label from the prior.
"""

from typing import NoReturn

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import scipy.sparse as sp
from jaxtyping import Array, ArrayLike, Float, Int

from nebc_bayes._checks import check_alpha, check_base_probs, check_walk
from nebc_bayes._numerics import is_traced
from nebc_bayes._types import MatrixLike
from nebc_bayes.ddd.observed import listed, read_given
from nebc_bayes.ddd.urn import Scalar
from nebc_bayes.ppl.handlers import ask, when
from nebc_bayes.ppl.log_dirichlet import sample_log_dirichlet
from nebc_bayes.samplers.counts import concentration


def ddd_model(
    B: Float[ArrayLike, "N N"],
    sigma: Float[ArrayLike, "N K"],
    y: Int[ArrayLike, "N ..."] | None = None,
    alpha: Scalar = 1.0,
) -> Int[Array, " N"]:
    """The generative model, equations (15) and (16):

        g*_j ~ Dirichlet(α σ_j),    z_i ~ Categorical(b_i),    y_i ~ Categorical(g*_{z_i})

    Its sites are `g_star`, `z` and `y`. With partly observed labels, `y` joins `y_observed`, for
    the labelled rows, and `y_missing`, for the others; y must then be a concrete array. With
    counts, each label beyond a row's first adds an entry to `z` and `y_observed`, and `y` holds
    each row's commonest label.
    """
    walk, base_probs = _checked(B, sigma, y, alpha)
    size = len(walk)
    if y is not None:
        given, counts = read_given(y, *base_probs.shape)
        if repeats := listed(given, counts).repeats():
            walk, given = jnp.vstack([walk, walk[repeats.rows]]), np.append(given, repeats.classes)
    with numpyro.plate("atoms", len(base_probs)):
        g_star = _sample_atoms(alpha, base_probs)
    with numpyro.plate("rows", len(walk)):
        z = numpyro.sample("z", dist.Categorical(walk))
        if y is None:
            return jnp.asarray(numpyro.sample("y", dist.Categorical(g_star[z])))

    labels = jnp.asarray(given, dtype=int)
    for site, rows in ("y_observed", given >= 0), ("y_missing", given < 0):
        if rows.any():
            with numpyro.plate(f"{site}_rows", int(rows.sum())):
                observed = labels[rows] if site == "y_observed" else None
                drawn = numpyro.sample(site, dist.Categorical(g_star[z[rows]]), obs=observed)
            labels = labels.at[rows].set(drawn)
    return jnp.asarray(numpyro.deterministic("y", labels[:size]))


def relaxed_model(
    B: Float[ArrayLike, "N N"],
    sigma: Float[ArrayLike, "N K"],
    y: Int[ArrayLike, "N ..."] | None = None,
    alpha: Scalar = 1.0,
) -> Float[Array, "N K"]:
    """The same model with z summed out, equations (12) and (13), for NUTS:

        g*_j ~ Dirichlet(α σ_j),    g_i = Σ_j b_ij g*_j,    y_i ~ Categorical(g_i)

    It records `g_star` and `g`, and returns g. The site `y` ignores unlabelled rows. With counts
    it is Multinomial(g_i).
    """
    walk, base_probs = _checked(B, sigma, y, alpha)
    if not is_traced(alpha) and alpha == 0:
        raise ValueError("The relaxed model is not continuous at alpha=0. Use ddd_model there.")
    with numpyro.plate("atoms", len(base_probs)):
        g_star = relaxed_atoms(alpha, base_probs)
    g = jnp.asarray(numpyro.deterministic("g", walk @ g_star))
    labels = None if y is None else jnp.asarray(y.toarray() if sp.issparse(y) else y, dtype=int)  # type: ignore[union-attr]
    with numpyro.plate("rows", len(walk)):
        observe_labels(g, labels)
    return g


def relaxed_atoms(
    alpha: Scalar, base_probs: Float[Array, "N K"], name: str = "g_star"
) -> Float[Array, "N K"]:
    """Sample g* ~ Dirichlet(α σ) in coordinates that suit NUTS, and record it."""
    if not is_traced(alpha) and alpha == np.inf:
        return jnp.asarray(numpyro.deterministic(name, base_probs))
    if is_traced(alpha) and ask(f"{name}_gamma", fn=dist.Normal()).get("replayed"):
        alpha = _not_by_a_guide(alpha)
    log_g_star = sample_log_dirichlet(name, concentration(base_probs, alpha))
    return jnp.asarray(numpyro.deterministic(name, jnp.exp(log_g_star)))


@jax.custom_jvp
def _not_by_a_guide(alpha: Array) -> Array:
    """Pass α on, unless it is differentiated. Only SVI does that to a replayed model."""
    return alpha


@_not_by_a_guide.defjvp
def _refuse_guide(*_: object) -> NoReturn:
    raise ValueError(
        "SVI cannot learn alpha here: a guide that misses how the atoms depend on alpha puts it "
        "several times too high. Fix alpha, or sample with DDDGibbs(NUTS(model))."
    )


def observe_labels(g: Float[Array, "N K"], y: Int[Array, "N ..."] | None) -> None:
    """Sample the site `y` from g, and condition on counts or on the entries that are not -1."""
    logits = floored_log(g)
    labels = dist.Categorical(logits=logits)
    if y is None:
        numpyro.sample("y", labels)
    elif y.ndim == 2:
        numpyro.sample("y", dist.Multinomial(y.sum(axis=1), logits=logits), obs=y)
    else:
        numpyro.sample("y", labels.mask(y >= 0), obs=jnp.maximum(y, 0))


def floored_log(probs: Array) -> Array:
    return jnp.log(jnp.maximum(probs, jnp.finfo(probs.dtype).tiny))


def _sample_atoms(alpha: Scalar, base_probs: Array) -> Array:
    if not is_traced(alpha) and alpha == np.inf:
        return jnp.asarray(numpyro.deterministic("g_star", base_probs))
    if not is_traced(alpha) and alpha == 0:
        corner = numpyro.sample("corner", dist.Categorical(base_probs))
        corners = jax.nn.one_hot(corner, base_probs.shape[1])
        return jnp.asarray(numpyro.deterministic("g_star", corners))
    return jnp.asarray(numpyro.sample("g_star", Dirichlet(concentration(base_probs, alpha))))


class Dirichlet(dist.Dirichlet):
    """NumPyro's Dirichlet, which refuses to score where the clipping of its draws matters."""

    def log_prob(self, value: ArrayLike, intermediates: list | None = None) -> Array:
        tiny = jnp.finfo(jnp.result_type(value, float)).tiny
        # A sampler that moves the value meets the clipping if over 1% of the mass lies beyond it.
        often = (self.concentration * np.log(tiny) > np.log(0.01)).any()
        clipped = often if is_traced(value) else (jnp.asarray(value) <= tiny).any()
        return jnp.where(when(clipped, _refuse_density), jnp.nan, super().log_prob(value))


def _refuse_density() -> NoReturn:
    raise ValueError(
        "ddd_model has no reliable density at so small an α σ, as floating point clips g_star. "
        "Score relaxed_model, or sample dependent_dirichlet with DDDGibbs."
    )


def _checked(B: MatrixLike, sigma: ArrayLike, y: ArrayLike | None, alpha: Scalar) -> tuple:
    """Check whatever is concrete. Traced values, such as a learned σ, pass through."""
    if not is_traced(B):
        B = check_walk(B).toarray()
    if not is_traced(sigma):
        sigma = check_base_probs(sigma, np.shape(B)[0])
    if np.ndim(sigma) != 2:
        raise ValueError(f"The models take one sigma of shape (N, K), got {np.shape(sigma)}.")
    if y is not None and not is_traced(y):
        read_given(y, *np.shape(sigma))
    if not is_traced(alpha):
        check_alpha(alpha)  # type: ignore[arg-type]
    return jnp.asarray(B), jnp.asarray(sigma)
