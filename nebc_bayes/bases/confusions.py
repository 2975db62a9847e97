"""What each source's votes say of a row's class, after Dawid and Skene (1979).

On a row of class k, source a names class r with probability C_akr.

    C_ak ~ Dirichlet(m × the confusions of all sources together, moved to a's own accuracy)
    evidence_ik = Σ_a log C_{a k r_ia} / (1 + the number of a's allies that voted on row i)

Allies are sources that err together, and so count as one. A rule that only ever names one class
tells by when it speaks, so its silence is evidence too.
"""

from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int
from scipy.special import chdtri, softmax

from nebc_bayes._numerics import blocks
from nebc_bayes.observations.record import Beliefs, Counts, Votes

# The strengths of the priors, in votes.
_POOLED = 4.0  # that the pooled confusions are halfway from chance to always right
_ACCURACY = 4.0  # that a source is as accurate as all are together
_OWN = 5.0  # m, that it errs as they do

_MAX_COMPARED = 200  # sources, the busiest, among which allies are sought
_MOST_EXPLAINED = 0.9  # of κ; no real sources agree more than this by being right
_MAX_SWEEPS, _SETTLED = 15, 2e-3
_IN_CACHE = 2**17  # numbers


class Confusions(NamedTuple):
    counts: Counts
    allies: sp.csr_array  # (A, A)

    def evidence(
        self,
        votes: Votes,
        part: Int[np.ndarray, " A"],
        beliefs: Beliefs,
        worth: float | np.ndarray = 1,
    ) -> Float[np.ndarray, "E N K"]:
        """Return the log likelihood of each row's class, summed over each `part` of the sources.

        The counts hold these `beliefs`, times each source's `worth`. A row's own are taken out,
        so that no vote is judged by itself.
        """
        named, speaking, spoke = self.counts[:, :-1], self._speaking(), votes.by_source()
        pool, by_class, hits = _Pool.of(named), named.sum(axis=1), np.trace(named, 0, 1, 2)
        (rows, size), parts = beliefs.shape, part.max() + 1
        silence = np.log1p(-speaking) / (1 + self.allies.sum(axis=1))[:, None]
        result = np.repeat((np.eye(parts)[part].T @ silence)[:, None], rows, axis=1)
        for span in blocks(rows, _IN_CACHE * rows // (size * votes.said.nnz + 1)):
            if not (said := votes.said[span].tocoo()).nnz:
                continue
            each, (a, r) = np.arange(said.nnz), np.divmod(said.col, size)
            own = beliefs[span][said.row] * np.broadcast_to(worth, part.shape)[a, None]
            others, own = by_class[a] - own, own * said.data[:, None]
            prior = _OWN * pool.chance(hits[a] - own[each, r], others.sum(axis=1), r)
            chance = speaking[a] * (named[a, r] - own + prior) / (others + _OWN)
            weight = said.data / (1 + (spoke[span] @ self.allies)[said.row, a])
            place = part[a] * said.shape[0] + said.row, each
            summing = sp.csr_array((np.ones(said.nnz), place), (parts * said.shape[0], said.nnz))
            terms = weight[:, None] * np.log(chance) - silence[a] * said.data[:, None]
            result[:, span] += (summing @ terms).reshape(parts, -1, size)
        return result

    def _speaking(self) -> Float[np.ndarray, "A K"]:
        """Return the chance of a vote. It depends on the class only for a rule that names one.

        For other sources it would show who was dealt which rows, and soon outweigh their votes.
        """
        named, rows = self.counts[:, :-1], self.counts.sum(axis=1)
        spoke, names_one = named.sum(axis=1), np.count_nonzero(named.sum(axis=2), axis=1) == 1
        rate = ((spoke.sum(axis=1) + 1e-9) / (rows.sum(axis=1) + 2e-9))[:, None]
        shift = (spoke - rate * rows) / (rows + 1)
        chi_square = (rows * shift**2 / (rate * (1 - rate) + 1e-12)).sum(axis=1)
        clear = chi_square > chdtri(rows.shape[1] - 1, 0.01)
        return np.minimum(rate + (names_one & clear)[:, None] * shift, 1 - 1e-9)


class _Pool(NamedTuple):
    """What all votes together lead one to expect of any source."""

    confusions: Float[np.ndarray, "K K"]  # by the vote and then the class
    accuracy: float

    @classmethod
    def of(cls, named: Float[np.ndarray, "A K K"]) -> Self:
        size = named.shape[1]
        counts = named.sum(axis=0) + _POOLED * (np.eye(size) + 1 / size) / 2
        return cls(counts / counts.sum(axis=0), np.trace(counts) / counts.sum())

    def chance(self, hits: np.ndarray, votes: np.ndarray, vote: np.ndarray) -> np.ndarray:
        """Return p(vote | k), with the odds of being right times a source's over everyone's."""
        accuracy = (hits + _ACCURACY * self.accuracy) / (votes + _ACCURACY)
        ratio = (accuracy / (1 - accuracy) * (1 / self.accuracy - 1))[:, None]
        factor = np.where(vote[:, None] == np.arange(len(self.confusions)), ratio, 1)
        return self.confusions[vote] * factor / (1 + (ratio - 1) * self.confusions.diagonal())


def find_allies(votes: Votes, guess: Int[np.ndarray, " N"] | None) -> sp.csr_array:
    """Mark each two sources that agree on most rows where the class alone would not make them.

    Independent sources agree beyond chance at the rate κ_ab = v_a v_b, where v is a source's own κ
    with the truth. So any two others measure it: v_a² = κ_ac κ_ad / κ_cd. An ally among them would
    flatter it, so the least value is taken. The features' `guess` serves as one more source.
    """
    busy, size = votes.by_source().sum(axis=0), votes.num_classes
    busiest = np.argsort(-busy, kind="stable")[:_MAX_COMPARED]
    naming = [votes.said[:, busiest * size + r].sign() for r in range(size)]
    shares = np.array([m.sum() + 1 for m in naming])
    chance = min(shares @ shares / shares.sum() ** 2, 0.95)
    if guess is not None:
        naming = [sp.hstack([m, sp.csr_array(guess[:, None] == r)]) for r, m in enumerate(naming)]
    spoke = sp.csr_array(sum(naming))
    together = (spoke.T @ spoke).toarray()
    # Two rules that each name one class cannot but agree where both speak. So for them it is a
    # disagreement that one speaks and the other does not.
    is_rule = np.count_nonzero([m.sum(axis=0) for m in naming], axis=0) == 1
    either = np.add.outer(together.diagonal(), together.diagonal()) - together
    together = np.where(np.outer(is_rule, is_rule), either, together) + 2
    alike = (sp.csr_array(sum(m.T @ m for m in naming)).toarray() + 1) / together
    # Each κ is moved by two standard errors against the finding, so that luck makes no allies.
    error = 2 * np.sqrt(alike * (1 - alike) / together)
    low, high = ((alike + sign * error - chance).clip(0) / (1 - chance) for sign in (-1, 1))
    np.fill_diagonal(low, 0)
    np.fill_diagonal(high, 1)
    squares = [((np.outer(kappa, kappa) + 1e-9) / (low + 1e-12)).min() for kappa in high]
    validity = np.sqrt(np.minimum(squares, _MOST_EXPLAINED))
    allied = low > (1 + np.outer(validity, validity)) / 2
    a, b = np.nonzero(allied[: len(busiest), : len(busiest)])
    return sp.csr_array((np.ones(len(a)), (busiest[a], busiest[b])), (len(busy), len(busy)))


class Consensus(NamedTuple):
    beliefs: Beliefs
    evidence: Float[np.ndarray, "N K"]
    allies: sp.csr_array


def consensus(
    votes: Votes, prior: Beliefs | None = None, start: Beliefs | None = None
) -> Consensus:
    """Alternate between the confusions and the rows' classes, as the EM algorithm does.

    `prior` is what the features say of each row. Its shares of the classes are learned anew.
    """
    allies, size = find_allies(votes, None if prior is None else prior.argmax(1)), votes.num_classes
    if start is None:
        start = votes.by_class(1 / (1 + allies.sum(axis=1)))
        start = (start + 0.25 / size) / (start.sum(axis=1, keepdims=True) + 0.25)
    beliefs, logits = start, np.zeros(start.shape) if prior is None else np.log(prior + 1e-9)
    whole = np.zeros(allies.shape[0], int)
    for sweep in range(_MAX_SWEEPS):
        evidence = Confusions(votes.tally(beliefs), allies).evidence(votes, whole, beliefs)[0]
        # Where the votes cannot tell the shares, as a lone rule's cannot, they start out equal.
        if free := prior is not None or sweep >= _MAX_SWEEPS // 3:
            logits += np.log((beliefs.sum(axis=0) + 1) / (softmax(logits, axis=1).sum(axis=0) + 1))
        last, beliefs = beliefs, softmax(logits + evidence, axis=1)
        if free and np.abs(beliefs - last).sum(axis=1).mean() < _SETTLED:
            break
    return Consensus(beliefs, evidence, allies)
