"""The second stage against a posterior that is written out and integrated by brute force."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_softmax, softmax

from nebc_bayes.bases.softmax import SoftmaxRegression
from nebc_bayes.calibration import second_stage
from nebc_bayes.calibration.second_stage import read_given


def draw(scores, given, classes, power=1.0):
    z, terms = read_given(given, len(classes))
    powers, start = np.full(len(classes), power), np.zeros(scores.shape[1])
    return z.toarray(), second_stage.draw_coefficients(
        SoftmaxRegression(scores.T[None], z), classes, powers, terms, start, 4000, 0
    )


@pytest.mark.parametrize(("size", "seed"), [(2, 0), (2, 1), (3, 2)])
def test_draws_have_the_moments_of_the_exact_posterior(size, seed, monkeypatch):
    monkeypatch.setattr(second_stage, "_EFFECT_FREEDOM", 1e9)  # which fixes τ
    monkeypatch.setattr(second_stage, "_CURVE_FREEDOM", 1e9)
    rng = np.random.default_rng(seed)
    scores, column = log_softmax(rng.normal(size=(60, size)), axis=1), rng.normal(size=60)
    classes = np.argmax(scores + np.outer(column, np.arange(size)) + rng.gumbel(size=(60, size)), 1)
    z, draws = draw(scores, column, classes, power=0.8)

    noise = rng.standard_normal((30_000, draws.shape[1]))
    thetas = draws.mean(axis=0) + 1.3 * noise @ np.linalg.cholesky(np.cov(draws.T)).T
    logits = thetas[:, :1, None] * scores + z @ thetas[:, 1:].reshape(-1, 3, size)
    sds = np.repeat([0.4, 1.4, 1.2, 0.3], [1, size, size, size])
    density = 0.8 * log_softmax(logits, axis=2)[:, np.arange(60), classes].sum(axis=1)
    density -= (((thetas - np.eye(len(sds))[0]) / sds) ** 2).sum(axis=1) / 2
    weights = softmax(density + (noise**2).sum(axis=1) / 2)
    assert 1 / (weights @ weights) > 5_000

    def identified(theta):  # w, and the last class against the first in each β
        return np.column_stack([theta[:, 0], theta[:, size::size] - theta[:, 1::size]])

    mean = weights @ identified(thetas)
    sd = np.sqrt(weights @ (identified(thetas) - mean) ** 2)
    assert_allclose((identified(draws).mean(axis=0) - mean) / sd, 0, atol=0.1)
    assert_allclose(identified(draws).std(axis=0), sd, rtol=0.1)


@pytest.mark.parametrize("spread", [0.5, 1.5])
def test_a_group_with_no_label_is_as_uncertain_as_the_others_are_different(spread):
    rng = np.random.default_rng(0)
    group, effects = rng.integers(150, size=3000), spread * rng.normal(size=(150, 2))
    classes = np.argmax(effects[group] + rng.gumbel(size=(3000, 2)), axis=1)
    z, terms = read_given(pd.Categorical([*group, 150]), 3001)
    regression = SoftmaxRegression(np.zeros((1, 2, 3000)), z[:-1])
    arguments = regression, classes, np.ones(3000), terms, np.zeros(2), 1000, 0
    unseen = second_stage.draw_coefficients(*arguments)[:, -2:]
    assert np.diff(unseen).std() == pytest.approx(np.diff(effects).std(), rel=0.2)


def test_columns_are_read_by_their_kind():
    table = pd.DataFrame(
        {
            "number": [1.0, 2.0, 3.0, np.nan],
            "text": ["a", "b", None, "a"],
            "flag": [0, 1, 1, 0],
            "same": 7,
            "day": pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-03", "2020-01-02"]),
        }
    )
    z, terms = read_given(table, 4)
    assert terms.tolist() == [0, 1, 2, 2, 3, 3, 3, 4, 4, 5, *[-1] * (2 + 6)]  # squares, products
    assert_allclose(z.toarray()[:, 1], [-1, 0, 1, 0])
    assert_allclose(z.toarray()[:, 9], np.array([-1, 0, 1, 0]) * 1.5**0.5)


@pytest.mark.parametrize(
    "form",
    [
        lambda days: days.dt.date,
        lambda days: days.dt.to_period("D"),
        lambda days: days.astype("date32[pyarrow]"),
        lambda days: (days - days[0]).astype(object),
        lambda days: days.dt.day.map(Decimal),
    ],
)
def test_dates_and_decimals_are_numbers(form):
    days = pd.Series(pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-09", "2020-01-04"]))
    assert_allclose(read_given(form(days), 4).z.toarray(), read_given([1, 2, 9, 4], 4).z.toarray())
