"""The default's label model, on two experts whose scores are given.

    σ_ik ∝ exp(Σ_e w_e f_eik + β_k),    w ~ Normal(0.5, 1),    β ~ Normal(0, s²)

Forty rows of each class are labelled, so the labels' counts say nothing of the classes' shares.
The likelihood of a case-control study recovers those from the unlabelled rows' scores.
"""

import jax
import numpy as np
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

import nebc_bayes as nb

SHARES = np.array([0.6, 0.25, 0.15])
STRENGTHS = 2.0, 1.2


def scores_of(classes, rng):
    """Return each expert's log likelihoods. The first overstates its own by a factor of two."""
    first, second = (s * rng.normal(s * np.eye(3)[classes]) for s in STRENGTHS)
    return np.array([2 * first, second])


def main(seed=0, size=500, num_samples=400):
    rng = np.random.default_rng(seed)
    y, truth = np.repeat(np.arange(3), 40), rng.choice(3, size, p=SHARES)
    weight_prior = dist.Normal(np.full(2, 0.5), 1).to_event()

    mcmc = MCMC(NUTS(nb.label_model), num_warmup=200, num_samples=num_samples, progress_bar=False)
    # These scores never saw a label, so each label counts in full.
    arguments = scores_of(y, rng), y, scores_of(truth, rng), weight_prior
    mcmc.run(jax.random.key(seed), *arguments, power=1.0, per_class=True)
    draws = jax.device_get(mcmc.get_samples())
    return {
        "the weight of the expert that is too sure": (0.5, draws["weights"][:, 0]),
        "the weight of the calibrated one": (1.0, draws["weights"][:, 1]),
        "the share of the largest class": (np.mean(truth == 0), draws["shares"][:, 0]),
        "the share of the smallest": (np.mean(truth == 2), draws["shares"][:, 2]),
    }


if __name__ == "__main__":
    for name, (true, draws) in main().items():
        print(f"{name}: true {true:.3g}, 90% interval {np.quantile(draws, [0.05, 0.95]).round(2)}")
