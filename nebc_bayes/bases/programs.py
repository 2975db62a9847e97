"""Bases written as NumPyro functions, whose parameters are sampled jointly with the labels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, Float
from numpyro import handlers

from nebc_bayes._checks import check_base_probs
from nebc_bayes.bases.graph_gp import VARIANCE_PRIORS, typical_temperature


def logistic_base(features: Float[Array, "N D"], num_classes: int) -> Float[Array, "N K"]:
    """Multinomial logistic regression, for features of about unit variance.

    scale ~ LogNormal(1, 0.7),  weights, intercept ~ Normal(0, 1),
    σ = softmax(scale × features @ weights / √D + intercept)
    """
    num_features = features.shape[1]
    scale = numpyro.sample("scale", dist.LogNormal(1.0, 0.7))
    weights = numpyro.sample(
        "weights", dist.Normal().expand((num_features, num_classes)).to_event()
    )
    intercept = numpyro.sample("intercept", dist.Normal().expand((num_classes,)).to_event())
    return jax.nn.softmax(scale * (features @ weights) / np.sqrt(num_features) + intercept)


@dataclass(frozen=True)
class BlockProgram:
    """Logistic regression on the graph features, with one log-normal scale for each block.

    The priors are those of the closed-form `graph_gp` base, on the scale of logits.
    """

    widths: tuple[tuple[str, int], ...]

    def __call__(self, features: Float[Array, "N D"], num_classes: int) -> Float[Array, "N K"]:
        names, widths = zip(*self.widths, strict=True)
        median, spread = np.array([VARIANCE_PRIORS[name] for name in names]).T
        typical = typical_temperature(num_classes) * np.sqrt(median / num_classes)
        scales = numpyro.sample("scales", dist.LogNormal(np.log(typical), spread / 2).to_event())
        shape = sum(widths), num_classes
        weights = numpyro.sample("weights", dist.Normal().expand(shape).to_event())
        return jax.nn.softmax(features @ (jnp.repeat(scales, np.array(widths))[:, None] * weights))


def check_program(
    program: Callable[[Any, int], Any], features: Any, num_rows: int, num_classes: int
) -> np.ndarray:
    """Try a base on the features, and return them as an array."""
    features = np.asarray(features, dtype=float)
    if features.shape[:1] != (num_rows,) or not np.isfinite(features).all():
        raise ValueError(
            f"features must be finite and have {num_rows} rows, as B does; got {features.shape}."
        )
    with jax.enable_x64(True):
        traced = handlers.trace(handlers.seed(program, 0))
        probs = np.asarray(traced(jnp.asarray(features), num_classes))
        sites = {name: site for name, site in traced.trace.items() if site["type"] == "sample"}
        if probs.shape != (num_rows, num_classes):
            raise ValueError(
                f"The base must return class probabilities of shape {(num_rows, num_classes)}, "
                f"got {probs.shape}."
            )
        check_base_probs(probs, num_rows)
        if (
            "alpha" in sites
            or not sites
            or any(s["fn"].support.is_discrete for s in sites.values())
        ):
            raise ValueError(
                "The base must sample at least one site, all continuous and none named 'alpha'. "
                "For a base with no parameters, use sample_posterior."
            )
        some = np.arange(num_rows)[:0:-2]
        try:
            again = handlers.replay(program, traced.trace)(jnp.asarray(features[some]), num_classes)
        except (TypeError, ValueError):
            again = None
    if np.shape(again) != probs[some].shape or not np.allclose(again, probs[some], atol=1e-6):
        raise ValueError(
            "The base must treat each row alone, because it is called on subsets of the rows. "
            "Standardise the features beforehand, and sample no parameter per row."
        )
    return features
