"""Replicates of the given labels, and how the real ones compare with them."""

import numpy as np
import pandas as pd
from jaxtyping import Int

from nebc_bayes.inference.probability_draws import Atoms, equal_tails
from nebc_bayes.inference.problem import Problem


def replicate_counts(problem: Problem, atoms: Atoms) -> Int[np.ndarray, "S R K"]:
    """Draw each labelled row as many fresh labels as it has, from each draw of g."""
    rng, rows = np.random.default_rng([atoms.seed, 2]), np.flatnonzero(problem.y >= 0)
    totals, draws = problem.tallies()[rows].sum(axis=1), atoms.of_rows(problem.walk[rows])
    counts = (rng.multinomial(totals, g / g.sum(axis=1, keepdims=True)) for g in draws)
    kind = np.min_scalar_type(-totals.max(initial=1) - 1)
    return np.array([drawn.astype(kind) for drawn in counts])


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
    return atoms._replace(z=atoms.z[:, :0], classes=atoms.classes[:0], g_star=None)


def compare_labels(
    problem: Problem, replicates: Int[np.ndarray, "S R K"], level: float
) -> pd.DataFrame:
    """Set statistics of the given labels beside their law under the replicates."""
    rows = np.flatnonzero(problem.y >= 0)
    if not len(rows):
        raise ValueError("No row is labelled, so there is nothing to check the model against.")
    walk, given = problem.walk[rows], problem.tallies()[rows]
    tables, totals = [given, *replicates], given.sum(axis=1)
    in_class = np.array([counts.sum(axis=0) for counts in tables]).T
    statistics = {f"labels of class {c}": n for c, n in zip(problem.classes, in_class, strict=True)}

    def pairs(counts: np.ndarray) -> float:
        """Count the ordered pairs of like labels that are expected to share an atom."""
        return ((walk.T @ counts) ** 2).sum() - with_itself

    with_itself = totals @ walk.power(2).sum(axis=1)
    if pairs(totals) > 1e-9:
        agreement = np.array([pairs(counts) for counts in tables]) / pairs(totals)
        statistics["agreement of nearby labels"] = agreement.round(9)

    def summarize(observed: float, *drawn: float) -> list[float]:
        values = np.array(drawn)
        above = np.mean(values > observed) + np.mean(values == observed) / 2
        return [observed, values.mean(), *equal_tails(values, level), above]

    columns = ["observed", "mean", "lower", "upper", "p_value"]
    return pd.DataFrame([summarize(*v) for v in statistics.values()], list(statistics), columns)
