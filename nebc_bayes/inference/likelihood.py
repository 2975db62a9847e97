"""The pointwise log-likelihood of the labels, for leave-one-out comparison of models."""

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int
from scipy.special import log_expit, logit

from nebc_bayes._numerics import in_float64
from nebc_bayes.bases.draws import BaseDraws, on_device
from nebc_bayes.ddd.urn import BASE_FLOOR, urn_probability
from nebc_bayes.inference.probability_draws import Atoms
from nebc_bayes.inference.problem import Problem


def require_unfitted_base(base: BaseDraws, saw_labels: bool, sampler: str = "") -> None:
    """Refuse a base under which the labels would be scored by a model that has seen them."""
    if sampler != "joint" and (saw_labels or base.num_draws > 1):
        raise ValueError(
            "This needs a base that is fixed beforehand or sampled jointly: one fitted to the "
            "labels has already seen them, and would flatter the model. Pass one fixed sigma. "
            "A DDDClassifier holds its labels out instead, unless label_design is None."
        )


def pointwise_log_likelihood(
    walk: sp.csr_array, y: Int[np.ndarray, " N"], atoms: Atoms
) -> Float[np.ndarray, "S L"]:
    """Return log p(y_i | z_-i, y_-i, σ, α) for each draw and label.

    g* and z_i are integrated out. That keeps importance weights bounded, where p(y_i | g*) would
    let each label fit its own atom and break them.
    """
    if atoms.g_star is not None:  # one label among many has little say in g
        labels = np.flatnonzero(y >= 0)
        return np.log([g[np.arange(len(g)), y[labels]] for g in atoms.of_rows(walk[labels])])
    rows = walk[np.flatnonzero(y >= 0)].tocoo()
    label, atom, k = rows.row, rows.col, atoms.classes[rows.row]
    base_draw = on_device(atoms.base)
    result = np.empty(atoms.z.shape)
    for s, (number, alpha, z) in enumerate(zip(atoms.numbers, atoms.alpha, atoms.z, strict=True)):
        base_probs = base_draw(number)
        counts = np.zeros(base_probs.shape)
        np.add.at(counts, (z, atoms.classes), 1)
        own = z[label] == atom
        base = np.maximum(base_probs[atom, k], BASE_FLOOR)
        urn = urn_probability(alpha, base, counts[atom, k] - own, counts.sum(axis=1)[atom] - own)
        result[s] = np.log(np.bincount(label, rows.data * urn, len(z)))
    return result


def row_log_likelihood(problem: Problem, atoms: Atoms) -> Float[np.ndarray, "S R"]:
    """Return the log probability of each labelled row's counts, given the other rows."""
    import jax

    from nebc_bayes.samplers import counts

    table = counts.prepare(problem.walk, problem.base, problem.y, 1, problem.tallies()).table
    score, base_draw = in_float64(jax.jit(counts.score_rows)), on_device(atoms.base)
    keys = np.random.default_rng([atoms.seed, 3]).integers(
        2**32, size=(len(atoms.z), 2), dtype="u4"
    )
    draws = zip(keys, atoms.draws(), atoms.numbers, atoms.alpha, strict=True)
    return np.array([score(key, table, g, base_draw(n), alpha) for key, g, n, alpha in draws])


def without_ties(log_likelihood: Float[np.ndarray, "S L"], seed: int) -> Float[np.ndarray, "S L"]:
    """Blur each label's log odds a little, in a way that leaves E[1 / p] unchanged.

    Given the atoms, p takes few values, and ArviZ cannot fit a Pareto tail to ties. Leave-one-out
    scores depend on E[1 / p] alone, so they stay exact. The count `p_loo` comes out a little high.
    """
    log_odds = logit(np.exp(log_likelihood).clip(1e-300, 1 - 1e-9))
    blur = np.clip(np.ptp(log_odds, axis=0) / 6, 1e-3, 0.5)
    noise = np.random.default_rng([seed, 3]).standard_normal(log_odds.shape)
    return log_expit(log_odds + blur * noise + blur**2 / 2)
