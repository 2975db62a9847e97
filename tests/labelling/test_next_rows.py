import numpy as np
import pytest

import nebc_bayes as nb
from nebc_bayes.bases.experts.linear import word_columns
from nebc_bayes.labelling.next_rows import margins
from nebc_bayes.labelling.optimal_design import Unknown, best_rows
from tests.answers.blobs import TRUTH, X, fitted, labels


def test_queries_cover_each_open_question_once():
    group = np.repeat([0, 1, 2], [30, 20, 10])
    unknown = np.random.default_rng(0).choice([-0.96, 0.96], (500, 3))[:, group]
    spread = np.hstack([unknown, np.zeros((500, 40))]) / 500**0.5  # the last are known coin tosses
    chosen = best_rows([Unknown(spread, np.repeat([0.01, 1], [60, 40]), np.ones(100))], 3)
    assert group[chosen].tolist() == [0, 1, 2]


@pytest.mark.parametrize("seed", range(3))
def test_queries_match_conditioning_the_whole_covariance(seed):
    rng = np.random.default_rng(seed)
    unknowns = [
        Unknown(rng.normal(0, 0.1, (rank, 40)), rng.random(40) + 0.1, rng.random(40), importance)
        for rank, importance in [(30, 1), (5, 3)]
    ]
    covariances, bonus, expected = [u.spread.T @ u.spread for u in unknowns], rng.random(40) / 9, []
    for place in range(12):
        pairs = list(zip(unknowns, covariances, strict=True))
        gains = np.array([u.weights @ C**2 / (np.diag(C) + u.noise) for u, C in pairs])
        if place == 0:
            scales = [0.25, 0.75] / gains.max(axis=1)
        scores = scales @ gains + bonus
        scores[expected] = -np.inf
        expected.append(i := scores.argmax())
        covariances = [C - np.outer(C[i], C[i]) / (C[i, i] + u.noise[i]) for u, C in pairs]
    assert best_rows(unknowns, 12, bonus).tolist() == expected


def test_under_a_fixed_base_the_spread_is_near_that_of_exact_draws():
    posterior = fitted(base="uniform", anchors=None).posterior_
    rows = posterior.unlabelled
    order = np.argsort(-posterior.proba[rows], axis=1)[None]
    draws = np.take_along_axis(posterior.probability_draws(rows), order, axis=2)
    sd = np.linalg.norm(margins(posterior, rows).spread, axis=0)
    ratio = sd / (draws[..., 0] - draws[..., 1]).std(axis=0)
    assert np.median(ratio) == pytest.approx(1, abs=0.15)


@pytest.mark.filterwarnings("ignore:The evidence is weak")
@pytest.mark.parametrize("base", ["graph_gp", "uniform"])
def test_a_batch_has_no_copies_and_rows_equal_to_a_label_come_last(base):
    point = np.repeat(np.arange(20), 10)
    y = np.where(np.arange(200) % 50 == 0, TRUTH[10 * point], -1)
    model = nb.DDDClassifier(base=base).fit(X[10 * point], y)
    asked = point[model.rows_to_label(50)]
    assert sorted(asked) == list(range(20))
    assert sorted(asked[16:]) == [0, 5, 10, 15]


def test_with_nothing_to_learn_the_least_sure_rows_come_first():
    sigma = np.array([[0.9, 0.1], [0.7, 0.3], [0.45, 0.55], [0.2, 0.8]])
    posterior = nb.sample_posterior(np.eye(4), sigma, [0, -1, -1, -1], alpha=np.inf)
    assert posterior.rows_to_label(3).tolist() == [2, 1, 3]


def test_a_forecast_grows_with_the_batch_until_nothing_is_left_to_gain():
    model = fitted()
    gains = [model.forecast(batch) for batch in (1, 20, 100, 180, 10**6)]
    now = model.posterior_.expected_accuracy()
    for forecast in gains:
        assert forecast[["accuracy", "lower", "upper"]].tolist() == now.tolist()
        assert forecast["gain_lower"] <= forecast["gain"] <= forecast["gain_upper"]
    assert 0 < gains[0]["gain"] < gains[1]["gain"] < gains[2]["gain"] <= gains[3]["gain"]
    assert gains[3]["gain"] == gains[4]["gain"] == pytest.approx(1 - now["mean"])
    with pytest.raises(ValueError, match="batch"):
        model.forecast(0)


def test_the_forecast_is_near_what_the_batch_adds():
    expected, added = [], []
    points = X - 2 * np.eye(5)[TRUTH]  # closer together, so that there is much to learn
    model = nb.DDDClassifier()
    for seed in range(5):
        y, rng = np.full(200, -1), np.random.default_rng(seed)
        rows = [rng.choice(np.flatnonzero(k == TRUTH), 3, replace=False) for k in range(3)]
        y[rows] = TRUTH[rows]
        was_open, before = y < 0, model.fit(points, y).transduction_ == TRUTH
        expected.append(model.forecast(20)["gain"])
        asked = model.rows_to_label(20)
        y[asked] = TRUTH[asked]
        after = model.fit(points, y).transduction_ == TRUTH
        added.append(after[was_open].mean() - before[was_open].mean())
    assert 0.5 < np.mean(expected) / np.mean(added) < 2


def test_queries_are_unlabelled_and_the_same_each_time():
    rows = fitted().rows_to_label(15)
    assert (labels()[rows] < 0).all()
    assert np.array_equal(rows, fitted().rows_to_label(15))


def test_texts_are_picked_from_every_subject_and_then_from_those_not_yet_labelled():
    rng, subject = np.random.default_rng(0), np.repeat(np.arange(5), 40)
    words = np.zeros((200, 150))
    words[np.arange(200)[:, None], 30 * subject[:, None] + rng.integers(0, 30, (200, 5))] = 1
    assert word_columns(np.hstack([X, words])[:, 4:]).tolist() == list(range(1, 151))
    assert word_columns(words + rng.random(words.shape)) is None
    assert sorted(subject[nb.starter_rows(words, 5)]) == [0, 1, 2, 3, 4]
    y = np.where((subject < 3) & (np.arange(200) % 8 == 0), subject, -1)
    assert sorted(subject[nb.starter_rows(words, 2, y >= 0)]) == [3, 4]
    rows = nb.DDDClassifier().fit(words, y).rows_to_label(12)
    assert len(set(rows)) == 12
    assert {3, 4} <= set(subject[rows[:3]])
