"""The label model and the selection model in NumPyro, which the fast draws must match."""

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, Bool, Float, Int

from nebc_bayes.bases.held_out import LEAST_PROBABILITY
from nebc_bayes.calibration.priors import (
    PRIORS,
    SHARE_SPREADS,
    SPREAD_CHANCES,
    SPREAD_CHANCES_PER_CLASS,
)
from nebc_bayes.calibration.selection import INTERCEPT_SD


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
    unscored: float | Float[Array, " K"] = 0.0,
    recall_sds: Float[Array, " K"] | None = None,
    members: Bool[Array, "parents K"] | None = None,
) -> None:
    """Weigh experts and shift classes: σ_ik ∝ exp(Σ_e w_e f_eik + β_k).

    The sites are `weights` (w), `offsets` (β) and `carry_over` (log λ over its standard
    deviation). `shares` records the mean of σ over the unlabelled rows.

    Args:
        held_out_scores: f on the labelled rows: each expert's log probabilities without the label.
        y: those rows' class numbers.
        scores: f on the unlabelled rows.
        weight_prior: the prior of the vector w.
        power: on each label's likelihood. Labels that were picked by their features differ in it.
        per_class: whether the labels were picked per class, and so do not tell the shares.
        offset_sd: of the normal prior on each β_k.
        share_scale: the middle of the prior on τ, the sd of the log shares about equal ones, or
            under `per_class` about the labels' own.
        carry_over_sd: of log λ. The unlabelled rows take π (σ / π)^λ, with π the mean of σ.
        pooled: the classes that τ covers. A fit leaves out those with no label.
        unscored: each class's sum of powers over further labels, which have no held-out score.
        recall_sds: of each class's further offset on the unlabelled rows, the site `recall`.
        members: the classes under each parent. In `y` and `unscored`, parents come after classes.
    """
    size = scores.shape[2]
    w = numpyro.sample("weights", weight_prior)
    beta = numpyro.sample("offsets", dist.Normal(0, offset_sd).expand([size]).to_event())
    logits = jnp.einsum("e,enk->nk", w, scores) + beta

    log_shares = jnp.log(jax.nn.softmax(logits).mean(axis=0) + LEAST_PROBABILITY)
    covers = jnp.eye(size) if members is None else jnp.vstack([jnp.eye(size), members])
    unscored = jnp.broadcast_to(unscored, len(covers))
    scored = jnp.zeros(len(covers)).at[y].add(power)
    counts = (scored + unscored) / covers.sum(axis=1) @ covers
    gaps = (log_shares - per_class * jnp.log(counts + 0.5))[pooled] / share_scale
    # Only the gaps' differences count, so they have one dimension less. τ is summed out.
    by_spread = dist.Normal(gaps.mean(), SHARE_SPREADS[:, None]).log_prob(gaps).sum(axis=1)
    chances = jnp.where(per_class, SPREAD_CHANCES_PER_CLASS, SPREAD_CHANCES)
    numpyro.factor("pooling", jax.nn.logsumexp(by_spread, b=chances * SHARE_SPREADS))

    held_out = jax.nn.softmax(jnp.einsum("e,enk->nk", w, held_out_scores) + beta)
    log_likelihood = jnp.log((held_out * covers[y]).sum(axis=1) + LEAST_PROBABILITY)
    of_shares = jnp.where(per_class, -scored, unscored) @ jnp.log(covers @ jnp.exp(log_shares))
    numpyro.factor("labels", jnp.sum(power * log_likelihood) + of_shares)

    carry_over = jnp.exp(carry_over_sd * numpyro.sample("carry_over", dist.Normal()))
    carried = log_shares + carry_over * (logits - log_shares)
    if recall_sds is not None:
        noise = recall_sds * numpyro.sample("recall", dist.Normal().expand([size]).to_event())
        for under in () if members is None else members[jnp.argsort(members.sum(axis=1))]:
            moved = jax.nn.logsumexp(noise, b=jax.nn.softmax(log_shares, where=under))
            noise -= jnp.where(per_class, 0, under * moved)
        carried += noise
    numpyro.deterministic("shares", jax.nn.softmax(carried).mean(axis=0))


def selection_model(
    has_label: Bool[Array, " N"],
    *,
    probs: Float[Array, "N K"] | None = None,
    covariates: Float[Array, "N D"] | None = None,
    sd: float = 1.0,
    power: float | Float[Array, " N"] = 1.0,
) -> None:
    """Say who gets a label: the odds are c · exp(u · h) / Σ_k q_k exp(−ψ_k).

    The sites are `intercept` (log c), `tilt` (ψ) and `slopes` (u). With neither `probs` nor
    `covariates`, the labels are a random sample.

    Args:
        has_label: whether each row has one.
        probs: q, the law of a row's class if it has a label. With it, the class has a say.
        covariates: h, as z-scores. With them, the scores or the columns have a say.
        sd: of the normal prior on each ψ_k and u_d.
        power: on each row's likelihood.
    """
    share = jnp.average(has_label, weights=jnp.broadcast_to(power, has_label.shape))
    log_odds = numpyro.sample("intercept", dist.Normal(jnp.log(share / (1 - share)), INTERCEPT_SD))
    if probs is not None:
        psi = numpyro.sample("tilt", dist.Normal(0, sd).expand([probs.shape[1]]).to_event())
        log_odds -= jnp.log(probs @ jnp.exp(-psi))
    if covariates is not None:
        u = numpyro.sample("slopes", dist.Normal(0, sd).expand([covariates.shape[1]]).to_event())
        log_odds += covariates @ u
    with numpyro.plate("rows", len(has_label)), numpyro.handlers.scale(scale=power):
        numpyro.sample("has_label", dist.Bernoulli(logits=log_odds), obs=has_label)
