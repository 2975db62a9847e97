"""Inputs on which graph classifiers commonly give a wrong answer without a word."""

import copy

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import StandardScaler

import nebc_bayes as nb
from tests.estimators.clusters import CLASSIFIERS, TRUTH, disc, features, labels

X, Y = features(), np.array(labels())


@pytest.fixture(params=CLASSIFIERS)
def kind(request):
    return request.param


@pytest.fixture(params=[*CLASSIFIERS, nb.LengthScaleLearner])
def any_kind(request):
    return request.param


def assert_distributions(probs):
    assert ((probs >= 0) & (probs <= 1)).all()
    assert_allclose(probs.sum(axis=1), 1)


def fit(kind, X, y, **options):
    """Fit, and check what holds for any input. The settings make stray warnings errors."""
    before = joblib.hash(copy.deepcopy((X, y)))
    model = kind(**options).fit(X, y)
    assert joblib.hash(copy.deepcopy((X, y))) == before
    assert_distributions(model.label_distributions_)
    return model


def path(size):
    return np.eye(size, k=1) + np.eye(size, k=-1)


def labelled_ends(size):
    return np.array([0, *[-1] * (size - 2), 1])


@pytest.mark.parametrize("offset", [2, 0.75], ids=["apart", "linked"])
def test_clean_clusters_are_recovered(kind, offset):
    model = fit(kind, np.vstack([disc(0, 0), disc(offset, offset)]), Y)
    assert_array_equal(model.transduction_, TRUTH)
    assert not model.results()[["unreached", "far"]].to_numpy().any()


@pytest.mark.parametrize(
    "changed",
    [np.column_stack([X, np.full(40, 7.0)]), X * 1e9, X + 1e9],
    ids=["constant column", "scaled", "shifted"],
)
def test_what_moves_no_neighbour_moves_no_probability(kind, changed):
    expected = fit(kind, X, Y).label_distributions_
    assert_allclose(fit(kind, changed, Y).label_distributions_, expected, atol=1e-4)


def test_more_copies_than_neighbours_stay_part_of_their_cluster(kind):
    model = fit(kind, features([[2.2, 2.1]] * 15), labels(size=55))
    assert_array_equal(model.transduction_, [*TRUTH, *[1] * 15])
    assert np.ptp(model.label_distributions_[40:], axis=0).max() == 0
    assert not model.unreached_.any()
    assert not model.rows_.graph.affinity.diagonal().any()


def test_a_point_with_both_labels_is_a_toss_up(kind):
    model = fit(kind, features([[1, 1]] * 3), [*Y, 0, 1, -1])
    assert_allclose(model.label_distributions_[-1], 0.5, atol=0.1)
    assert_array_equal(model.transduction_[:42], [*TRUTH, 0, 1])


def test_identical_rows_are_refused(any_kind):
    with pytest.raises(ValueError, match="All rows are the same"):
        any_kind().fit(np.ones((20, 2)), labelled_ends(20))


def test_a_column_that_drowns_the_others_is_named_and_standardising_cures_it(kind):
    noisy = np.column_stack([X, np.arange(40) * 17 % 40 * 2.5e7])
    with pytest.warns(nb.DataWarning, match="Column 2 makes up 100%"):
        fit(kind, noisy, Y)
    assert_array_equal(fit(kind, StandardScaler().fit_transform(noisy), Y).transduction_, TRUTH)


def test_an_outlier_is_flagged_and_harms_no_other_row(kind):
    model = fit(kind, features([[1e6, 1e6]]), labels(size=41))
    assert_array_equal(model.transduction_[:40], TRUTH)
    assert np.flatnonzero(model.far_).tolist() == [40]


def test_a_cluster_without_labels_is_flagged_and_counted_once(kind):
    points = features(disc(40, -40))
    with pytest.warns(nb.DataWarning, match="20 of 60 rows reach no label") as caught:
        model = fit(kind, points, labels(size=60))
    assert len(caught) == 1
    assert_array_equal(model.transduction_[:40], TRUTH)
    assert_array_equal(model.unreached_, np.arange(60) >= 40)
    if kind is nb.ParametricNeBC:
        assert_allclose(model.label_distributions_[40:], model.base_proba(points[40:]), atol=0.05)
    else:
        assert_allclose(model.label_distributions_[40:], 0.5, atol=0.2)


def test_far_new_rows_are_flagged(kind):
    model, new = fit(kind, X, Y), [[1e6, 1e6], [9, 9], [2.1, 2]]
    with pytest.warns(nb.DataWarning, match="2 of 3 rows lie far"):
        assert_distributions(model.predict_proba(new))
    assert model.results(new)["far"].tolist() == [True, True, False]


def test_labels_carry_along_long_chains_or_are_said_to_fade(kind):
    truth = np.repeat([0, 1], 150)
    points = np.column_stack([np.arange(300) % 150 / 10, 30 * truth])
    y = np.where(np.arange(300) % 150 == 0, truth, -1)
    if kind is nb.LabelIterationClassifier:
        with pytest.warns(nb.DataWarning, match="evidence is weak"):
            fit(kind, points, y)
    else:
        assert_array_equal(fit(kind, points, y).transduction_, truth)


@pytest.mark.filterwarnings("ignore:The evidence is weak")
def test_a_chain_is_cut_near_its_middle(kind):
    model = fit(kind, np.arange(200)[:, None] / 10, labelled_ends(200))
    assert model.transduction_[:90].max() == 0
    assert model.transduction_[110:].min() == 1


@pytest.mark.filterwarnings("ignore:The evidence is weak")
def test_the_harmonic_function_rises_evenly_along_a_chain_or_says_that_it_stopped():
    chain, y = np.arange(200)[:, None] / 10, labelled_ends(200)
    rising = fit(nb.HarmonicClassifier, chain, y).label_distributions_[:, 1]
    assert_allclose(rising[[50, 100, 150]], [0.25, 0.5, 0.75], atol=0.06)
    with pytest.warns(ConvergenceWarning):
        fit(nb.HarmonicClassifier, chain, y, method="iterate", max_iter=30)


def twenty_labels_against_one():
    y = np.full(80, -1)
    y[:40:2], y[75] = 0, 1
    return np.vstack([disc(0, 0, 40), disc(0.9, 0, 40)]), y


def test_known_proportions_recover_a_class_with_one_label(kind):
    model = fit(kind, *twenty_labels_against_one(), class_proportions=[0.5, 0.5])
    assert (model.transduction_[40:] == 1).sum() >= 30
    assert (model.transduction_[:40] == 0).sum() >= 30


@pytest.mark.parametrize(("gamma", "amount"), [(0.9, "Hardly any"), (0.99, "No")])
def test_a_swamped_class_draws_a_warning(gamma, amount):
    with pytest.warns(nb.DataWarning, match=rf"{amount} unlabelled row was assigned to \[1\]"):
        fit(nb.LabelIterationClassifier, *twenty_labels_against_one(), gamma=gamma)


def test_a_class_as_rare_as_its_labels_draws_no_warning():
    y = np.full(1012, -1)
    y[:1000:10], y[1000] = 0, 1
    model = fit(nb.HarmonicClassifier, np.vstack([disc(0, 0, 1000), disc(3, 0, 12)]), y)
    assert (model.transduction_ == 1).sum() == 12


def test_sparse_features_stay_sparse(kind):
    model = fit(kind, sp.csr_array(X), Y)
    assert_array_equal(model.transduction_, TRUTH)
    assert sp.issparse(model.rows_.graph.geometry.points)


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_a_bad_number_is_located(any_kind, value, word):
    spoilt = X.copy()
    spoilt[5, 1] = value
    with pytest.raises(ValueError, match=f"{word} in row 5, column 1"):
        any_kind().fit(spoilt, Y)


def test_two_rows_are_enough(kind):
    assert fit(kind, np.eye(2), [0, 1]).transduction_.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (labels(0, -1), "Only one class"),
        (np.full(40, -1), "No row is labelled"),
        (2 * TRUTH - 1, "-1 is a class, pass unlabeled=None"),
        (labels(-1, 1, np.nan), "-1 is a class, pass unlabeled=None"),
        (Y.astype(np.uint8), "unsigned .* 255"),
    ],
    ids=["one class", "no label", "signs", "signs and NaN", "wrapped marker"],
)
def test_labels_that_cannot_be_meant_are_refused(any_kind, y, message):
    with pytest.raises(ValueError, match=message):
        any_kind().fit(X, y)


@pytest.mark.filterwarnings("ignore::nebc_bayes.DataWarning")
def test_one_class_is_enough_once_the_classes_are_declared(kind):
    model = fit(kind, X, labels(0, -1), classes=[0, 1])
    assert model.classes_.tolist() == [0, 1]
    assert not model.transduction_[:20].any()


def test_fully_labelled_data_make_a_supervised_classifier(kind):
    assert_array_equal(fit(kind, X, TRUTH).predict(X + 0.01), TRUTH)


@pytest.mark.parametrize(
    ("y", "marker"), [(2 * TRUTH - 1, 0), (labels(-1, 1, np.nan), None)], ids=["0", "None"]
)
def test_minus_one_is_a_class_under_another_marker(kind, y, marker):
    assert_array_equal(fit(kind, X, y, unlabeled=marker).transduction_, 2 * TRUTH - 1)


TREES = ["ash", "elm"]
ENCODINGS = {
    "floats": (np.array(labels(0.0, 1.0, np.nan)), [0.0, 1.0]),
    "objects": (np.array(labels(*TREES), dtype=object), TREES),
    "list": (labels(*TREES), TREES),
    "None": (np.array(labels(*TREES, None)), TREES),
    "categorical": (pd.Series(pd.Categorical(labels(*TREES, None), ["elm", "ash", "oak"])), TREES),
    "Int64": (pd.Series(labels(unknown=pd.NA), dtype="Int64"), [0, 1]),
    "string": (pd.Series(labels(*TREES, pd.NA), dtype="string"), TREES),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_the_type_of_the_labels_changes_only_their_names(kind, encoding):
    y, classes = ENCODINGS[encoding]
    model = fit(kind, X, y)
    assert repr(model.transduction_.tolist()) == repr([classes[k] for k in TRUTH])
    assert_array_equal(model.label_distributions_, fit(kind, X, Y).label_distributions_)


def test_a_node_without_edges_is_flagged_and_changes_no_other(kind):
    alone = fit(kind, sp.csr_array(path(6)), labelled_ends(6), graph="precomputed")
    padded = sp.csr_array(np.pad(path(6), (0, 1)))
    with pytest.warns(nb.DataWarning, match="1 of 7 rows reach no label"):
        model = fit(kind, padded, [*labelled_ends(6), -1], graph="precomputed")
    assert alone.transduction_.tolist() == model.transduction_[:6].tolist() == [0, 0, 0, 1, 1, 1]
    assert model.unreached_.tolist() == [False] * 6 + [True]
    # The sampler draws other numbers for another size, and its base sees one more eigenvector.
    slack = 0.1 if kind is nb.DDDClassifier else 1e-4
    expected = [*alone.label_distributions_, [0.5, 0.5]]
    assert_allclose(model.label_distributions_, expected, atol=slack)


def one_way_edges():
    W = np.zeros((4, 4))
    W[1], W[2] = [3, 0, 1, 0], [0, 1, 0, 1]
    return W


def test_edges_may_run_one_way(kind):
    model = fit(kind, one_way_edges(), labelled_ends(4), graph="precomputed")
    assert model.transduction_[[0, 3]].tolist() == [0, 1]
    assert not model.unreached_.any()


@pytest.mark.parametrize(
    ("W", "expected"), [(path(6), np.linspace(0, 1, 6)), (one_way_edges(), [0, 1 / 7, 4 / 7, 1])]
)
def test_the_harmonic_function_has_its_known_values(W, expected):
    model = fit(nb.HarmonicClassifier, W, labelled_ends(len(W)), graph="precomputed")
    assert_allclose(model.label_distributions_[:, 1], expected, atol=1e-6)


def test_a_negative_affinity_is_refused(kind):
    W = path(6)
    W[2, 3] = W[3, 2] = -1
    with pytest.raises(ValueError, match="non-negative, but row 2, column 3"):
        kind(graph="precomputed").fit(W, labelled_ends(6))
