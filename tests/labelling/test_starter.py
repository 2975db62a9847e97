import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_digits
from sklearn.neighbors import kneighbors_graph

import nebc_bayes as nb


def groups(sizes, seed=0):
    y = np.repeat(np.arange(len(sizes)), sizes)
    return 9 * np.eye(6)[y] + np.random.default_rng(seed).normal(size=(len(y), 6)), y


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_group_comes_early_and_lone_outliers_do_not(seed):
    X, y = groups([300, 150, 100, 12], seed)
    X[:3] += 60 * np.eye(6)[3:]
    rows = nb.starter_rows(X, 8)
    assert set(y[rows]) == {0, 1, 2, 3}  # 8 random rows find the last one time in six
    assert rows.min() >= 3


def test_few_rows_find_every_digit():
    X, y = load_digits(return_X_y=True)
    assert len(set(y[nb.starter_rows(X[:590], 14)])) == 10


def test_the_search_goes_on_where_the_labels_leave_off():
    X, y = groups([200, 100, 100])
    labelled = np.arange(0, 300, 10)
    rows = nb.starter_rows(X, 5, labelled)
    assert y[rows[0]] == 2
    assert not np.isin(rows, labelled).any()
    assert np.array_equal(rows, nb.starter_rows(X, 5, np.isin(np.arange(400), labelled)))


def test_no_row_equals_another_or_a_labelled_one():
    X = np.tile(groups([5, 5])[0], (20, 1))
    assert sorted(nb.starter_rows(X, 50, [13, 197]) % 10) == [0, 1, 2, 4, 5, 6, 8, 9]
    assert not len(nb.starter_rows(X, 3, np.arange(10)))


@pytest.mark.parametrize("form", [sp.csr_matrix, pd.DataFrame, np.ndarray.tolist])
def test_every_form_of_table_is_covered(form):
    X, y = groups([60, 40, 30])
    assert set(y[nb.starter_rows(form(X), 3)]) == {0, 1, 2}


def test_a_precomputed_graph_is_covered():
    X, y = groups([60, 40, 30])
    assert set(y[nb.starter_rows(kneighbors_graph(X, 8), 3, graph="precomputed")]) == {0, 1, 2}


def test_a_large_table_is_searched_through_a_seeded_sample(monkeypatch):
    monkeypatch.setattr("nebc_bayes.estimators.starter_rows.MAX_SEARCHED", 300)
    X, y = groups([2000, 700, 300])
    first, again, other = (nb.starter_rows(X, 2, [0], random_state=seed) for seed in (0, 0, 1))
    assert set(y[first]) == {1, 2}
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("labelled", [[-1], [20], [0.5], ["a"], [True, False], [[1]]])
def test_bad_rows_are_refused(labelled):
    with pytest.raises(ValueError, match="labelled must be positions from 0 to 19"):
        nb.starter_rows(groups([10, 10])[0], 2, labelled)
