"""Totals over the unlabelled rows: how many has each class, and what share is predicted rightly?

They are counted in the joint draws, or else need no label drawn at all. Given a draw of σ, a total
T = Σ_n c_{n y_n} has a closed-form mean and variance:

    E T = Σ_j Σ_k s_jk σ_jk + constant,        s_jk = Σ_n c_nk b_nj
    Var T = Σ_n p_n (1 - p_n) + Σ_j Σ_{n≠m} b_nj b_mj Cov(c_n · g*_j, c_m · g*_j)

The first sum is each row's own chance p_n of being counted. The second is the Dirichlet layer's:
rows that end at one atom share its g*, whose covariance is (diag σ_j - σ_j σ_jᵀ) / (α + 1). An atom
counts only as far as no label has replaced its base. A Beta law with those two moments stands for
T given the draw, and the mixture over all draws is the posterior of T.
"""

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from nebc_bayes._numerics import blocks, one_blas_thread
from nebc_bayes.calibration.matching import sources
from nebc_bayes.inference.probability_draws import equal_tails
from nebc_bayes.inference.trace import Trace

_ATOMS = 4_000  # that show how the draws differ from one another, if there are more
_DRAWS = 8_000
_IN_CACHE = 2**18  # numbers


def class_counts(trace: Trace) -> Int[np.ndarray, "draws K"]:
    """Count among all unlabelled rows. Those left out continue a Pólya urn of the fitted ones."""
    counts, left_out = trace.drawn_counts(trace.unlabelled), trace.observed.rows_left_out
    if not left_out:
        return counts
    rng = np.random.default_rng([trace.seed, 5])
    sampled = trace.drawn_counts(trace.observed.sampled)
    odds = rng.standard_gamma(sampled + 1 / counts.shape[1])  # A class may be missed by the sample.
    return counts + rng.multinomial(left_out, odds / odds.sum(axis=1, keepdims=True))


def count_intervals(trace: Trace, level: float) -> pd.DataFrame:
    rows, left_out = trace.unlabelled, trace.observed.rows_left_out
    covers = trace.observed.covers
    if trace.totals_by_moments and rows.size:
        draws = np.rint(class_totals(trace) * (len(rows) + left_out)).astype(int)
    else:
        draws = class_counts(trace) @ covers.T
    lower, upper = equal_tails(draws, level, "inverted_cdf").T
    mean = trace.observed.weights[rows] @ trace.proba[rows] @ covers.T
    columns = {"mean": mean, "lower": lower, "upper": upper}
    return pd.DataFrame(columns, pd.Index(trace.observed.names, name="class"))


def expected_accuracy(trace: Trace, level: float) -> pd.Series:
    rows = trace.unlabelled
    if not rows.size:
        raise ValueError("Every row is labelled, so there is no prediction to be right about.")
    if trace.memo.accuracy is None:
        probs, weights = trace.proba[rows], trace.observed.weights[rows]
        predicted, weights = trace.observed.decide(probs), weights / weights.sum()
        if trace.totals_by_moments:
            draws = right_totals(trace)
        else:
            draws = np.array([weights @ (y[rows] == predicted) for y in trace.label_draws])
        trace.memo.accuracy = weights @ probs[np.arange(len(rows)), predicted], draws
    mean, draws = trace.memo.accuracy
    lower, upper = equal_tails(draws, level).clip(0, 1)
    return pd.Series({"mean": mean, "lower": lower, "upper": upper})


def class_totals(trace: Trace) -> Float[np.ndarray, "draws K"]:
    """Draw each class's share of all unlabelled rows. The columns are not joint draws."""
    counted = np.ones((len(trace.unlabelled), len(trace.problem.classes)))
    return _shares(trace, counted, np.eye(counted.shape[1]), trace.observed.rows_left_out)


def right_totals(trace: Trace) -> Float[np.ndarray, " draws"]:
    """Draw the share of the unlabelled rows that are in their predicted class."""
    size = len(trace.problem.classes)
    counted = np.eye(size)[trace.observed.decide(trace.proba[trace.unlabelled])]
    return _shares(trace, counted, np.ones((size, 1)), 0)[:, 0]


@one_blas_thread()
def _shares(
    trace: Trace,
    counted: Float[np.ndarray, "U K"],
    classes_in: Float[np.ndarray, "K T"],
    left_out: int,
) -> Float[np.ndarray, "draws T"]:
    """`counted` is c, and `classes_in` says which classes each total adds up."""
    problem, rng = trace.problem, np.random.default_rng([trace.seed, 5])
    size = len(counted)
    pull = size * sources(problem.walk, problem.observed, trace.alpha).weights

    # An atom that many rows end at is sure to be looked at. The others stand for those left out.
    chance = np.minimum(pull / max(pull.sum(), 1e-30) * _ATOMS, 1)
    atoms = np.flatnonzero(np.diff(np.floor(np.append(0, chance.cumsum()) + rng.random())))
    walk = problem.walk[:, atoms][trace.unlabelled]
    reach, squares = walk.T @ counted, walk.power(2).T @ counted
    kept = (pull[atoms] / np.maximum(walk.sum(axis=0), 1e-30))[:, None]
    weight = kept / chance[atoms, None]
    means, first, second = _over_draws(trace, atoms, weight * reach, classes_in)

    chances = (trace.proba[trace.unlabelled] * counted) @ classes_in
    explained = (weight * kept * reach * (second - first**2)) @ classes_in
    own = (chances * (1 - chances)).sum(axis=0) - explained.sum(axis=0)
    overlap = (first - second).sum(axis=1) / (1e-30 + (first * (1 - first)).sum(axis=1))
    pairs = (reach**2 * first - squares * first * (1 - first)) @ classes_in
    pairs -= ((reach * first) @ classes_in) ** 2
    layer = (weight[:, 0] * overlap) @ pairs / (trace.alpha + 1)

    shares = ((means - means.mean(axis=0) + chances.sum(axis=0)) / size).clip(1e-9, 1 - 1e-9)
    # The variance is kept in proportion to the binomial one, so it is small where a class is rare.
    ratio = (own + layer).clip(0) / size**2 / (shares * (1 - shares)).mean(axis=0)
    ratio += left_out / (size + left_out) / size
    strength = 1 / ratio.clip(1e-12, 1 - 1e-6) - 1
    shares = np.tile(shares, (-(-_DRAWS // len(shares)), 1))
    drawn = rng.beta(strength * shares, strength * (1 - shares))
    return np.round(drawn * (size + left_out)) / (size + left_out)


def _over_draws(
    trace: Trace, atoms: np.ndarray, reach: np.ndarray, classes_in: np.ndarray
) -> tuple[Float[np.ndarray, "S T"], Float[np.ndarray, "A K"], Float[np.ndarray, "A K"]]:
    """Return Σ s σ for each draw, and the means of σ and of σ² at these atoms."""
    base = trace.problem.base.on_rows(atoms)
    numbers, totals, moments = np.arange(base.num_draws), [], np.zeros((2, *reach.T.shape))
    weights = reach.T.astype(np.float32, order="C")
    for span in blocks(len(numbers), _IN_CACHE // max(reach.size, 1)):
        probs = base.at(numbers[span])
        totals.append(np.einsum("ska,ka->sk", probs, weights) @ classes_in)
        moments += probs.sum(axis=0), np.einsum("ska,ska->ka", probs, probs)
    return np.vstack(totals), moments[0].T / len(numbers), moments[1].T / len(numbers)
