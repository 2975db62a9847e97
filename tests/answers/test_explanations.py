import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.neighbors import kneighbors_graph

import nebc_bayes as nb
from tests.answers.blobs import TRUTH, UNIFORM, X, fitted, labels

ROWS = [3, 44, 91, 122, 150, 187]


@pytest.mark.parametrize("settings", [{}, UNIFORM, {"base": "logistic"}], ids=str)
def test_removing_the_named_column_matters_more_than_removing_another(settings):
    model, named, others = fitted(**settings), [], []
    reasons = model.explain(ROWS, count=1).query("kind == 'column'")
    for row, k, column in reasons[["row", "predicted", "source"]].to_numpy():
        left = model.predict_proba(np.where(np.eye(5), X.mean(axis=0), X[row]))[:, k]
        named.append(left[column])
        others.append(np.delete(left, column).mean())
    assert len(named) == len(ROWS)
    assert np.mean(named) < np.mean(others) - 0.01


@pytest.mark.parametrize("settings", [{}, UNIFORM], ids=str)
def test_removing_the_named_labels_matters_more_than_removing_others_of_that_class(settings):
    model, y = fitted(**settings), labels()
    again = clone(model).set_params(gamma=model.gamma_, alpha=model.alpha_)
    labelled, rows = np.flatnonzero(y == 1), np.flatnonzero((TRUTH == 1) & (y < 0))
    left = pd.DataFrame(
        {
            i: again.fit(X, np.where(np.arange(200) == i, -1, y)).posterior_.proba[:, 1]
            for i in labelled
        }
    )
    named = model.explain(rows, count=1).query("kind == 'label' and predicted == 1")
    ranks = left.rank(axis=1)  # 1 for the label whose removal costs the row most, of 6
    found = [
        ranks.loc[row, source] for row, source in zip(named["row"], named["source"], strict=True)
    ]
    assert len(found) > 45
    assert np.mean(found) < 2.5  # 3.5 by chance, with a standard error of 0.25


def test_a_scaled_table_is_explained_in_its_own_names_and_units():
    scales = np.array([1, 1000, 0.01, 1, 1])
    table = pd.DataFrame(X * scales + 7, columns=list("abcde"))
    model = nb.DDDClassifier(length_scales=scales).fit(table, labels())
    best = model.explain([3, 91, 150], count=1).query("kind == 'column'")
    assert best["source"].tolist() == ["a", "b", "c"]
    assert best["value"].tolist() == pytest.approx([table.a[3], table.b[91], table.c[150]])


@pytest.mark.parametrize("empty", [0, 2000])
def test_of_a_sparse_rows_words_the_telling_one_is_named(empty):
    rng = np.random.default_rng(0)
    words = (rng.random((200, 60)) < 0.04) * 1.0
    words[:, :12] = 0
    for _ in range(2):
        words[np.arange(200), 4 * TRUTH + rng.integers(0, 4, 200)] = 1
    words = np.hstack([np.zeros((200, empty)), words, np.full((200, 1), 9)])
    reasons = nb.DDDClassifier().fit(sp.csr_array(words), labels()).explain(ROWS, count=1)
    best = reasons.query("kind == 'column'")
    assert ((best["source"] - empty) // 4).tolist() == TRUTH[ROWS].tolist()
    assert best["value"].tolist() == pytest.approx([1] * 6)


def test_a_graph_alone_has_labels_to_name_and_no_columns():
    W = kneighbors_graph(X, 10)
    model = nb.DDDClassifier(graph="precomputed").fit(W + W.T, labels())
    reasons = model.explain([3, 5])
    assert set(reasons["kind"]) == {"label"}
    assert (reasons["source"] != reasons["row"]).all()  # row 5 has a label
    assert reasons.groupby("row")["weight"].sum().between(0.2, 1).all()
    assert model.explain([]).empty
    with pytest.raises(ValueError, match="rows must be positions from 0 to 199"):
        model.explain([200])
