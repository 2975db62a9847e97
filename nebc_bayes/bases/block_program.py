"""The `graph_gp` base as a NumPyro function, for the joint sampler."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, Float


@dataclass(frozen=True)
class BlockProgram:
    """Logistic regression on the graph features, with one log-normal scale for each block."""

    widths: tuple[int, ...]
    medians: tuple[float, ...]
    spreads: tuple[float, ...]  # of the logarithms

    def __call__(self, features: Float[Array, "N D"], num_classes: int) -> Float[Array, "N K"]:
        prior = dist.LogNormal(np.log(self.medians), np.array(self.spreads)).to_event()
        scales = jnp.repeat(numpyro.sample("scales", prior), np.array(self.widths))
        shape = sum(self.widths), num_classes
        weights = numpyro.sample("weights", dist.Normal().expand(shape).to_event())
        return jax.nn.softmax(features @ (scales[:, None] * weights))
