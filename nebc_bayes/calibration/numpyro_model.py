"""The label model as a NumPyro program. It is the definition that the fast draws must match."""

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, Float, Int

from nebc_bayes.bases.held_out import LEAST_PROBABILITY
from nebc_bayes.calibration.priors import PRIORS


def label_model(
    held_out_scores: Float[Array, "E n K"],
    y: Int[Array, " n"],
    scores: Float[Array, "E N K"],
    weight_prior: dist.Distribution,
    *,
    power: float | Float[Array, " n"] = PRIORS.power,
    per_class: bool = False,
    offset_sd: float = PRIORS.offset_sd,
    share_scale: float = PRIORS.share_scale,
    carry_over_sd: float = 0.0,
    pooled: Int[Array, " P"] | slice = slice(None),
) -> None:
    """Weigh experts and shift classes: σ_ik ∝ exp(Σ_e w_e f_eik + β_k).

    The sites are `weights` (w), `offsets` (β) and `carry_over` (log λ over its standard
    deviation). `shares` records the mean of σ over the unlabelled rows.

    Args:
        held_out_scores: f on the labelled rows: each expert's log probabilities without the label.
        y: those rows' class numbers.
        scores: f on the unlabelled rows.
        weight_prior: the prior of the vector w.
        power: on each label's likelihood.
        per_class: whether the labels were picked per class, and so do not tell the shares.
        offset_sd: of the normal prior on each β_k.
        share_scale: of the Cauchy factor on the log shares' distances from their mean.
        carry_over_sd: of log λ. The unlabelled rows take π (σ / π)^λ, with π the mean of σ.
        pooled: the classes that the Cauchy factor covers. A fit leaves out those with no label.
    """
    size = scores.shape[2]
    w = numpyro.sample("weights", weight_prior)
    beta = numpyro.sample("offsets", dist.Normal(0, offset_sd).expand([size]).to_event())
    logits = jnp.einsum("e,enk->nk", w, scores) + beta

    log_shares = jnp.log(jax.nn.softmax(logits).mean(axis=0) + LEAST_PROBABILITY)
    count, variance = len(log_shares[pooled]), log_shares[pooled].var()
    numpyro.factor("pooling", -count / 2 * jnp.log1p(count * variance / share_scale**2))

    held_out = jax.nn.softmax(jnp.einsum("e,enk->nk", w, held_out_scores) + beta)
    log_likelihood = jnp.log(held_out[jnp.arange(len(y)), y] + LEAST_PROBABILITY)
    if per_class:
        log_likelihood -= log_shares[y]
    numpyro.factor("labels", jnp.sum(power * log_likelihood))

    carry_over = jnp.exp(carry_over_sd * numpyro.sample("carry_over", dist.Normal()))
    carried = jax.nn.softmax(log_shares + carry_over * (logits - log_shares))
    numpyro.deterministic("shares", carried.mean(axis=0))
