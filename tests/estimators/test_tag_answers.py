"""The questions that tags share with classes, and votes on tags."""

from itertools import count

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import nebc_bayes as nb
from nebc_bayes.answers.imputation import impute_event, intervals
from tests.replicates import is_honest

SIZE, LABELLED = 500, 150
HIDDEN = slice(LABELLED, None)


def simulate(seed, shift=0):
    """`high` and `wide` show in X. `coin` does not, and `twin` always goes with it."""
    rng = np.random.default_rng(seed)
    high, wide, coin = rng.random((3, SIZE)) < [[0.3 + shift], [0.5], [0.5]]
    X = rng.normal(size=(SIZE, 3)) + 4 * np.column_stack([high, wide, 0 * coin])
    truth = pd.DataFrame({"high": high, "wide": wide, "coin": coin, "twin": coin}).astype(int)
    return pd.DataFrame(X, columns=list("xyz")), truth


X, TRUTH = simulate(0)
Y = TRUTH.mask(np.broadcast_to(np.arange(SIZE)[:, None] >= LABELLED, TRUTH.shape))
SEEN = ["high", "wide"]


def fit(*data, separator=None, design="auto", **beside):
    model = nb.MultiLabelDDD(num_samples=50, separator=separator, label_design=design)
    return model.fit(*data, **beside)


@pytest.fixture(scope="module")
def model():
    return fit(X, Y, design="random")


@pytest.fixture(scope="module")
def visible():
    """A fit of the tags that X shows, with one wrong label."""
    labels = Y[SEEN].copy()
    labels.loc[WRONG, "wide"] = 0
    return fit(X, labels, design="random")


WRONG = X["y"][:LABELLED].idxmax()


def test_imputations_keep_the_labels_and_which_tags_go_together(model):
    drawn = model.imputations([], 40)
    assert drawn.shape == (40, SIZE, 4)
    assert (drawn[:, :LABELLED] == TRUTH[:LABELLED].to_numpy()).all()
    agree = (drawn[:, HIDDEN, :, None] == drawn[:, HIDDEN, None]).mean(axis=(0, 1))
    assert agree[2, 3] > 0.9  # Were each tag drawn alone, it would be a half.
    assert abs(agree[1, 2] - 0.5) < 0.1


def test_an_estimate_relates_tags_to_one_another_and_to_a_column_that_x_lacks(model):
    price = 2 * TRUTH["coin"] + np.random.default_rng(1).normal(size=SIZE)

    def statistic(tags):
        gap = price[tags["coin"] == 1].mean() - price[tags["coin"] == 0].mean()
        return {"both": (tags["high"] & tags["wide"]).mean(), "gap": gap}

    found, true = model.estimate(statistic, price, level=0.99), pd.Series(statistic(TRUTH))
    assert true.between(found["lower"], found["upper"]).all()
    assert (found["lower"] > 0.7 * true).all()


def test_a_row_is_accepted_only_if_all_its_tags_are_sure(model, visible):
    assert not model.accept(0.9).any()
    accepted, results = visible.accept(0.95), visible.results()
    right = (visible.transduction_ == TRUTH[SEEN]).all(axis=1)
    assert not accepted[:LABELLED].any()
    assert (SIZE - LABELLED) / 3 < accepted.sum() < SIZE - LABELLED
    assert right[accepted].mean() >= 0.95
    assert results["confidence"][accepted].min() > results["confidence"][~accepted][HIDDEN].max()
    assert visible.accept_note(0.95).startswith(f"{accepted.sum()} of the 350 unlabelled rows")


def test_the_forecast_is_of_rows_with_every_tag_right(model, visible):
    for each, tags in (model, list(TRUTH)), (visible, SEEN):
        ahead = each.forecast(20, level=0.99)
        right = (each.transduction_ == TRUTH[tags])[HIDDEN].all(axis=1).mean()
        assert ahead["lower"] < right < ahead["upper"]
        of_tags = [tag.posterior_.expected_accuracy()["mean"] for tag in each.estimators_]
        # It is measured on whole rows, and so meets the tags' own figures within its error.
        error = (ahead["upper"] - ahead["lower"]) / 5
        assert np.prod(of_tags) - 2 * error < ahead["accuracy"] < min(of_tags) + 2 * error
        assert ahead["accuracy"] < np.mean(of_tags)
        assert 0 < ahead["gain"] < 1 - ahead["accuracy"]


def test_the_tags_doubts_do_not_add_up_where_whole_rows_are_right():
    rng = np.random.default_rng(0)
    kind = rng.integers(8, size=300)
    truth = rng.integers(2, size=(8, 8))[kind]
    labels = np.where(np.arange(300)[:, None] < 60, truth, -1)
    model = fit(6 * np.eye(8)[kind] + rng.normal(size=(300, 8)), labels)
    assert (model.transduction_ == truth).all(axis=1)[60:].mean() > 0.99
    imputed = model.estimate(lambda tags: (tags == model.transduction_).all(axis=1)[60:].mean(), [])
    assert imputed["upper"].item() < 0.98 < model.forecast()["upper"]


@pytest.mark.parametrize("checked", [150, 0])
def test_chances_that_are_too_low_are_corrected_by_held_out_rows_and_not_without(checked):
    def replicates():
        for seed in count():
            rng = np.random.default_rng(seed)
            log_odds = rng.normal(2, 1, 600)
            said, right = expit(log_odds - 1.5), rng.random(600) < expit(log_odds)
            held_out = said[:150], right[:150], np.full(150, checked / 150)
            shares = np.mean(list(impute_event(*held_out, said[150:], seed)), axis=1)
            yield intervals(shares[:, None], 0.9, [0]).iloc[0], right[150:].mean()

    assert is_honest(replicates(), 25) == bool(checked)


def test_the_wrong_tag_leads_the_suspects(visible):
    suspects = visible.suspect_labels()
    assert suspects.index[0] == ("wide", WRONG)
    assert len(suspects) == 2 * LABELLED
    assert visible.results()["label_doubt"].idxmax() == WRONG


def test_each_tag_is_explained_by_its_own_column(visible):
    rows = LABELLED + np.flatnonzero(((X["x"] > 4) & (X["y"] < 0))[HIDDEN])[:5]
    reasons = visible.explain(rows, count=1)
    columns = reasons[reasons["kind"] == "column"]
    assert set(columns.loc["high", "source"]) == {"x"}
    assert set(columns.loc["wide", "source"]) == {"y"}
    assert set(reasons.loc[reasons["kind"] == "label", "source"]) <= set(range(LABELLED))


def test_a_new_batch_has_its_own_shares(visible):
    batch, truth = simulate(1, shift=0.4)
    shares = visible.tag_shares_of(batch, level=0.99)
    assert truth[SEEN].mean().between(shares["lower"], shares["upper"]).all()
    assert shares.loc["high", "lower"] > visible.tag_shares(0.99).loc["high", "upper"]
    with pytest.warns(nb.DataWarning, match="batch differs"):
        visible.tag_shares_of(batch + [0, 0, 30])


def said(truth, accuracy, seed):
    return truth ^ (np.random.default_rng(seed).random(truth.shape) > accuracy)


def votes_on(truth):
    both = truth[["high", "coin"]]
    return {
        "good": said(both, 0.9, 1),
        "poor": said(both, 0.7, 2),
        "part": said(both, 0.8, 3)[["coin"]],
    }


def as_text(table):
    def cell(row):
        return ";".join([*row.index[row == 1], *(row.index[row.isna()] + "?")]) or "none"

    return table.reindex(columns=["coin", "high"]).apply(cell, axis=1)


@pytest.fixture(scope="module")
def voted():
    return fit(X, Y[["coin", "high"]], votes=votes_on(TRUTH))


def test_votes_tell_a_tag_that_x_does_not_and_each_source_is_judged(voted):
    assert roc_auc_score(TRUTH["coin"][HIDDEN], voted.label_distributions_[HIDDEN, 0]) > 0.93
    quality = voted.source_quality(0.99)
    assert set(quality.loc["high"].index) == {"good", "poor"}
    true = pd.Series({"good": 0.9, "poor": 0.7, "part": 0.8})
    of_coin = quality.loc["coin"].loc[true.index]
    assert true.between(of_coin["lower"], of_coin["upper"]).all()
    assert (of_coin["upper"] - of_coin["lower"] < 0.2).all()


def test_new_rows_bring_their_votes_also_to_a_stored_model(voted, tmp_path):
    batch, truth = simulate(1)
    results = voted.results(batch, votes=votes_on(truth))
    assert roc_auc_score(truth["coin"], results["p_coin"]) > 0.93
    nb.save(voted, tmp_path / "tags.nc")
    loaded = nb.load(tmp_path / "tags.nc")
    assert_frame_equal(loaded.results(batch, votes=votes_on(truth)), results)
    assert_frame_equal(loaded.source_quality(), voted.source_quality())


def test_votes_in_text_are_the_same_votes(voted):
    cells = pd.DataFrame({name: as_text(table) for name, table in votes_on(TRUTH).items()})
    labels = as_text(TRUTH).where(Y["coin"].notna())
    found = fit(X, labels, separator=";", votes=cells)
    np.testing.assert_allclose(found.label_distributions_, voted.label_distributions_, atol=1e-6)


def test_votes_alone_name_the_tags_and_fill_them_in():
    model = fit(X, votes=votes_on(TRUTH))
    assert model.tags_.tolist() == ["high", "coin"]
    assert roc_auc_score(TRUTH[model.tags_], model.label_distributions_, average=None).min() > 0.9


@pytest.mark.parametrize(
    ("votes", "message"),
    [
        (TRUTH, r"as \{source: a table like Y\}"),
        ({"short": TRUTH.to_numpy()[:9]}, "a row for each of the 500"),
        ({"odd": 2 * TRUTH}, "only 0, 1"),
    ],
)
def test_bad_votes_are_refused(votes, message):
    with pytest.raises(ValueError, match=message):
        fit(X, Y, votes=votes)
