"""What the search for copies and groups reads from the labels."""

import numpy as np
import pytest

from nebc_bayes.calibration.groups import find_groups, worth_of_labels
from nebc_bayes.graph.build import build_graph
from nebc_bayes.observations.record import Observations


def first_labels(truth, count):
    return Observations(np.arange(2), np.where(np.arange(len(truth)) < count, truth, -1))


def test_copies_count_once_but_rows_that_are_equal_by_chance_all_count():
    rng = np.random.default_rng(0)
    rows = np.r_[np.tile(np.arange(30), 3), 30:300]
    found = find_groups(first_labels(rows % 2, 90), build_graph(rng.random((300, 4))[rows]))
    assert found.copies == 60
    assert np.flatnonzero(found.y >= 0).tolist() == list(range(30))

    categories = rng.integers(3, size=(400, 3)).astype(float)
    y = first_labels((categories[:, 0] > 0).astype(int), 100)
    found = find_groups(y, build_graph(categories))
    assert (found.copies, found.num_labelled) == (0, 0)


@pytest.mark.parametrize("seed", range(3))
def test_subjects_are_found_and_independent_rows_are_not_grouped(seed):
    rng, subject = np.random.default_rng(seed), np.repeat(np.arange(60), 8)
    X = rng.standard_normal((60, 8))[subject] + 0.3 * rng.standard_normal((480, 8))
    found = find_groups(first_labels(subject % 2, 96), build_graph(X))
    assert found.detected
    assert found.num_labelled >= 4
    subjects = found.of_row[:96].reshape(12, 8)
    assert np.mean(subjects[:, :, None] == subjects[:, None]) > 0.95  # Siblings share a group.

    order = rng.permutation(480)  # Now the unlabelled rows have labelled siblings too.
    assert not find_groups(first_labels(subject[order] % 2, 96), build_graph(X[order])).num_labelled


@pytest.mark.parametrize("correlation", [0.0, 0.5, 1.0])
def test_a_label_is_worth_the_inverse_of_the_design_effect(correlation):
    rng, group = np.random.default_rng(0), np.repeat(np.arange(4_000), 5)
    shared, own = rng.standard_normal(4_000)[group], rng.standard_normal(len(group))
    errors = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own
    worth = worth_of_labels(group, errors[:, None], 10**9)
    assert 1 / worth == pytest.approx(1 + 4 * correlation, abs=4 * 5 / np.sqrt(4_000))
