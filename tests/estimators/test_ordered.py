"""Ordered classes."""

from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.model_selection import cross_val_score

import nebc_bayes as nb
from nebc_bayes.answers.prediction_sets import prediction_sets

GRADES = ["poor", "fair", "good", "fine", "best"]
CUTS, NOISE = norm.ppf(np.linspace(0, 1, 6)), 0.4
rng = np.random.default_rng(0)
X = rng.normal(size=(400, 6))
MEAN = X.sum(axis=1) * np.sqrt((1 - NOISE**2) / 6)
TRUTH = np.searchsorted(CUTS, MEAN + NOISE * rng.normal(size=400)) - 1
CODES = np.where(rng.random(400) < 0.25, TRUTH, -1)
Y, HIDDEN = pd.Categorical.from_codes(CODES, GRADES, ordered=True), CODES < 0


def quick(**settings):
    return nb.DDDClassifier(num_samples=25, label_design="random", **settings)


@pytest.fixture(scope="module")
def model():
    return quick().fit(X, Y)


@pytest.fixture(scope="module")
def unordered():
    return quick().fit(X, CODES)


def test_the_order_brings_the_probabilities_close_to_the_true_ones(model, unordered):
    true = np.diff(norm.cdf((CUTS - MEAN[:, None]) / NOISE))
    ours, theirs = (abs(m.label_distributions_ - true)[HIDDEN].mean() for m in (model, unordered))
    assert ours < 0.5 * theirs
    assert model.base_weights_.idxmax() == "grade: linear"


def test_a_false_order_does_no_harm(unordered):
    false = quick().fit(X, pd.Categorical(CODES, [2, 0, 4, 1, 3], ordered=True))
    probs = false.label_distributions_[:, np.argsort(false.classes_)]
    ours, theirs = (
        np.log(p[HIDDEN, TRUTH[HIDDEN]]).mean() for p in (probs, unordered.label_distributions_)
    )
    assert ours > theirs - 0.02


@pytest.mark.parametrize("rows", [None, X[:50] + 0.01])
def test_results_keep_the_order_and_give_ranges(model, rows):
    results = model.results(rows)
    probs = results.filter(like="p_")
    assert model.classes_.tolist() == GRADES == [name[2:] for name in probs]
    for row in results.itertuples():
        low, high = GRADES.index(row.median_lower), GRADES.index(row.median_upper)
        assert row.prediction_set == tuple(GRADES[low : high + 1])
    medians = [np.quantile(range(5), 0.5, weights=p, method="inverted_cdf") for p in probs.values]
    assert results["median"].cat.codes.tolist() == medians
    assert (results["median"] >= "poor").all()


@pytest.mark.parametrize("level", [0.3, 0.8, 0.99])
def test_a_range_is_the_shortest_that_holds_the_level(level):
    probs = np.random.default_rng(1).dirichlet(np.full(6, 0.5), 100)
    for p, found in zip(probs, prediction_sets(probs, level, ranges=True), strict=True):
        spans = [range(a, b + 1) for a, b in combinations_with_replacement(range(6), 2)]
        best = min((s for s in spans if p[s].sum() >= level), key=lambda s: (len(s), -p[s].sum()))
        assert np.flatnonzero(found).tolist() == list(best)


@pytest.mark.parametrize("kind", [{}, {"per_class": True}, {"calibrated": True}])
def test_no_kind_of_set_skips_a_grade(model, kind):
    assert model.posterior_.prediction_sets(proba=[[0.5, 0, 0, 0, 0.5]], **kind).all()


def test_a_stored_model_keeps_the_order(model, tmp_path):
    nb.save(model, tmp_path / "model.nc")
    loaded = nb.load(tmp_path / "model.nc")
    pd.testing.assert_frame_equal(loaded.results(X[:9] + 0.1), model.results(X[:9] + 0.1))


def test_entries_without_names_are_refused_unless_the_order_is_the_sorted_one():
    probs = np.random.default_rng(2).dirichlet(np.ones(5), 400)
    for settings, arguments in [
        ({"base": probs}, {}),
        ({"base": pd.DataFrame(probs)}, {}),
        ({"class_proportions": [0.2] * 5}, {}),
        ({}, {"prior_proba": probs}),
    ]:
        with pytest.raises(ValueError, match="is not the sorted one"):
            quick(**settings).fit(X, Y, **arguments)
    named = nb.DDDClassifier(base=pd.DataFrame(probs, columns=GRADES).sort_index(axis=1)).fit(X, Y)
    numbered = nb.DDDClassifier(base=probs).fit(X, Y.rename_categories(range(5)))
    np.testing.assert_allclose(named.label_distributions_, numbered.label_distributions_)


def test_categories_are_classes_without_a_label_but_a_marker_is_none():
    stars = pd.Categorical(np.where(HIDDEN | (CODES == 2), -1, CODES / 2), [-1, 0, 0.5, 1, 1.5, 2])
    even = np.full((400, 5), 0.2)
    assert quick().fit(X, stars.as_ordered(), prior_proba=even).classes_.tolist() == [
        0,
        0.5,
        1,
        1.5,
        2,
    ]
    with pytest.raises(ValueError, match="ordered categories"):
        quick(classes=GRADES[1:]).fit(X, Y)


def test_the_bins_of_pandas_are_grades():
    bins = Y.rename_categories(pd.IntervalIndex.from_breaks(range(6)))
    results = quick(base="uniform").fit(X, bins).results()
    assert results["median"][~HIDDEN].tolist() == bins[~HIDDEN].tolist()


def test_folds_keep_the_order_in_a_form_that_scorers_read_rightly():
    rows, labels, folds = nb.hidden_label_folds(X, Y)
    assert labels.ordered
    scores = cross_val_score(quick(), rows, labels, cv=folds[:1], scoring="neg_log_loss")
    assert scores[0] > -np.log(5) + 0.3
