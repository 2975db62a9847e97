import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import accuracy_score, log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score

import nebc_bayes as nb
from tests.estimators.clusters import TRUTH, disc

X = np.vstack([disc(0, 0), disc(0.5, 0)])  # overlapping, so that a leaked label would show
Y = np.where(np.arange(40) % 20 >= 14, TRUTH, -1)


def test_each_label_is_hidden_once_and_every_row_stays_in_place():
    X_all, y_all, folds = nb.hidden_label_folds(X, Y, 3)
    assert sorted(np.concatenate([test for _, test in folds])) == np.flatnonzero(Y >= 0).tolist()
    for train, test in folds:
        assert_array_equal(X_all[train], X)
        assert_array_equal(y_all[train], np.where(np.isin(np.arange(40), test), -1, Y))
        assert np.bincount(y_all[test]).tolist() == [2, 2]


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, pd.DataFrame])
@pytest.mark.parametrize("graph", ["knn", "precomputed"])
def test_scores_are_those_of_hiding_the_labels_by_hand(graph, form):
    data = form(X if graph == "knn" else rbf_kernel(X, gamma=30) - np.eye(40))
    model = nb.HarmonicClassifier(graph=graph)
    X_all, y_all, folds = nb.hidden_label_folds(data, Y, 3, precomputed=graph != "knn")
    scores = cross_val_score(model, X_all, y_all, cv=folds, scoring="neg_log_loss")
    for score, (_, test) in zip(scores, folds, strict=True):
        probs = model.fit(data, np.where(np.isin(np.arange(40), test), -1, Y)).label_distributions_
        assert_allclose(-score, log_loss(Y[test], probs[test]), atol=1e-5)


@pytest.mark.parametrize(
    ("names", "marker"),
    [(["ash", "elm", None], -1), ([False, True, None], -1), ([-1, 1, 0], 0), ([-1, 1, None], None)],
)
@pytest.mark.parametrize("scoring", [None, "accuracy"])
def test_any_type_of_label_can_be_scored(names, marker, scoring):
    y = np.array(names, dtype=object)[Y]
    X_all, y_all, folds = nb.hidden_label_folds(X, y, 3, unlabeled=marker)
    model = nb.HarmonicClassifier(unlabeled=marker)
    scores = cross_val_score(model, X_all, y_all, cv=folds, scoring=scoring, error_score="raise")
    for score, (_, test) in zip(scores, folds, strict=True):
        plain = nb.HarmonicClassifier().fit(X, np.where(np.isin(np.arange(40), test), -1, Y))
        assert score == accuracy_score(Y[test], plain.transduction_[test])


def test_the_seed_decides_the_folds():
    def hidden(seed):
        return [test.tolist() for _, test in nb.hidden_label_folds(X, Y, random_state=seed)[2]]

    assert hidden(1) == hidden(1) != hidden(2)


def test_the_only_label_of_a_class_is_never_hidden():
    with pytest.warns(nb.DataWarning, match=r"\[2\] have one label each"):
        _, y_all, folds = nb.hidden_label_folds(X, [2, *Y[1:]], 3)
    assert [y_all[train][0] for train, _ in folds] == [2, 2, 2]


def test_impossible_folds_are_refused():
    with pytest.raises(ValueError, match="Only 12 labels can be hidden"):
        nb.hidden_label_folds(X, Y, 13)
    with pytest.raises(ValueError, match=r"shape \(40, 40\)"):
        nb.hidden_label_folds(X, Y, precomputed=True)
