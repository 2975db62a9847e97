"""Replicates of the given labels, and how the real ones compare with them."""

import numpy as np
import pandas as pd
from jaxtyping import Int

from nebc_bayes.inference.probability_draws import Atoms, equal_tails
from nebc_bayes.inference.problem import Problem


def replicate_labels(problem: Problem, atoms: Atoms) -> Int[np.ndarray, "S L"]:
    """Draw a fresh label in place of each given one, from each draw of g."""
    rng = np.random.default_rng([atoms.seed, 2])
    draws = atoms.of_rows(problem.labelled()[0])
    return np.array([(g.cumsum(axis=1)[:, :-1] < rng.random((len(g), 1))).sum(1) for g in draws])


def prior_atoms(atoms: Atoms, saw_labels: bool) -> Atoms:
    """Take the labels out of the urns. Only with a fixed base is that the prior."""
    if saw_labels or atoms.base.num_draws > 1:
        raise ValueError(
            "A prior check needs one sigma that was fixed before the labels were seen. For a base "
            "with parameters, run numpyro.infer.Predictive on a model that samples them."
        )
    return atoms._replace(z=atoms.z[:, :0], classes=atoms.classes[:0])


def compare_labels(
    problem: Problem, replicates: Int[np.ndarray, "S L"], level: float
) -> pd.DataFrame:
    """Set statistics of the given labels beside their law under the replicates."""
    walk, given = problem.labelled()
    if not len(given):
        raise ValueError("No row is labelled, so there is nothing to check the model against.")
    labels = np.vstack([given, replicates])
    statistics = {
        f"labels of class {c}": (labels == k).sum(1) for k, c in enumerate(problem.classes)
    }
    pairs = (walk @ walk.T).tocoo()  # the chance that two labels share an atom
    apart = pairs.row < pairs.col
    if apart.any():
        weights, first, second = pairs.data[apart], pairs.row[apart], pairs.col[apart]
        agreement = [np.average(draw[first] == draw[second], weights=weights) for draw in labels]
        statistics["agreement of nearby labels"] = np.array(agreement)

    def summarize(observed: float, *drawn: float) -> list[float]:
        values = np.array(drawn)
        above = np.mean(values > observed) + np.mean(values == observed) / 2
        return [observed, values.mean(), *equal_tails(values, level), above]

    columns = ["observed", "mean", "lower", "upper", "p_value"]
    return pd.DataFrame([summarize(*v) for v in statistics.values()], list(statistics), columns)
