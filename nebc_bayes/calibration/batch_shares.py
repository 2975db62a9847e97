"""Each batch has class shares of its own, through offsets t_b on top of the label model's.

    π_b ∝ π exp(t_b),      likelihood of an unlabelled row = Σ_k σ_ik π_bk / π_k

σ are the probabilities under the shares π (Saerens, Latinne and Decaestecker, 2002). Those are the
shares of all unlabelled rows, or the labels' own where they are mostly of other batches. Random
labels in a batch count as draws from π_b. Each draw of the label model gets its own t_b, by one
Newton step from the mode, with Laplace's noise.
"""

import numpy as np
from jaxtyping import Float
from scipy.special import logsumexp, softmax

from nebc_bayes.bases.softmax import SoftmaxRegression
from nebc_bayes.calibration.priors import BATCH_SDS

_ROWS_A_CLASS = 30  # A slight misfit would overturn the shares, so no more than these count.
_STEPS = 15


def draw_batch_offsets(
    batches: dict[int, tuple[SoftmaxRegression, int]],
    reference: SoftmaxRegression | None,
    thetas: Float[np.ndarray, "S P"],
    labels: Float[np.ndarray, "B K"],
    errors: Float[np.ndarray, " B"],
    rng: np.random.Generator,
) -> Float[np.ndarray, "S B K"]:
    """`batches` has, for each that is not labelled whole, some of its rows and how many there are.

    The `reference` rows have the shares π, or else the batches together do. `errors` are the sds
    of what the shifts' own errors leave in each logit.
    """
    offsets = errors[:, None] * rng.standard_normal((len(thetas), *labels.shape))
    size, parts = labels.shape[1], list(batches.values()) if reference is None else [(reference, 1)]
    means = (count * rows.probabilities(thetas).mean(axis=2) for rows, count in parts)
    log_shares = np.log(sum(means) / max(sum(count for _, count in parts), 1) + 1e-6)
    for batch, (rows, count) in batches.items() if reference or len(batches) > 1 else ():
        own = thetas.copy()
        own[:, -size:] += offsets[:, batch]
        offsets[:, batch] += draw_tilts(
            rows.probabilities(own), log_shares, count, labels[batch], rng
        )
    return offsets.clip(-20, 20).astype(np.float32)


def draw_tilts(
    probs: Float[np.ndarray, "S K R"],
    log_shares: Float[np.ndarray, "S K"],
    count: int,
    labels: Float[np.ndarray, " K"],
    rng: np.random.Generator,
) -> Float[np.ndarray, "S K"]:
    """Draw the t of a batch of `count` rows, with the prior's sd drawn by its evidence."""
    worth = 1 / (1 / count + 1 / (_ROWS_A_CLASS * len(labels)))
    mean, usual = probs.mean(axis=0) + 1e-9, logsumexp(log_shares, axis=0, b=1 / len(probs))

    def slopes(probs: np.ndarray, log_shares: np.ndarray, t: np.ndarray, sd: float) -> tuple:
        members = (probs + 1e-9) * np.exp(t, dtype=probs.dtype)[:, None]
        members /= members.sum(axis=-2, keepdims=True)
        shares = softmax(log_shares + t, axis=-1)
        slope = worth * (members.mean(axis=-1) - shares) + labels - labels.sum() * shares
        return slope - t / sd**2, members, shares

    modes, curvatures, evidence = [], [], []
    for sd in BATCH_SDS:
        t = np.zeros(len(labels))
        for _ in range(_STEPS):
            slope, members, shares = slopes(mean, usual, t, sd)
            curvature = worth * np.cov(members, bias=True) + np.eye(len(t)) / sd**2
            curvature += labels.sum() * (np.diag(shares) - np.outer(shares, shares))
            t = t + np.linalg.solve(curvature, slope).clip(-1, 1)
        fit = worth * (np.log(np.exp(t) @ mean).mean() - logsumexp(usual + t))
        fit += labels @ np.log(softmax(usual + t)) - t @ t / sd**2 / 2
        evidence.append(fit - np.linalg.slogdet(curvature * sd**2)[1] / 2)
        modes.append(t)
        curvatures.append(curvature)
    drawn = np.zeros(log_shares.shape)
    chosen = rng.choice(len(modes), len(probs), p=softmax(evidence))
    for case in np.unique(chosen):
        these, covariance = chosen == case, np.linalg.inv(curvatures[case])
        slope = slopes(probs[these], log_shares[these], modes[case], BATCH_SDS[case])[0]
        noise = rng.multivariate_normal(modes[case], covariance, these.sum(), method="cholesky")
        drawn[these] = noise + (slope @ covariance).clip(-2, 2)
    return drawn
