"""What `auto` and the search for groups read from the labels."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import softmax

from nebc_bayes.calibration.design import detect
from nebc_bayes.calibration.groups import HeldOutLabels, find_groups, worth_of_labels
from nebc_bayes.graph.build import build_graph
from nebc_bayes.observations.record import Observations

RING = sp.csr_array(sum(np.roll(np.eye(600), k, axis=1) for k in (-2, -1, 1, 2)))


def design_of(rows, classes, held_out=None, unlabelled=(), affinity=RING):
    y = np.full(600, -1)
    y[rows] = classes
    labels = HeldOutLabels(rows, classes, held_out, np.ones(len(rows)))
    return detect(y, affinity, labels, unlabelled)


@pytest.mark.parametrize(
    "counts", [(5, 5), (1, 1, 1), (10, 10, 3), (8, 8, 8, 8, 1, 2, 3, 4), (20, 21, 19, 20, 22)]
)
def test_even_counts_and_quotas_are_per_class(counts):
    classes = np.repeat(np.arange(len(counts)), counts)
    assert design_of(5 * np.arange(len(classes)), classes).name == "per_class"


def test_a_run_of_neighbours_and_a_set_of_hard_rows_are_chosen():
    classes = np.repeat([0, 1], [30, 10])
    sure = np.array([[0.95, 0.05], [0.05, 0.95]])[classes]
    rest = np.tile(sure, (5, 1))
    assert design_of(np.arange(40), classes).name == "chosen"
    assert design_of(15 * np.arange(40), classes, 0.4 + sure / 5, rest).name == "chosen"
    assert design_of(15 * np.arange(40), classes, sure, rest).name == "random"


def test_random_labels_are_seldom_taken_for_others():
    rng = np.random.default_rng(0)
    probs = rng.dirichlet([2, 0.6, 0.4], 600)
    truth = np.array([rng.choice(3, p=p) for p in probs])
    samples = (rng.choice(600, 60, replace=False) for _ in range(200))
    designs = [design_of(r, truth[r], probs[r], np.delete(probs, r, 0)) for r in samples]
    assert [design.likelihoods for design in designs].count(("random",)) >= 190


@pytest.mark.parametrize(
    ("later", "expected"), [(0.7, ("per_class",)), (0.3, ("random", "per_class"))]
)
def test_the_top_of_a_file_is_never_taken_for_a_random_sample(later, expected):
    rng = np.random.default_rng(0)
    truth = np.r_[np.arange(120) < 36, np.arange(480) < 480 * later].astype(int)
    evidence = 2 * rng.normal(2 * truth - 1) + np.log(0.3 / 0.7)
    probs = softmax(np.column_stack([0 * evidence, evidence]), axis=1)
    assert (
        design_of(np.arange(120), truth[:120], probs[:120], probs[120:], None).likelihoods
        == expected
    )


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
