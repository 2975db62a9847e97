"""Labels and votes that name a parent."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import nebc_bayes as nb
from nebc_bayes._labels import check_classes
from nebc_bayes.observations.hierarchy import hierarchy_of, read_parents

CLASSES = np.array(["B", "CD4", "CD8", "mono"], object)
PARENTS = {"CD4": "T", "CD8": "T", "T": "lymph", "B": "lymph"}
UNDER = {"T": ["CD4", "CD8"], "lymph": ["B", "CD4", "CD8"]}


def cells(seed=0, size=400, coarse=150):
    """Three exact labels of each class, and further ones at the two levels above."""
    rng = np.random.default_rng(seed)
    codes = np.r_[np.arange(12) % 4, rng.choice(4, size - 12, p=[0.15, 0.4, 0.25, 0.2])]
    X = rng.normal(size=(size, 12)) + 2.5 * np.eye(12)[codes]
    truth = pd.Series(CLASSES[codes])
    y = truth.where(truth.index < 12 + coarse)
    y[12:] = y[12:].mask(y.isin(UNDER["T"]), "T")
    y[12:30] = y[12:30].mask(y.isin(["T", "B"]), "lymph")
    return X, truth, y


@pytest.fixture(scope="module")
def fitted():
    X, truth, y = cells()
    return nb.DDDClassifier(parents=PARENTS, num_samples=60).fit(X, y), X, truth, y


def test_a_coarse_row_is_of_its_parent_in_every_answer(fitted):
    model, X, _, y = fitted
    results, posterior = model.results(), model.posterior_
    assert_array_equal(model.classes_, CLASSES)
    assert_array_equal(results["given"].astype(object).fillna(""), y.fillna(""))
    drawn = np.vstack([CLASSES[posterior.label_draws], model.imputations(X[:, :1], 100)])
    for parent, children in UNDER.items():
        rows = (y == parent).to_numpy()
        assert_allclose(results[rows][[f"p_{name}" for name in children]].sum(axis=1), 1, atol=1e-6)
        assert np.isin(drawn[:, rows], children).all()
        assert np.isin(model.predict(X[rows]), children).all()
        assert results["sure_label"][rows].isin([*children, "T", parent]).all()


def test_the_sure_label_is_the_narrowest_name_that_has_the_level(fitted):
    results = fitted[0].results(level=0.8)
    chances = {name: results[f"p_{name}"] for name in CLASSES}
    chances |= {parent: sum(chances[name] for name in UNDER[parent]) for parent in UNDER}
    is_sure = pd.DataFrame(chances) >= 0.8
    expected = is_sure.idxmax(axis=1).where(is_sure.any(axis=1), "")
    assert_array_equal(results["sure_label"].astype(object).fillna(""), expected)
    assert {"T", "lymph", "CD4", ""} <= {*expected}


def test_a_parents_share_is_the_sum_of_its_classes_in_each_draw(fitted):
    model, X, _, _ = fitted
    shares, draws = model.posterior_.class_shares(), CLASSES[model.posterior_.label_draws]
    bounds = np.quantile(np.isin(draws, UNDER["T"]).mean(axis=1), [0.05, 0.95])
    assert_allclose(shares.loc["T", ["lower", "upper"]], bounds, atol=0.004)
    by_side = model.posterior_.class_shares(by=X[:, 5] > 0).loc[True]
    for table in shares, by_side, model.class_shares_of(X[200:] + 0.01):
        for parent, children in UNDER.items():
            assert table["mean"][parent] == pytest.approx(table["mean"][children].sum())
    assert "'T': " in model.summary()


def test_coarse_labels_teach_the_other_rows_and_the_shares():
    gains, errors = [], []
    for seed in range(4):
        X, truth, y = cells(seed)
        models = [
            nb.DDDClassifier(parents=PARENTS, label_design="random", num_samples=25).fit(X, labels)
            for labels in (y, y.mask(y.isin(UNDER)))
        ]
        gains.append([np.mean((model.transduction_ == truth)[y.isna()]) for model in models])
        shares = [pd.Series(m.label_distributions_.mean(axis=0), m.classes_) for m in models]
        errors.append([each[["CD4", "CD8"]].sum() - 0.65 for each in shares])
    assert np.subtract(*np.mean(gains, axis=0)) > 0.04
    with_them, dropped = np.abs(errors).mean(axis=0)
    assert with_them < 0.05 < dropped


def test_a_stored_fit_keeps_its_parents(fitted, tmp_path):
    model, X, _, _ = fitted
    nb.save(model, tmp_path / "model.nc")
    loaded = nb.load(tmp_path / "model.nc")
    pd.testing.assert_frame_equal(loaded.results(), model.results())
    pd.testing.assert_frame_equal(loaded.results(X + 0.1), model.results(X + 0.1))
    assert loaded.parents == PARENTS


@pytest.mark.filterwarnings("ignore:(No|Hardly any) unlabelled row|The evidence is weak")
def test_siblings_that_no_exact_label_tells_apart_stay_in_doubt():
    X, truth, _ = cells()
    y = truth.replace({"CD4": "T", "CD8": "T", "B": "rest", "mono": "rest"}).where(truth.index < 99)
    parents = {"CD4": "T", "CD8": "T", "B": "rest", "mono": "rest"}
    model = nb.DDDClassifier(parents=parents, classes=CLASSES, label_design="random")
    model.set_params(num_samples=40).fit(X, y)
    assert np.mean(pd.Series(model.transduction_).map(parents) == truth.map(parents)) > 0.9
    assert model.label_distributions_.max() < 0.65
    shares = model.posterior_.class_shares().eval("upper - lower")
    assert shares["CD4"] > 0.3 > 2 * shares["T"]


def test_a_vote_for_a_parent_speaks_for_its_classes_alike():
    X, truth, y = cells(coarse=0)
    votes = truth.replace({"CD4": "t", "CD8": "T"}).to_frame("gate")
    model = nb.DDDClassifier(parents=PARENTS, num_samples=25).fit(X, y, votes=votes)
    assert_array_equal(model.classes_, CLASSES)
    assert np.isin(model.transduction_[truth.isin(UNDER["T"])], UNDER["T"]).mean() > 0.97
    probs = model.predict_proba(np.zeros((2, 12)), votes=pd.DataFrame({"gate": ["T", "B"]}))
    assert probs[0, 1:3].sum() > 0.7 > 2 * probs[1, 1:3].sum()


def test_grades_may_have_parents():
    X, truth, y = cells()
    grades = pd.CategoricalDtype(["mono", "CD8", "CD4", "T", "B", "lymph"], ordered=True)
    model = nb.DDDClassifier(parents=PARENTS, num_samples=25).fit(X, y.astype(grades))
    assert model.classes_.tolist() == ["mono", "CD8", "CD4", "B"]
    assert np.isin(model.results()["median"][y == "T"], UNDER["T"]).all()


@given(st.lists(st.integers(0, 5), min_size=6, max_size=6))
def test_a_parent_covers_what_the_powers_of_its_tree_reach(steps):
    parent_of = {k: k + step for k, step in enumerate(steps) if step}
    classes = np.setdiff1d(np.arange(11), list(parent_of.values()))
    tree = np.zeros((11, 11))
    tree[list(parent_of), list(parent_of.values())] = 1
    found = hierarchy_of(read_parents(parent_of), classes, np.array([None]))
    reach = np.linalg.inv(np.eye(11) - tree).round() > 0
    assert_array_equal(found.members, reach[np.ix_(classes, found.parents.astype(int))].T)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"parents": PARENTS | {"lymph": "CD4"}}, "a cycle, .*'lymph'"),
        ({"parents": PARENTS | {"mono": "mono"}}, "a cycle, 'mono' → 'mono'"),
        ({"parents": PARENTS | {"CD9": "T"}}, r"\['CD9'\], which is neither a class nor a parent"),
        ({"parents": {"T": ["CD4", "CD8"]}}, "The children are the keys"),
        ({"parents": ["T"]}, "must map each class to its parent"),
        ({"parents": PARENTS, "classes": CLASSES[:3]}, "'mono', which classes does not"),
        ({"parents": PARENTS, "base": "uniform"}, "log_likelihood"),
    ],
)
def test_what_cannot_be_a_hierarchy_is_refused(settings, message):
    X, _, y = cells()
    with pytest.raises(ValueError, match=message):
        nb.DDDClassifier(**settings).fit(X, y)


def test_a_class_that_others_extend_draws_a_warning_and_a_grade_does_not():
    for names in ["T cell", "CD4 T cell", "B"], ["animal", "animal/dog", "animal/cat"]:
        with pytest.warns(nb.DataWarning, match=f"'{names[0]}' is .*{names[1]}.*parents"):
            check_classes(pd.Series(names))
    for names in ["spam", "not spam"], ["good", "very good", "fairly good"], ["1", "1.5", "1.7"]:
        check_classes(pd.Series(names))
