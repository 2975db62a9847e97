"""The default base with votes, which add two kinds of expert to the stack.

1. The sources' confusions and the features are learned from each other, with no trusted label.
   The stack's own regressions are taught by the votes' consensus, and pooled into one expert.
2. Each source's counts from that consensus are joined with those on the trusted rows. What its
   votes then say is an expert, which is scored on trusted labels that it did not count.

The label model weighs these and the experts of the trusted labels, as in any other fit.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.linalg as la
from jaxtyping import Float, Int
from scipy.special import softmax

from nebc_bayes._numerics import one_blas_thread
from nebc_bayes.bases.confusions import Confusions, Consensus, consensus
from nebc_bayes.bases.experts.expert import Expert, LogLink, Task
from nebc_bayes.bases.held_out import cross_fitted
from nebc_bayes.bases.protocol import Data, NewRows
from nebc_bayes.bases.softmax import Normal
from nebc_bayes.bases.stack import FittedStack, Stack
from nebc_bayes.bases.taught import FLOOR, pool_with_sources, taught_expert, trust_in
from nebc_bayes.observations.record import Votes

_MAX_OWN_WEIGHTS = 8  # sources; the others, and any that votes on few rows, share one weight
_CONSENSUS_WORTH = 40.0  # trusted labels of each class, at most, if it deserves full trust
_SHARED_ERROR = 0.15  # the correlation of any two votes on a row: a hard row is hard for all
_OWN_SD, _COMMON_SD = 0.35, 0.25  # of the prior on the weights
_APPROXIMATE = "The sources' confusions are estimated by EM, and their uncertainty is approximate."


class Voting(NamedTuple):
    stack: Stack

    @one_blas_thread()
    def fit(
        self, data: Data, y: Int[np.ndarray, " N"], *, num_classes: int, num_draws: int, seed: int
    ) -> FittedStack:
        task, votes = Task(data, y, num_classes, self.stack.constants), data.observed.votes
        assert votes is not None
        first = consensus(votes)
        agreed = consensus(votes, _taught(task, votes, first).outputs, first.beliefs)
        taught = _taught(task, votes, agreed)
        beliefs = softmax(np.log(taught.outputs + 1e-9) + agreed.evidence, axis=1)
        agreed = agreed._replace(beliefs=beliefs)
        named = {"taught by votes": taught} | _source_experts(task, votes, agreed)

        voters = votes.by_source() @ (1 / (1 + agreed.allies.sum(axis=1)))
        weight = 1 / (1 + _SHARED_ERROR * max(voters[voters > 0].mean() - 1, 0))
        is_source = np.arange(len(named)) > 0
        covariance = _OWN_SD**2 * np.eye(len(named)) + _COMMON_SD**2 * np.outer(*[is_source] * 2)
        prior = Normal(np.where(is_source, weight, 1), la.inv(covariance))
        trust = trust_in(beliefs, y)
        fitted = pool_with_sources(self.stack, task, named, prior, trust, num_draws, seed)
        return replace(fitted, approximations=(*fitted.approximations, _APPROXIMATE))


def _taught(task: Task, votes: Votes, agreed: Consensus) -> Expert:
    rows = np.flatnonzero(votes.has_vote | (np.ptp(agreed.evidence, axis=1) > 0.5))
    return taught_expert(task, agreed.beliefs, rows, agreed.evidence)


class VoteLikelihood(NamedTuple):
    """What the votes of some sources say of new rows. With no votes given, that is nothing."""

    confusions: Confusions
    members: Int[np.ndarray, " A"]  # 1 for those sources

    def __call__(self, new_rows: NewRows) -> Float[np.ndarray, "n K"]:
        nothing = np.zeros((new_rows.X.shape[0], self.confusions.counts.shape[2]))
        if new_rows.votes is None:
            return softmax(nothing, axis=1)
        votes = Votes(new_rows.votes, pd.RangeIndex(len(self.members) - 1))
        return softmax(self.confusions.evidence(votes, self.members, nothing)[1], axis=1)


def _source_experts(task: Task, votes: Votes, agreed: Consensus) -> dict[str, Expert]:
    busy, size = votes.by_source().sum(axis=0), task.num_classes
    own = np.argsort(-busy, kind="stable")[: min(np.sum(4 * busy > len(task.y)), _MAX_OWN_WEIGHTS)]
    names = [f"votes: {name}" for name in votes.sources[own]]
    names += ["other votes" if names else "votes"] * int(busy[own].sum() < busy.sum())
    part = np.full(len(busy), len(names) - 1)
    part[own] = np.arange(len(own))

    def judge(y: np.ndarray) -> tuple[Confusions, Float[np.ndarray, "N E K"]]:
        most = _CONSENSUS_WORTH * size * trust_in(agreed.beliefs, y) ** 2
        worth, soft = most / (most + busy), agreed.beliefs * (y < 0)[:, None]
        counts = worth[:, None, None] * votes.tally(soft) + votes.tally(y[:, None] == range(size))
        confusions = Confusions(counts, agreed.allies)
        evidence = confusions.evidence(votes, part, soft, worth).swapaxes(0, 1)
        return confusions, softmax(evidence, axis=2).astype(np.float32)

    def held_out(e: int, rows: np.ndarray, atoms: np.ndarray) -> np.ndarray:
        return outputs[atoms, e] if folds is None else folds(rows, atoms)[:, e]

    def deviations(e: int, rng: np.random.Generator, rank: int) -> np.ndarray:
        """Rows with one source's same vote move together, and further if it was seldom seen."""
        variance = (part == e)[:, None] / (confusions.counts[:, :-1].sum(axis=2) + 5) / rank
        return votes.said @ rng.normal(0, variance.reshape(-1, 1) ** 0.5, (variance.size, rank))

    confusions, outputs = judge(task.y)
    folds = cross_fitted(lambda y: judge(y)[1], task.y, task.data.groups)
    return {
        name: Expert(
            "votes",
            outputs[:, e],
            partial(held_out, e),
            LogLink(1e-6, FLOOR / size),
            VoteLikelihood(confusions, (part == e).astype(int)),
            partial(deviations, e),
        )
        for e, name in enumerate(names)
    }
