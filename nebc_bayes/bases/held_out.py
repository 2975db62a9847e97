"""Each label predicted from all the others, which chooses γ and α and ranks suspect labels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Bool, Float, Int
from scipy.special import logit, softmax

from nebc_bayes._messages import warn
from nebc_bayes._numerics import blocks
from nebc_bayes.bases.axes import sample_of
from nebc_bayes.bases.protocol import HeldOut
from nebc_bayes.ddd.urn import ALPHA_PRIOR, base_share
from nebc_bayes.graph.affinity import normalize_rows
from nebc_bayes.graph.truncation import walk_rows

GAMMA_PRIOR = (0.3, 0.6)  # the median, and the standard deviation of the log odds
LEAST_PROBABILITY = 1e-3  # added to a label's, which bounds the harm of a wrong one

GAMMAS = np.array([0.1, 0.2, 0.3, 0.42, 0.55, 0.7, 0.85])
_ALPHAS = np.geomspace(0.03, 100, 8)
_LOG_PRIOR_OF_ALPHAS = -0.5 * (np.log(_ALPHAS / ALPHA_PRIOR[0]) / ALPHA_PRIOR[1]) ** 2
_EVIDENCE_AGAINST_WALKING = 1.0  # the log Bayes factor at which γ is 0
_MAX_LABELS = 300
_MAX_ATOMS = 32
_NUM_FOLDS = 5


class Smoothing(NamedTuple):
    gamma: float
    alpha: float


class LabelCheck(NamedTuple):
    rows: Int[np.ndarray, " L"]
    own_probability: Float[np.ndarray, " L"]  # p(y_i | the other labels)
    graph_gain: float | None  # in log score per label, over the base alone without the graph
    wrong_label_rate: float = 0.05  # until `with_rate` has learned it
    probs: Float[np.ndarray, "L K"] | None = None  # p(y_i = k | the other labels), where known
    sharpening: float = 1.0  # the power that takes the wrong labels out of those

    @property
    def graph_helped(self) -> bool | None:
        """Yes if the labels are 7 times as probable with the graph, no if 20 or more fail to be."""
        if self.graph_gain is None:
            return None
        if self.graph_gain * len(self.rows) > 2:
            return True
        return False if len(self.rows) >= 20 else None


def checkable_labels(
    y: Int[np.ndarray, " N"], groups: np.ndarray | None = None, limit: int | None = None
) -> Int[np.ndarray, " L"]:
    """Return labelled rows whose class has a label in another group, and so survives without them.

    With no groups, each row is one.
    """
    rows = np.flatnonzero(y >= 0)
    cells = np.unique([y[rows], rows if groups is None else groups[rows]], axis=1)
    rows = rows[np.bincount(cells[0])[y[rows]] > 1]
    return sample_of(rows, limit or len(rows))


def held_out_probs(
    walk: sp.csr_array,
    rows: Int[np.ndarray, " L"],
    y: Int[np.ndarray, " N"],
    held_out: HeldOut,
    alphas: Float[np.ndarray, " A"],
    groups: np.ndarray | None = None,
) -> Float[np.ndarray, "A L K"]:
    """Approximate p(y_i = k | the labels of other groups), given these rows of B.

    The other labels sit on atoms with their prior probabilities, and an occupied atom holds its
    expected counts. That is exact for the prior wherever at most one other label can be.
    """
    label, atom, b = np.repeat(np.arange(len(rows)), np.diff(walk.indptr)), walk.indices, walk.data
    group = label if groups is None else groups[rows][label]
    sibling = np.unique(group.astype(np.int64) * walk.shape[1] + atom, return_inverse=True)[1]

    def others(values: np.ndarray) -> np.ndarray:
        return np.bincount(atom, values)[atom] - np.bincount(sibling, values)[sibling]

    occupied = -np.expm1(others(np.log1p(-np.minimum(b, 1 - 1e-12))))
    expected = np.maximum(others(b), 0)
    total = expected / np.maximum(occupied, 1e-12)
    copied = [b * occupied * (1 - base_share(alpha, total)) for alpha in alphas]
    size = held_out(rows[:1], rows[:1]).shape[1]
    counts, own = (
        sp.csr_array((b, (key, y[rows][label])), (key.max() + 1, size)) for key in (atom, sibling)
    )
    probs = np.empty((len(alphas), len(rows), size))
    for span in blocks(len(rows), 2**17 // size):
        entries = slice(walk.indptr[span.start], walk.indptr[span.stop])
        base = held_out(rows[label[entries]], atom[entries])
        same = counts[atom[entries]].toarray() - own[sibling[entries]].toarray()
        shift = (same / np.maximum(expected[entries, None], 1e-12)).clip(0, 1) - base
        starts = walk.indptr[span] - entries.start
        alone = np.add.reduceat(b[entries, None] * base, starts)
        for result, weights in zip(probs, copied, strict=True):
            result[span] = alone + np.add.reduceat(weights[entries, None] * shift, starts)
    return probs.clip(0, 1)


def own_label_probability(
    walk: sp.csr_array,
    rows: np.ndarray,
    y: np.ndarray,
    held_out: HeldOut,
    alphas: np.ndarray,
    groups: np.ndarray | None = None,
) -> Float[np.ndarray, "A L"]:
    return held_out_probs(walk, rows, y, held_out, alphas, groups)[:, np.arange(len(rows)), y[rows]]


def likelihoods_of(allowed: Bool[np.ndarray, "n K"]) -> Float[np.ndarray, "K n"]:
    """Return each label's likelihood under each class. The floor allows that it may be wrong."""
    return allowed.T + LEAST_PROBABILITY


def log_score(probabilities: np.ndarray) -> np.ndarray:
    """Sum log probabilities over labels, bounding the harm that one wrong label can do."""
    return np.log(probabilities + LEAST_PROBABILITY).sum(axis=-1)


def choose_smoothing(
    transition: sp.csr_array,
    y: Int[np.ndarray, " N"],
    held_out: HeldOut | None,
    gamma: float | None,
    alpha: float | None,
    groups: np.ndarray | None = None,
) -> Smoothing:
    """Fill in whichever of γ and α is None, with its mean under prior × held-out likelihood."""
    rows = checkable_labels(y, groups, _MAX_LABELS)
    if held_out is None or not len(rows) or (gamma is not None and alpha is not None):
        return Smoothing(
            GAMMA_PRIOR[0] if gamma is None else gamma, ALPHA_PRIOR[0] if alpha is None else alpha
        )
    gammas = GAMMAS if gamma is None else np.array([gamma])
    alphas = _ALPHAS if alpha is None else np.array([alpha])
    walks = (normalize_rows(walk_rows(transition, g, rows, _MAX_ATOMS)) for g in gammas)
    score = np.array(
        [log_score(own_label_probability(w, rows, y, held_out, alphas, groups)) for w in walks]
    )
    if gamma is None:
        # Where linked rows differ, any walk does harm. With none, α has nothing to act on.
        alone = log_score(held_out(rows, rows)[np.arange(len(rows)), y[rows]])
        if alone > score.max() + _EVIDENCE_AGAINST_WALKING:
            return Smoothing(0.0, ALPHA_PRIOR[0] if alpha is None else alpha)
        score -= 0.5 * ((logit(gammas[:, None]) - logit(GAMMA_PRIOR[0])) / GAMMA_PRIOR[1]) ** 2
    weights = softmax(score + (_LOG_PRIOR_OF_ALPHAS if alpha is None else 0))
    # γ moves in steps of 0.05, so that a next round of labels can mostly reuse B.
    return Smoothing(
        round(20 * weights.sum(axis=1) @ gammas) / 20 if gamma is None else gamma,
        _mean_alpha(weights.sum(axis=0)) if alpha is None else alpha,
    )


def _mean_alpha(weights: np.ndarray) -> float:
    return float(f"{np.exp(weights @ np.log(_ALPHAS)):.2g}")


class LeaveOneOut(NamedTuple):
    """Predicts each label from the other groups' labels, under any base."""

    walk: sp.csr_array  # the labels' rows of B
    rows: Int[np.ndarray, " L"]
    y: Int[np.ndarray, " N"]
    groups: np.ndarray | None
    gamma: float
    alpha: float
    members: Int[np.ndarray, "N _"] | None = None  # the rows whose mean σ each anchor has

    @classmethod
    def of(
        cls,
        transition: sp.csr_array,
        y: np.ndarray,
        groups: np.ndarray | None,
        smoothing: Smoothing,
    ) -> "LeaveOneOut":
        rows = checkable_labels(y, groups)
        walk = transition[rows]
        if len(rows):
            walk = normalize_rows(walk_rows(transition, smoothing.gamma, rows, _MAX_ATOMS))
        return cls(walk, rows, y, groups, *smoothing)

    def probs(self, held_out: HeldOut) -> Float[np.ndarray, "L K"]:
        return self._under(np.array([self.alpha]), held_out)[0]

    def with_alpha(self, held_out: HeldOut) -> "LeaveOneOut":
        """Take α as `choose_smoothing` does, for this B."""
        own = self._under(_ALPHAS, held_out)[:, np.arange(len(self.rows)), self.y[self.rows]]
        return self._replace(alpha=_mean_alpha(softmax(log_score(own) + _LOG_PRIOR_OF_ALPHAS)))

    def _under(self, alphas: np.ndarray, held_out: HeldOut) -> Float[np.ndarray, "A L K"]:
        walk, rows, y, groups, *_, members = self

        def at_atoms(labels: np.ndarray, atoms: np.ndarray) -> np.ndarray:
            if members is None:
                return held_out(labels, atoms)
            return np.mean([held_out(labels, member) for member in members[atoms].T], axis=0)

        return held_out_probs(walk, rows, y, at_atoms, alphas, groups)

    def check(self, held_out: HeldOut | None, without_graph: HeldOut | None) -> LabelCheck:
        rows = self.rows
        if held_out is None or not len(rows):
            return LabelCheck(rows[:0], np.zeros(0), None)
        probs, given = self.probs(held_out), (np.arange(len(rows)), self.y[rows])
        gain = log_score(probs[given]) - log_score((without_graph or held_out)(rows, rows)[given])
        return LabelCheck(rows, probs[given], float(gain) / len(rows), probs=probs)


def cross_fitted(
    fit: Callable[[np.ndarray], np.ndarray], y: Int[np.ndarray, " N"], groups: np.ndarray | None
) -> HeldOut | None:
    """Hold labels out by refitting in folds of whole groups. `fit(y)` answers for all rows."""
    rows = checkable_labels(y, groups)
    group = np.arange(len(y)) if groups is None else np.unique(groups, return_inverse=True)[1]
    # Groups are dealt to the folds class by class, so that no fold takes all of a class.
    dealt = pd.unique(group[rows[np.argsort(y[rows], kind="stable")]])
    fold = np.full(len(y), -1)
    fold[dealt] = np.arange(len(dealt)) % _NUM_FOLDS
    fold = fold[group]
    try:
        probs = np.array([fit(np.where(fold == f, -1, y)) for f in range(fold.max() + 1)])
    except ValueError as error:  # such as five neighbours among four labels
        warn(
            f"The base cannot be fitted without a fifth of the labels ({error}), so no label is "
            f"checked, and γ and α come from their priors. Label more rows."
        )
        return None
    return (lambda labels, atoms: probs[fold[labels], atoms]) if len(probs) else None
