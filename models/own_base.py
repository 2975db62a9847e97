"""A base of your own: Gaussian classes with uncertain means, which predicts new rows too.

    μ_k | labels ~ Normal(mean of class k, I / n_k),    σ_k(x) ∝ exp(-|x - μ_k|² / 2)

`nb.Base` lists what else a fitted base may offer.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

import nebc_bayes as nb


def class_probabilities(X, means):
    return softmax(-0.5 * ((X[None, :, None] - means[:, None]) ** 2).sum(axis=3), axis=2)


@dataclass
class FittedMeans:
    means: np.ndarray  # (draws, K, columns)
    draws: np.ndarray  # (draws, N, K)

    def extend(self, new_rows):
        return class_probabilities(new_rows.X, self.means)


class UncertainMeans:
    def fit(self, data, y, *, num_classes, num_draws, seed):
        members = y == np.arange(num_classes)[:, None]
        sizes = members.sum(axis=1, keepdims=True)
        noise = np.random.default_rng(seed).normal(size=(num_draws, num_classes, data.X.shape[1]))
        means = members @ data.X / sizes + noise / np.sqrt(sizes)
        return FittedMeans(means, class_probabilities(data.X, means))


def main(seed=0, size=150):
    truth = np.arange(size) % 3
    X = 2 * np.eye(3)[truth] + np.random.default_rng(seed).normal(size=(size, 3))
    model = nb.DDDClassifier(base=UncertainMeans(), random_state=seed)
    model.fit(X, np.where(np.arange(size) < 30, truth, -1))
    print("The classes' own centres are predicted as", model.predict(2 * np.eye(3)))
    counts = model.posterior_.class_counts()
    return {f"count of class {k}": (np.sum(truth[30:] == k), counts[:, k]) for k in range(3)}


if __name__ == "__main__":
    for name, (true, draws) in main().items():
        print(f"{name}: true {true}, 90% interval {np.quantile(draws, [0.05, 0.95])}")
