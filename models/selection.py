"""Who got a label? The class has a say, and so has one column.

    odds of a label = c · exp(u · h) / Σ_k q_k exp(−ψ_k),    ψ, u ~ Normal(0, 1.5²)

q is the law of the class on a labelled row, which a classifier learns from the labels. ψ turns it
into the law on an unlabelled row, q_k exp(−ψ_k), and so gives the classes' shares there.
"""

import jax
import numpy as np
from numpyro.infer import MCMC, NUTS
from scipy.special import expit, softmax

import nebc_bayes as nb

TILT, SLOPE = np.array([0.0, 1.5]), 0.8


def main(seed=0, size=1_500, num_samples=400):
    rng = np.random.default_rng(seed)
    q, age = softmax(rng.normal(0, 2.5, (size, 2)), axis=1), rng.normal(size=(size, 1))
    has_label = rng.random(size) < expit(SLOPE * age[:, 0] - np.log(q @ np.exp(-TILT)) - 2)

    mcmc = MCMC(
        NUTS(nb.selection_model), num_warmup=200, num_samples=num_samples, progress_bar=False
    )
    mcmc.run(jax.random.key(seed), has_label, probs=q, covariates=age, sd=1.5)
    draws = jax.device_get(mcmc.get_samples())

    def share(tilt):
        return softmax(np.log(q[~has_label]) - tilt, axis=1)[:, 1].mean()

    return {
        "the second class's log odds of a label": (TILT[1], np.diff(draws["tilt"])[:, 0]),
        "the column's": (SLOPE, draws["slopes"][:, 0]),
        "the second class's share": (share(TILT), np.array([*map(share, draws["tilt"])])),
    }


if __name__ == "__main__":
    for name, (true, draws) in main().items():
        print(f"{name}: true {true:.3g}, 90% interval {np.quantile(draws, [0.05, 0.95]).round(2)}")
