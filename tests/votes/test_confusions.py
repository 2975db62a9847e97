"""The sources' model alone, with no features."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import softmax

from nebc_bayes.bases import confusions
from nebc_bayes.bases.confusions import Confusions, consensus, find_allies
from nebc_bayes.observations.reading import read_observations
from tests.votes.crowds import blobs, log_loss, noisy


def votes_of(*columns):
    votes = np.column_stack(columns)
    return read_observations(None, len(votes), None, classes=[0, 1, 2], votes=votes).votes


@given(st.integers(0, 1000))
def test_the_evidence_is_each_votes_predictive_chance_without_its_own_row(seed):
    """Recount for every vote in plain loops, from the formula in docs/mathematics.md."""
    _, truth, rng = blobs(12, seed)
    said = np.column_stack([noisy(truth, 0.7, rng) for _ in range(3)])
    said[3:][rng.random((9, 3)) < 0.3], said[:2] = -1, [[0], [1]]
    votes, beliefs = votes_of(*said.T), rng.dirichlet(np.ones(3), 12)
    tables = Confusions(votes.tally(beliefs), 0 * find_allies(votes, None))
    found = tables.evidence(votes, np.zeros(4, int), beliefs)[0]

    counts = np.einsum("iar,ik->akr", said[:, :, None] == np.arange(3), beliefs)
    pooled = counts.sum(axis=0) + 2 * (np.eye(3) + 1 / 3)
    everyone, expected = np.trace(pooled) / pooled.sum(), np.zeros((12, 3))
    for i, a in zip(*np.nonzero(said >= 0), strict=True):
        others = counts[a] - np.outer(beliefs[i], np.eye(3)[said[i, a]])
        accuracy = (np.trace(others) + 4 * everyone) / (others.sum() + 4)
        mean = pooled * np.where(np.eye(3), accuracy / (1 - accuracy) * (1 / everyone - 1), 1)
        posterior = others + 5 * mean / mean.sum(axis=1, keepdims=True)
        expected[i] += np.log(posterior[:, said[i, a]] / posterior.sum(axis=1))
    assert_allclose(softmax(found, axis=1), softmax(expected, axis=1), atol=1e-9)


def test_blocks_of_rows_do_not_change_the_answer(monkeypatch):
    _, truth, rng = blobs(100)
    votes = votes_of(*(np.where(np.arange(100) < 60, noisy(truth, 0.7, rng), -1) for _ in range(3)))
    whole = consensus(votes).beliefs
    monkeypatch.setattr(confusions, "_IN_CACHE", 100)
    assert_allclose(consensus(votes).beliefs, whole)


@pytest.mark.parametrize("faithful", [1, 0.92])
def test_five_copies_of_a_poor_source_do_not_outvote_two_good_ones(faithful):
    _, truth, rng = blobs(1500)
    good, poor = [noisy(truth, 0.75, rng) for _ in range(2)], noisy(truth, 0.6, rng)
    once = consensus(votes_of(*good, poor))
    copied = consensus(votes_of(*good, *(noisy(poor, faithful, rng) for _ in range(5))))
    assert copied.allies.sum(axis=1).tolist() == [0, 0, 4, 4, 4, 4, 4, 0]
    assert log_loss(copied.beliefs, truth) < log_loss(once.beliefs, truth) + 0.03


def test_sources_that_agree_by_being_right_are_no_allies():
    _, truth, rng = blobs(1500)
    votes = votes_of(*(noisy(truth, accuracy, rng) for accuracy in (0.95, 0.95, 0.95, 0.6, 0.6)))
    assert not find_allies(votes, None).nnz


def test_useless_sources_do_no_harm_and_a_contrary_one_helps():
    _, truth, rng = blobs(1500)
    good = [noisy(truth, 0.7, rng) for _ in range(3)]
    alone, useless, contrary = (
        log_loss(consensus(votes_of(*good, *more)).beliefs, truth)
        for more in ([], [noisy(truth, 1 / 3, rng), 0 * truth], [noisy(truth, 0.02, rng)])
    )
    assert useless < alone + 0.02
    assert contrary < alone - 0.05


def test_a_rule_that_names_one_class_tells_by_its_silence_too():
    _, truth, rng = blobs(1500)
    others = [noisy(truth, 0.6, rng) for _ in range(3)]
    rule = np.where(rng.random(1500) < np.where(truth == 0, 0.8, 0.03), 0, -1)
    without, heard = (consensus(votes_of(*others, *more)).beliefs for more in ([], [rule]))
    for rows in rule == 0, rule < 0:
        assert log_loss(heard[rows], truth[rows]) < log_loss(without[rows], truth[rows]) - 0.05


@pytest.mark.parametrize("copied", [False, True])
def test_rules_for_one_class_are_allies_only_if_they_fire_together(copied):
    rng = np.random.default_rng(0)
    truth = rng.random(1500) < 0.2
    first, second = rng.random((2, 1500)) < np.where(truth, 0.5, 0.02)
    rare = ~truth & (rng.random(1500) < 0.1)
    rules = np.where([first, first if copied else second, rare], [[1], [1], [0]], -1)
    guess = np.where(rng.random(1500) < 0.7, truth, ~truth).astype(int)
    assert find_allies(votes_of(*rules), guess).nnz == 2 * copied
