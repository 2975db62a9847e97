"""Several tags on a row."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import cross_val_predict

import nebc_bayes as nb
from nebc_bayes.observations.tag_table import read_tags

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(300, 4)), np.arange(300) + 1_000, list("wxyz"))
COIN = rng.random(300) < 0.5  # which X does not tell
TRUTH = pd.DataFrame({"high": X["w"] > 0, "outer": X["x"].abs() > 1, "coin": COIN, "twin": COIN})
WHOLE, PARTLY, HIDDEN = slice(80), slice(80, 100), slice(100, None)
Y = TRUTH.astype(float)
Y.iloc[HIDDEN], Y.iloc[PARTLY, 3] = np.nan, np.nan
NEW = X[:40] + 0.01


def quick(**settings):
    return nb.MultiLabelDDD(num_samples=25, label_design="random", **settings)


@pytest.fixture(scope="module")
def model():
    return quick().fit(X, Y)


def test_each_tag_finds_its_own_columns_and_keeps_its_labels(model):
    probs = model.label_distributions_
    assert roc_auc_score(TRUTH.iloc[HIDDEN, :2], probs[HIDDEN, :2], average=None).min() > 0.97
    np.testing.assert_array_equal(probs[WHOLE], TRUTH[WHOLE])
    assert len({id(each.rows_.graph) for each in model.estimators_}) == 1
    assert len({(each.gamma_, each.alpha_) for each in model.estimators_}) == 1


def test_a_labelled_tag_tells_its_twin_only_where_it_is_labelled(model):
    twin = model.label_distributions_[:, 3]
    assert abs(twin - COIN)[PARTLY].mean() < 0.25
    assert abs(twin - 0.5)[HIDDEN].mean() < 0.15


def test_a_tag_with_few_labels_borrows_from_one_with_many():
    wide = np.random.default_rng(1).normal(size=(400, 30))
    truth = wide.sum(axis=1) > 0
    few, many = (np.where(np.arange(400) < count, truth, -1) for count in (14, 250))
    together = quick().fit(wide, np.column_stack([many, few])).label_distributions_[250:, 1]
    alone = quick().fit(wide, few[:, None]).label_distributions_[250:, 0]
    assert roc_auc_score(truth[250:], together) > roc_auc_score(truth[250:], alone) + 0.1


def test_shares_add_up_the_probabilities_and_cover_the_truth(model):
    shares = model.tag_shares(0.99)
    np.testing.assert_allclose(shares["mean"], model.label_distributions_.mean(axis=0), atol=1e-6)
    assert TRUTH.mean().between(shares["lower"], shares["upper"]).all()
    side = pd.Series(np.where(X["w"] > 0, "right", "left"), X.index)
    gaps = model.tag_shares(by=side[::-1].sample(frac=1, random_state=0), versus="left")
    assert gaps.loc[("high", "right"), "lower"] > 0.7 > gaps.loc[("outer", "right"), "upper"]


def test_results_name_the_tags_and_the_rows_to_label(model):
    results = model.results()
    assert results.index.equals(X.index)
    assert results["predicted"][WHOLE].tolist() == [
        tuple(Y.columns[r]) for r in TRUTH.values[WHOLE]
    ]
    assert results["label_doubt"].notna().tolist() == Y.notna().any(axis=1).tolist()
    assert results["query_rank"][HIDDEN].count() == 10
    assert set(model.rows_to_audit(1_000)) == set(range(80, 300))


def test_it_follows_scikit_learn(model):
    predicted, truth = model.predict(NEW), TRUTH[:40]
    assert (predicted[:, :2] == truth.iloc[:, :2]).to_numpy().mean() > 0.9
    assert model.score(NEW, truth.iloc[:, ::-1]) == get_scorer("accuracy")(model, NEW, truth)
    assert model.score(NEW, truth.assign(coin=None, twin=-1)) > 0.8
    assert get_scorer("roc_auc")(model, NEW, truth) > 0.7
    np.testing.assert_allclose(model.predict_proba(NEW[:1]), model.predict_proba(NEW)[:1], 1e-4)
    folds = cross_val_predict(quick(), X[:60], TRUTH.iloc[:60, :2], cv=2, method="predict_proba")
    assert roc_auc_score(TRUTH["high"][:60], folds[:, 0]) > 0.9
    assert not hasattr(clone(model), "tags_")
    assert model.feature_names_in_.tolist() == list("wxyz")


def test_a_stored_model_gives_the_same_answers(model, tmp_path):
    nb.save(model, tmp_path / "tags.nc")
    loaded = nb.load(tmp_path / "tags.nc")
    for ask in (lambda m: m.results(), lambda m: m.results(NEW), lambda m: m.tag_shares()):
        pd.testing.assert_frame_equal(ask(loaded), ask(model))


def test_groups_are_held_out_for_all_tags_at_once():
    """Siblings are nearly equal and share their random tags, which nothing else predicts."""
    rng, subject = np.random.default_rng(2), np.arange(160) // 4
    points = rng.normal(size=(40, 3))[subject] + rng.normal(0, 0.01, (160, 3))
    tags = np.where(subject[:, None] < 30, (rng.random((40, 1)) < 0.5)[subject][:, [0, 0]], -1)
    for each in quick().fit(points, tags, groups=subject).estimators_:
        assert each.posterior_.expected_accuracy()["mean"] < 0.8


def test_text_tells_no_tag_from_no_label():
    cells = ["b; a", "a;b;", "None", "", None, "a; b?", "b; ?", '["b"]', ["a"], "[]"]
    codes = read_tags(cells, ";", None)
    assert list(codes) == ["a", "b"]
    assert codes.to_numpy().T.tolist() == [
        [1, 1, 0, -1, -1, 1, -1, 0, 1, 0],
        [1, 1, 0, -1, -1, -1, 1, 1, 0, 0],
    ]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (Y["high"], "give separator="),
        (Y.replace(1, 2), "only 0, 1"),
        (Y.assign(outer=np.nan), r"No row is labelled for \['outer'\]"),
        (Y.set_axis(list("aabc"), axis=1), "two columns of one name"),
        (Y[:50], "300 rows"),
        (Y.sample(frac=1, random_state=0), "different orders"),
    ],
)
def test_bad_tags_are_refused(labels, message):
    with pytest.raises(ValueError, match=message):
        quick().fit(X, labels)


def test_a_tag_on_no_labelled_row_is_rare_and_one_on_all_is_doubted():
    with pytest.warns(nb.DataWarning, match=r"lacking \['all'\]"):
        fitted = nb.MultiLabelDDD(num_samples=25).fit(X, Y[["high"]].assign(no=0 * Y.high, all=1))
    assert 0 < fitted.tag_shares().loc["no", "upper"] < 0.06


def test_two_classes_in_a_cell_point_here():
    with pytest.raises(ValueError, match="MultiLabelDDD"):
        nb.DDDClassifier().fit(X[:3], pd.Series([["a", "b"], ["a"], ["b"]], X.index[:3]))
    with pytest.warns(nb.DataWarning, match="MultiLabelDDD") as caught:
        nb.HarmonicClassifier().fit(X[:4], ["a; b", "c; d", "a; d", "e"])
    assert len(caught) == 1
