"""The same problem in another form gets the same answers, and a faulty one a clear word."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import nebc_bayes as nb
from nebc_bayes._checks import check_base_probs
from nebc_bayes.graph.build import build_graph
from tests.estimators.clusters import CLASSIFIERS, disc

TRUTH = np.arange(90) % 3
X = np.random.default_rng(0).normal(size=(90, 4)) + 2.5 * np.eye(4)[TRUTH]
Y = np.where(np.arange(90) < 15, TRUTH, -1)
NAMES = np.array(["ash", "elm", "oak"], dtype=object)
FRAME = pd.DataFrame(X, [f"tree {n}" for n in range(90)], list("abcd"))
PROBS = 0.3 * np.random.default_rng(0).dirichlet([1, 1, 1], 90) + 0.7 * np.eye(3)[TRUTH]
TABLE = pd.DataFrame(PROBS, FRAME.index, NAMES)


def answers(X, y=Y, kind=nb.DDDClassifier, **options):
    return kind(**options).fit(X, y).label_distributions_


@pytest.fixture(scope="module")
def monte_carlo():
    """The default's mean answer over seeds, and how far one seed's answer lies from it."""
    draws = np.array([answers(X, random_state=seed) for seed in range(6)])
    return draws.mean(axis=0), np.sqrt(draws.var(axis=0, ddof=1).mean() * (1 + 1 / 6))


@pytest.mark.parametrize("kind", CLASSIFIERS)
@settings(max_examples=4)
@given(seed=st.integers(1, 2**32), names=st.sampled_from([NAMES, [7, 30, 100], ["*", "é", "10"]]))
def test_names_and_orders_change_no_answer(kind, monte_carlo, seed, names):
    rng = np.random.default_rng(seed)
    rows, columns, names = rng.permutation(90), rng.permutation(4), rng.permutation(names).tolist()
    shuffled = FRAME.iloc[rows, columns].set_axis(rng.permutation(list("wxyz")), axis=1)
    model = kind().fit(shuffled, [None if k < 0 else names[k] for k in Y[rows]])
    found = pd.DataFrame(model.label_distributions_, rows, model.classes_).sort_index()[names]
    if kind is nb.DDDClassifier:
        mean, error = monte_carlo
        assert np.sqrt(np.mean((found.to_numpy() - mean) ** 2)) < 3 * error + 1e-4
    else:
        assert_allclose(found, answers(X, kind=kind), atol=1e-4)


def test_a_base_is_matched_by_name_and_may_be_rounded():
    y = np.where(Y < 0, None, NAMES[Y])
    expected = answers(FRAME, y, base=PROBS)
    assert_allclose(answers(FRAME, y, base=TABLE.iloc[::-1, ::-1]), expected, atol=1e-9)
    for base in PROBS.round(2), PROBS.astype(np.float16), TABLE.round(2).astype(np.float32):
        assert_allclose(answers(FRAME, y, base=base), expected, atol=0.03)


def test_rounding_is_allowed_for_by_the_number_of_classes_and_decimals():
    many = np.random.default_rng(0).dirichlet(np.ones(60), 90)
    assert_allclose(check_base_probs(many.round(2), 90).sum(axis=1), 1)
    assert_allclose(check_base_probs(PROBS.round(1), 90), PROBS, atol=0.1)
    for wrong in 0.97 * PROBS, (0.9 * PROBS).round(2), 0 * many:
        with pytest.raises(ValueError, match="must be a distribution"):
            check_base_probs(wrong, 90)


@pytest.mark.parametrize("columns", [["a", "b", "c"], make_column_selector(dtype_include=float)])
def test_a_base_may_pick_its_columns_by_name_or_type(columns):
    frame = FRAME.assign(d=np.arange(90) % 2)
    probs = []
    for chosen in columns, [0, 1, 2]:
        base = make_pipeline(make_column_transformer(("passthrough", chosen)), LogisticRegression())
        probs.append(
            nb.DDDClassifier(base=base).fit(frame, Y).predict_proba(frame.assign(a=frame.a + 0.01))
        )
    assert_allclose(*probs, atol=1e-9)


def test_a_seed_is_its_value_whatever_its_type():
    expected = answers(X, random_state=1)
    for seed in np.int64(1), np.uint8(1):
        assert_array_equal(answers(X, random_state=seed), expected)


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_sparse_is_dense_with_a_large_constant_column_and_a_million_empty_ones(kind, monte_carlo):
    dense = np.c_[X, np.full(90, 1.7e9)]
    sparse = sp.hstack([sp.csr_array((90, 2**20)), sp.csr_array(dense)], "csr")
    models = kind().fit(dense, Y), kind().fit(sparse, Y)
    gaps = models[0].predict_proba(dense * 1.0) - models[1].predict_proba(sparse)
    assert (
        np.sqrt(np.mean(gaps**2)) < (4 * monte_carlo[1] if kind is nb.DDDClassifier else 0) + 1e-4
    )


@pytest.mark.parametrize("value", [1e160, -1.7e308])
def test_a_cell_too_large_for_distances_is_named(value):
    frame = FRAME.copy()
    frame.loc["tree 20", "c"] = value
    model = nb.HarmonicClassifier(length_scales=[1] * 4)
    for call in model.fit(FRAME, Y).predict, lambda X: model.fit(X, Y):
        with pytest.raises(ValueError, match=r"e\+\d+ in row tree 20 of column 'c' is too far"):
            call(frame)
    with pytest.raises(ValueError, match="in row 20 of column 2 is too far"):
        model.fit(sp.csr_array(frame.to_numpy()), Y)


@pytest.mark.parametrize("form", [np.array, sp.csr_array, pd.DataFrame])
def test_a_matrix_given_as_graph_is_shown_the_right_call(form):
    with pytest.raises(ValueError, match=r'graph="precomputed" and fit\(W, y\).*affinity=W'):
        nb.DDDClassifier(graph=form(np.ones((90, 90)))).fit(X, Y)


@pytest.mark.parametrize("size", [90, 2100])
def test_a_gamma_near_one_takes_bounded_work_and_says_what_it_drops(size):
    W = build_graph(np.random.default_rng(0).normal(size=(size, 6))).affinity
    kept, dropped = nb.truncated_walk(W, 0.9999)
    exact = nb.walk_operator(W, 0.9999, tolerance=1e-6).rows(np.arange(2))
    assert (np.abs(kept[:2].toarray() - exact).sum(axis=1) / 2 <= dropped[:2] + 1e-5).all()


def test_collapse_is_warned_of_and_its_remedy_helps():
    points, truth = np.vstack([disc(0, 0, 40), disc(0.9, 0, 40)]), np.repeat([0, 1], 40)
    y = np.full(80, -1)
    y[0:40:2], y[75] = 0, 1
    with pytest.warns(nb.DataWarning, match="collapse into one class: 0 gets .*class_proportions"):
        before = nb.HarmonicClassifier().fit(points, y).transduction_
    after = nb.HarmonicClassifier(class_proportions=[0.5, 0.5]).fit(points, y).transduction_
    assert np.mean(before == truth) < 0.7 < np.mean(after == truth)


def test_a_class_that_really_is_large_is_no_collapse():
    points, y = np.vstack([disc(0, 0, 180), disc(2, 0, 20)]), np.full(200, -1)
    y[:9], y[180] = 0, 1
    assert nb.HarmonicClassifier().fit(points, y).transduction_.sum() == 20


def test_a_pickled_model_leaves_its_workspace_behind():
    model = nb.DDDClassifier().fit(X, Y)
    assert len(pickle.dumps(model.workspace)) < 100
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), model.predict_proba(X))


def test_the_logistic_base_ignores_empty_sparse_columns():
    wide = sp.hstack([sp.csr_array((90, 2**20)), sp.csr_array(X)], "csr")
    probs = [
        nb.DDDClassifier(base="logistic").fit(form, Y).predict_proba(1.01 * form)
        for form in (sp.csr_array(X), wide)
    ]
    assert_allclose(*probs, atol=1e-6)
