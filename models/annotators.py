"""Several annotators, each with a confusion matrix of its own. No true label is ever seen.

    confusion_ak ~ Dirichlet(1, and 4 on class k),    y ~ DDD(B, σ, α),
    report_ai ~ Categorical(confusion_{a, y_i})

The prior's lean to the diagonal, and a start at its median, keep the classes from swapping names.
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.infer import MCMC, NUTS, init_to_median
from scipy.special import softmax
from sklearn.neighbors import kneighbors_graph

import nebc_bayes as nb

ALPHA = 1.0
CONFUSION = np.array(
    [
        [[0.9, 0.05, 0.05], [0.05, 0.9, 0.05], [0.05, 0.05, 0.9]],  # careful
        [[0.6, 0.2, 0.2], [0.2, 0.6, 0.2], [0.2, 0.2, 0.6]],  # careless
        [[0.9, 0.05, 0.05], [0.5, 0.45, 0.05], [0.05, 0.05, 0.9]],  # takes class 1 for class 0
    ]
)


def model(B, sigma, reports):
    """`reports` is (annotators, N), with -1 where an annotator skipped a row."""
    prior = dist.Dirichlet(1 + 3 * np.eye(sigma.shape[1]))
    confusion = numpyro.sample("confusion", prior.expand([len(reports), sigma.shape[1]]).to_event())
    said = jax.nn.one_hot(reports, sigma.shape[1])  # all zeros for -1
    log_likelihood = jnp.einsum("anr,akr->nk", said, jnp.log(confusion))
    seen = (reports >= 0).any(axis=0)
    nb.dependent_dirichlet("y", B, sigma, ALPHA, log_likelihood=log_likelihood, labelled=seen)


def main(seed=0, size=300, num_samples=600):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(size, 2))
    B = nb.truncated_walk(kneighbors_graph(points, 5), 0.4)
    sigma = softmax(points @ [[2.0, -2.0, 0.0], [-1.0, -1.0, 2.0]], axis=1)
    truth = np.asarray(handlers.seed(nb.dependent_dirichlet, seed)("y", B, sigma, ALPHA))
    reports = rng.multinomial(1, CONFUSION[:, truth]).argmax(axis=2)
    reports[rng.random(reports.shape) < 0.2] = -1

    kernel = nb.DDDGibbs(NUTS(model, init_strategy=init_to_median))
    mcmc = MCMC(kernel, num_warmup=200, num_samples=num_samples, progress_bar=False)
    mcmc.run(jax.random.key(seed), B, sigma, reports)
    draws = jax.device_get(mcmc.get_samples())
    best = np.eye(3)[draws["y"]].mean(axis=0).argmax(axis=1)

    def rate(annotator, true, said):
        """Return how often this happened in these reports, and the draws of its probability."""
        made = reports[annotator, (truth == true) & (reports[annotator] >= 0)]
        return np.mean(made == said), draws["confusion"][:, annotator, true, said]

    return {
        "the careful one is right on class 0": rate(0, 0, 0),
        "the careless one is right on class 0": rate(1, 0, 0),
        "the third takes class 1 for 0": rate(2, 1, 0),
        "labels recovered": (np.mean(best == truth), np.mean(draws["y"] == best, axis=1)),
    }


if __name__ == "__main__":
    for name, (true, draws) in main().items():
        print(f"{name}: true {true:.3g}, 90% interval {np.quantile(draws, [0.05, 0.95]).round(2)}")
