"""Another model's probabilities, with no label and with the first few."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.preprocessing import normalize

import nebc_bayes as nb

NAMES = ["ash", "elm", "oak"]


def noisy_model(seed=0, size=300, shares=(0.5, 0.3, 0.2)):
    """Clusters, and calibrated probabilities whose errors have nothing to do with them."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(3, size, p=shares)
    X = rng.normal(size=(size, 6)) + 3 * np.eye(6)[truth]
    logits = 1.2 * rng.normal(1.2 * np.eye(3)[truth]) + np.log(np.add(shares, 1e-2))
    return X, truth, pd.DataFrame(softmax(logits, axis=1), columns=NAMES)


def fit(X, y=None, **inputs):
    return nb.DDDClassifier(num_samples=50).fit(X, y, **inputs)


def accuracy(probs, truth):
    return np.mean(np.argmax(probs, axis=1) == truth)


def test_the_features_repair_a_noisy_model_and_the_intervals_are_wide():
    X, truth, P = noisy_model()
    model = fit(X[:200], prior_proba=P[:200])
    assert model.classes_.tolist() == NAMES
    assert accuracy(model.label_distributions_, truth[:200]) > accuracy(P[:200], truth[:200]) + 0.08
    later = model.predict_proba(X[200:], prior_proba=P[200:])
    assert accuracy(later, truth[200:]) > accuracy(P[200:], truth[200:]) + 0.05
    assert model.posterior_.expected_accuracy()["lower"] < 0.55
    assert "nothing checks" in model.summary()
    assert not model.unreached_.any()
    assert len(model.rows_to_label(5)) == 5


def test_texts_find_their_clusters_from_poor_descriptions():
    rng = np.random.default_rng(1)
    truth, centers = rng.integers(3, size=300), rng.normal(size=(3, 40))
    X = normalize(centers[truth] + 2 * rng.normal(size=(300, 40)))
    P = softmax(20 * X @ normalize(centers + 2.5 * rng.normal(size=(3, 40))).T, axis=1)
    model = fit(X, [None] * 300, prior_proba=P)
    assert model.classes_.tolist() == [0, 1, 2]
    assert accuracy(model.label_distributions_, truth) > accuracy(P, truth) + 0.15


def test_a_sound_model_of_a_rare_class_is_not_pulled_to_the_clusters():
    X = np.random.default_rng(2).normal(size=(400, 4))
    chance = 1 / (1 + np.exp(-8 * (np.abs(X[:, 0]) - 1.6)))
    P = np.column_stack([1 - chance, chance])
    assert accuracy(fit(X, prior_proba=P).label_distributions_, P.argmax(axis=1)) > 0.95


def test_the_first_labels_keep_a_good_model_and_more_overrule_a_false_one():
    X, truth, P = noisy_model()
    names = pd.Series(np.array(NAMES)[truth])
    one = fit(X, names.where(names.index < 1), prior_proba=P)
    assert one.classes_.tolist() == NAMES
    assert accuracy(one.label_distributions_, truth) > accuracy(P, truth) + 0.05
    y = names.where(names.index < 40)
    misled = fit(X, y, prior_proba=P.set_axis(np.roll(NAMES, 1), axis=1))
    assert np.mean(misled.transduction_ == names) > np.mean(fit(X, y).transduction_ == names) - 0.02


@pytest.mark.filterwarnings("ignore:(No|Hardly any) unlabelled row")
def test_a_class_that_the_table_lacks_may_be_absent_until_a_label_names_it():
    X, _, P = noisy_model(shares=(0.6, 0.4, 0))
    P = softmax(2 * np.log(P) + [0, 0, 6], axis=1)
    assert np.mean(P.argmax(axis=1) == 2) > 0.03
    counts = fit(X, prior_proba=P).posterior_.class_count_intervals()
    assert counts["lower"][2] == 0 < counts["lower"][0]
    y = np.where(np.arange(300) == P[:, 2].argmax(), 2, -1)
    model = nb.DDDClassifier(classes=[0, 1, 2], num_samples=50).fit(X, y, prior_proba=P)
    assert model.posterior_.class_count_intervals()["lower"][2] > 0


def test_equal_rows_keep_their_different_probabilities():
    X, _, P = noisy_model()
    X[:2], P.iloc[:2] = 0, [[0.9, 0.05, 0.05], [0.05, 0.05, 0.9]]
    assert fit(X, prior_proba=P).transduction_[:2].tolist() == ["ash", "oak"]


def test_a_fit_with_no_label_is_stored_whole(tmp_path):
    X, _, P = noisy_model()
    nb.save(model := fit(X, prior_proba=P.add_prefix("p_")), tmp_path / "model.nc")
    loaded = nb.load(tmp_path / "model.nc")
    assert loaded.classes_.tolist() == NAMES
    found = (each.predict_proba(X + 0.1, prior_proba=P) for each in (loaded, model))
    assert_allclose(*found)
