"""Weighted shares, claims about a population, and the check of a user's statistic."""

from itertools import count

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit

import nebc_bayes as nb
from nebc_bayes.answers import estimates
from tests.replicates import is_honest

SIZE, RNG = 400, np.random.default_rng(0)
CHEAP = {"gamma": 0, "alpha": np.inf, "num_samples": 25, "num_chains": 2}


def known_fit(truth):
    """A fit in which every label is known, so that only the sampling error is left."""
    return nb.DDDClassifier(base="uniform").fit(np.arange(len(truth))[:, None] ** 0.5, truth)


def weak_fit(rng, truth, known, design="random", **told):
    """The base knows something of each row's class, and nothing of any other column."""
    scores = rng.normal(1.2 * truth - 0.6)
    model = nb.DDDClassifier(
        base=expit(np.outer(scores, [-1.2, 1.2])), label_design=design, **CHEAP
    )
    return model.fit(scores[:, None], np.where(known, truth, -1), **told)


@pytest.mark.parametrize("clusters", [None, np.arange(SIZE) % 7])
def test_with_every_label_known_shares_are_those_of_weighted_least_squares(clusters):
    truth, side, weights = (
        RNG.integers(2, size=SIZE),
        RNG.integers(2, size=SIZE),
        RNG.lognormal(size=SIZE),
    )
    options = {"groups": np.arange(SIZE) if clusters is None else clusters}
    robust = {"cov_type": "cluster", "cov_kwds": options, "use_t": True}
    posterior, asked = (
        known_fit(truth).posterior_,
        {"weights": weights, "population": True, "clusters": clusters},
    )
    overall = sm.WLS(truth, np.ones(SIZE), weights).fit(**robust).conf_int(0.1)[0]
    contrast = sm.WLS(truth, sm.add_constant(side), weights).fit(**robust).conf_int(0.1)[1]
    # Barnard and Rubin's degrees of freedom are a little under those of the complete data.
    for found, expected in (
        (posterior.class_shares(**asked).loc[1], overall),
        (posterior.class_shares(by=side, versus=0, **asked).loc[1, 1], contrast),
    ):
        assert found["mean"] == pytest.approx(expected.mean())
        assert 0.995 < (found["upper"] - found["lower"]) / np.ptp(expected) < 1.06


@pytest.mark.filterwarnings("ignore:About .* of the labels seem wrong")
def test_weighted_shares_hold_where_the_weights_follow_the_class_and_unweighted_ones_do_not():
    def shares(weighted):
        for rng in map(np.random.default_rng, count()):
            truth = rng.integers(2, size=SIZE)
            weights = rng.lognormal(0.8 * truth, 0.5)
            posterior = weak_fit(rng, truth, rng.random(SIZE) < 0.25).posterior_
            found = posterior.class_shares(weights=weights if weighted else np.ones(SIZE))
            yield found.loc[1], np.average(truth, weights=weights)

    assert is_honest(shares(True), 30)
    assert not is_honest(shares(False), 30)


def test_several_columns_give_a_group_for_each_combination():
    truth = RNG.integers(2, size=SIZE)
    by = pd.DataFrame(
        {"sex": RNG.choice(["f", "m"], SIZE), "site": RNG.choice(["a", "b", None], SIZE)}
    )
    posterior = known_fit(truth).posterior_
    found = posterior.class_shares(by=by).xs(1, level="class")
    assert found.index.names == ["sex", "site"]
    assert_allclose(
        found["mean"], by.assign(y=truth).groupby(["sex", "site"], dropna=False)["y"].mean()
    )
    gaps = posterior.class_shares(by=by, versus=("f", "a")).xs(1, level="class")["mean"]
    assert_allclose(gaps, found["mean"].iloc[1:] - found["mean"].iloc[0])
    ticks = nb.plots.plot_shares(posterior.class_shares(by=by["site"])).get_yticklabels()
    assert [tick.get_text() for tick in ticks[:4]] == ["0 · a", "0 · b", "0 · (missing)", "1 · a"]


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ({"weights": -np.ones(6)}, "0 or more"),
        ({"weights": [1, 1, np.nan, 1, 1, 1]}, "for each of the 6 rows"),
        ({"weights": [0, 0, 0, 1, 1, 1], "by": [*"aaabbb"]}, "all 0 in a group"),
        ({"clusters": [*"aaabbb"]}, "need population=True"),
        ({"clusters": ["a"] * 6, "population": True}, "two or more"),
    ],
)
def test_bad_weights_and_clusters_are_refused(question, message):
    with pytest.raises(ValueError, match=message):
        known_fit(np.arange(6) % 2).posterior_.class_shares(**question)


@pytest.mark.filterwarnings("ignore:The labels corrected")
@pytest.mark.parametrize("stratified", [False, True])
def test_the_check_catches_a_column_that_was_left_out(stratified, monkeypatch):
    def gaps():
        for rng in map(np.random.default_rng, count()):
            side, stratum = rng.integers(2, size=(2, SIZE))
            truth = 1 * (rng.random(SIZE) < 0.5 + (0.3 + 0.4 * stratum) * (side - 0.5))
            known = rng.random(SIZE) < (np.where(stratum, 0.15, 0.45) if stratified else 0.3)
            told = {"design": "auto", "strata": stratum} if stratified else {}

            def gap(labels, side=side):
                return labels[side == 1].mean() - labels[side == 0].mean()

            yield (
                weak_fit(rng, truth, known, **told).estimate(gap, [], count=60).iloc[0],
                gap(truth),
            )

    assert is_honest(gaps(), 25)
    monkeypatch.setattr(estimates, "_check_weights", lambda *_: None)
    assert not is_honest(gaps(), 25)


def test_the_check_leaves_a_statistic_of_the_known_labels_alone():
    truth, known = RNG.integers(2, size=SIZE), np.arange(SIZE) % 2 == 0
    found = weak_fit(RNG, truth, known).estimate(lambda y: np.mean((y == truth)[known]) / 3, [])
    assert_allclose(found.iloc[0], 1 / 3)


def test_a_large_correction_and_a_missing_check_are_both_said():
    truth = RNG.integers(2, size=SIZE)
    known = np.arange(SIZE) % 2 == 0
    with pytest.warns(nb.DataWarning, match="labels corrected.*given="):
        found = weak_fit(RNG, truth, known).estimate(lambda y: np.mean(y == truth), [], count=40)
    assert found.columns.name is None
    found = weak_fit(RNG, truth, known, "per_class").estimate(np.mean, [], count=40)
    assert "unchecked" in str(found)


def test_imputations_keep_an_interaction_with_the_label():
    rng = np.random.default_rng(1)
    truth, (dose, noise) = rng.integers(2, size=1500), rng.normal(size=(2, 1500))
    outcome, model = truth * dose + noise, weak_fit(rng, truth, rng.random(1500) < 0.3)
    drawn = model.imputations(np.c_[outcome, dose], 30)
    slopes = [np.linalg.lstsq(np.c_[y**0, y, dose, y * dose], outcome)[0][3] for y in drawn]
    assert abs(np.mean(slopes) - 1) < 0.2  # Straight lines alone give 0.45.


def test_a_value_and_its_error_serve_as_a_statsmodels_result_does():
    truth = RNG.integers(2, size=SIZE)
    model, options = weak_fit(RNG, truth, np.arange(SIZE) < 200), {"population": True, "count": 20}
    pair = model.estimate(lambda y: (y.mean(), y.std(ddof=1) / SIZE**0.5, SIZE - 1), [], **options)
    assert_allclose(pair, model.estimate(lambda y: sm.OLS(y, np.ones(SIZE)).fit(), [], **options))
    few = model.estimate(lambda y: (y.mean(), 1.0, 4), [], **options).iloc[0]
    assert 2.13 < few["upper"] - few["mean"] < 2.5  # Student's t with 4 degrees has 2.13.


@pytest.mark.filterwarnings("ignore:.*(boundary|converge|singular)")
def test_a_mixed_models_variance_is_that_of_its_summary():
    rows = pd.DataFrame({"site": np.arange(96) % 6, "k": np.arange(96) // 48})
    rows["cost"] = 3 * RNG.normal(size=96) + 8 * RNG.normal(size=6)[rows["site"]]
    result = smf.mixedlm("cost ~ k", rows, groups="site").fit()
    found = known_fit(rows["k"]).estimate(lambda _: result, [], count=20)
    assert found.loc["site Var", "mean"] == pytest.approx(result.cov_re.iloc[0, 0])


@pytest.mark.parametrize("grades", [["low", "medium", "high"], [3, 2, 1]])
def test_ordered_classes_reach_the_statistic_in_their_order(grades):
    model = known_fit(pd.Categorical.from_codes(np.arange(30) % 3, grades, ordered=True))
    found = model.estimate(lambda labels: np.mean(labels >= grades[1]), [], count=20)
    assert found["mean"][0] == pytest.approx(2 / 3)
