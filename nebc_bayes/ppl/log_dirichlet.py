"""Dirichlet draws in logarithms, which stay right at any concentration.

If G ~ Gamma(a + 1) and U is uniform, then log G + log(U) / a is the logarithm of a Gamma(a)
variable. A plain Dirichlet site clips its draws, and at a = 0.01 gives NUTS a wrong density.
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.special import gammaln, log_ndtr
from jaxtyping import Array, ArrayLike, Float


class StandardLogGamma(dist.Distribution):
    """√c (log G - log c) for G ~ Gamma(c): close to a standard normal for every c ≥ 1."""

    arg_constraints = {"concentration": dist.constraints.positive}
    support = dist.constraints.real

    def __init__(self, concentration: Array, *, validate_args: bool | None = None) -> None:
        self.concentration = concentration
        super().__init__(batch_shape=jnp.shape(concentration), validate_args=validate_args)

    def sample(self, key: Array | None, sample_shape: tuple = ()) -> Array:
        assert key is not None
        c = self.concentration
        return jnp.sqrt(c) * (jax.random.loggamma(key, c, self.shape(sample_shape)) - jnp.log(c))

    def log_prob(self, value: ArrayLike, intermediates: list | None = None) -> Array:
        c = self.concentration
        return log_gamma_density(c, jnp.divide(value, jnp.sqrt(c))) - jnp.log(c) / 2


def log_gamma_density(c: Array, shift: Array | float) -> Array:
    """Return the log density of log(G / c) at `shift`, for G ~ Gamma(c)."""
    # The normaliser's terms cancel at large c, where Stirling's series takes over.
    large = jnp.maximum(c, 100)
    direct = gammaln(c) - c * jnp.log(c) + c
    series = jnp.log(2 * np.pi / large) / 2 + 1 / 12 / large
    return c * (shift - jnp.expm1(shift)) - jnp.where(c < 100, direct, series)


def sample_log_dirichlet(name: str, concentration: Float[Array, "N K"]) -> Float[Array, "N K"]:
    """Return log Dirichlet(concentration) from two NumPyro sites that are near standard normal."""
    c = concentration + 1
    gamma = numpyro.sample(f"{name}_gamma", StandardLogGamma(c).to_event(1))
    uniform = numpyro.sample(f"{name}_uniform", dist.Normal().expand(c.shape).to_event(1))
    log_gamma = jnp.log(c) + gamma / jnp.sqrt(c) + log_ndtr(uniform) / concentration
    return jax.nn.log_softmax(log_gamma)
