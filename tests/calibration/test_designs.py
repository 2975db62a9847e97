"""Whole fits under each design. How often the intervals hold is in `test_coverage.py`."""

import functools
import pickle
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nebc_bayes as nb
from nebc_bayes._reuse import Workspace
from nebc_bayes.calibration.groups import Groups
from nebc_bayes.inference import pipeline
from tests.data.format1.make import FOLDER

pytestmark = pytest.mark.filterwarnings(
    "ignore::nebc_bayes.DataWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)
SIZE = 600
WORKSPACES = defaultdict(Workspace)


def simulate(seed):
    """Two overlapping classes, of which the second has a share between 10% and 35%."""
    rng = np.random.default_rng(seed)
    truth = (rng.random(SIZE) < rng.uniform(0.1, 0.35)).astype(int)
    return rng.normal(size=(SIZE, 2)) + np.outer(truth, [2.2, 0]), truth, rng


def pick(how, X, truth, rng):
    if how == "random":
        return rng.choice(SIZE, 60, replace=False)
    if how == "per_class":
        return np.concatenate([rng.choice(np.flatnonzero(truth == k), 15, False) for k in (0, 1)])
    # A labelling loop: three of each class to begin with, and then rows near the boundary.
    first = np.concatenate([np.flatnonzero(truth == k)[:3] for k in (0, 1)])
    nearness = np.exp(-2 * (X[:, 0] - 1.4) ** 2)
    return np.union1d(first, rng.choice(SIZE, 34, replace=False, p=nearness / nearness.sum()))


def fit(X, truth, rows, audit=None, groups=None, **options):
    y = np.where(np.isin(np.arange(len(X)), rows), truth, -1)
    model = nb.DDDClassifier(num_samples=200, num_chains=1, max_atoms=8, **options)
    model._workspace = WORKSPACES[X[0, 0]]  # one graph and spectrum for each table
    return model.fit(X, y, audit=audit, groups=groups)


def width(interval):
    return interval["upper"] - interval["lower"]


def test_a_quota_that_is_taken_as_random_inflates_the_rarer_class():
    right, wrong = (
        fitted("per_class", label_design=design).posterior_.class_shares(0.99).loc[1]
        for design in ("per_class", "random")
    )
    assert right["lower"] < simulate(0)[1].mean() < wrong["lower"]
    assert right["mean"] < wrong["mean"]


def test_an_audit_narrows_the_intervals_of_chosen_labels():
    plain, (X, truth, rng) = fitted("chosen", label_design="chosen"), simulate(0)
    rows = np.flatnonzero(plain.rows_.y >= 0)
    audit = rng.choice(np.setdiff1d(np.arange(SIZE), rows), 80, replace=False)
    audited = fit(X, truth, [*rows, *audit], np.isin(np.arange(SIZE), audit), label_design="chosen")
    before, after = (model.posterior_.class_shares().loc[1] for model in (plain, audited))
    assert width(after) < 0.75 * width(before)


def awkward(kind, seed):
    """Return a table, its classes, and how many of its first rows are labelled."""
    rng = np.random.default_rng([seed, len(kind)])
    if kind == "drift":
        truth = (rng.random(400) < np.repeat([0.3, 0.7], [100, 300])).astype(int)
        return rng.normal(size=(400, 4)) + np.outer(truth, [2, 0, 0, 0]), truth, 100
    unit = np.r_[np.tile(np.arange(40), 3), 40:320] if kind == "copies" else np.arange(400) // 8
    truth = (rng.random(320) < 0.4).astype(int)
    X = (rng.normal(size=(320, 6)) + np.outer(truth, [1.5, 0, 0, 0, 0, 0]))[unit]
    return X + (kind != "copies") * 0.25 * rng.normal(size=X.shape), truth[unit], 120


@pytest.mark.parametrize(
    ("kind", "said"),
    [
        ("drift", "per class"),
        ("copies", "80 labelled rows are copies"),
        ("subjects", "seem to come in"),
        ("named subjects", "lie in 15 groups"),
    ],
)
def test_a_fit_allows_for_drift_and_for_labels_that_vouch_for_one_another(kind, said, monkeypatch):
    X, truth, count = awkward(kind, 0)
    # Under "auto" the naive fit would see that these labels lie apart, and be wary for that reason.
    groups, design = np.arange(400) // 8 if "named" in kind else None, "random"
    model = fit(
        X, truth, np.arange(count), None, groups, label_design="auto" if kind == "drift" else design
    )
    assert said in model.summary()
    if kind == "drift":
        assert model.record_.design.by_name["random"] < 0.1
        return
    assert model.posterior_.held_out.worth.sum() < count / 2
    monkeypatch.setattr(pipeline, "find_groups", lambda observed, _: Groups(observed.y, None))
    naive = fit(X, truth, np.arange(count), label_design=design)
    ours, theirs = (each.posterior_.expected_accuracy()["mean"] for each in (model, naive))
    assert ours < theirs


def test_equal_numbers_of_labels_do_not_hide_a_rare_class():
    truth = np.repeat([0, 1], [370, 50])
    X = np.random.default_rng([0, 1]).normal(size=(420, 5)) + 1.8 * np.eye(5)[truth]
    models = (fit(X, truth, np.r_[:30, 370:400], label_design=name) for name in ("auto", "random"))
    found, naive = (model.posterior_.class_count_intervals(0.99) for model in models)
    assert found["lower"][1] <= 20 < naive["lower"][1]


def test_a_declared_class_that_random_labels_miss_is_rare():
    X, truth, rng = simulate(0)
    rows = pick("random", X, truth, rng)
    shares = fit(X, truth, rows, classes=[0, 1, 2]).posterior_.class_shares()
    assert shares["mean"][2] < 3 / len(rows)  # the rule of three


def test_a_row_far_from_every_label_has_wider_bounds_than_one_beside_them():
    rng, cluster = np.random.default_rng(0), np.arange(300) % 3
    X = rng.standard_normal((300, 3)) + 10 * np.eye(3)[cluster]
    table = fit(X, cluster, np.flatnonzero(cluster < 2)[:40], label_design="random").results()[60:]
    widths = (table["upper"] - table["lower"]).groupby(cluster[60:]).median()
    assert widths[2] > 2 * widths[:2].max()


@functools.cache
def fitted(how, **options):
    X, truth, rng = simulate(0)
    return fit(X, truth, pick(how, X, truth, rng), **options)


@pytest.mark.parametrize("design", ["random", "per_class", "chosen"])
def test_probabilities_counts_and_draws_agree(design):
    model = fitted(design, label_design=design)
    counts, table = model.posterior_.class_counts(), model.results()
    expected = table.loc[table["given"].isna(), "p_1"].sum()
    assert model.posterior_.class_count_intervals()["mean"][1] == pytest.approx(expected)
    assert abs(counts[:, 1].mean() - expected) < 4 * counts[:, 1].std() / np.sqrt(len(counts))
    assert model.label_design_ == design
    assert model.design_note() in model.summary()


@pytest.mark.parametrize("design", ["random", "per_class"])
def test_auto_says_what_it_assumed(design):
    assert fitted(design).label_design_ == design
    assert "label_design" in fitted(design).design_note()


def test_auto_says_what_else_it_allows_for_and_what_naming_the_design_would_gain():
    X, truth, _ = simulate(0)
    X = X + np.random.default_rng(1).normal(0, 2, X.shape)  # Weak features cannot tell the design.
    mixed, named = (
        fit(X, truth, np.arange(0, SIZE, 6), label_design=d) for d in ("auto", "random")
    )
    before, after = (width(model.posterior_.class_shares().loc[1]) for model in (mixed, named))
    promised = mixed.record_.design.narrowing
    assert "also allows that they were picked per class" in mixed.design_note()
    assert (
        f'"random" would narrow the intervals for counts by about {promised:.0%}' in mixed.summary()
    )
    assert promised == pytest.approx(1 - after / before, abs=0.15)


def stratified():
    """Half of the labels are from a fifth of the rows, where the second class is common."""
    rng, site = np.random.default_rng(0), np.arange(SIZE) % 5 == 0
    truth = (rng.random(SIZE) < np.where(site, 0.8, 0.1)).astype(int)
    y = np.where(pd.Series(rng.random(SIZE)).groupby(site).rank() <= 60, truth, -1)
    return rng.normal(size=(SIZE, 2)) + truth[:, None] / 2, y, site, truth


def test_strata_and_their_chances_give_one_answer_and_survive_storage(tmp_path):
    X, y, site, truth = stratified()
    models = [
        nb.DDDClassifier(num_samples=50).fit(X, y, **told)
        for told in (
            {"strata": np.where(site, "town", None)},
            {"label_probability": 0.125 + 0.375 * site},
        )
    ]
    nb.save(models[0], tmp_path / "model.nc")
    for model in models[1], nb.load(tmp_path / "model.nc"):
        assert_allclose(model.label_distributions_, models[0].label_distributions_)
        assert "chance of a label is as given" in model.design_note()
    share = models[0].posterior_.class_shares(0.99).loc[1]
    assert share["lower"] < truth.mean() < share["upper"] < y[y >= 0].mean()


@pytest.mark.parametrize(
    ("told", "said"),
    [
        ({"strata": [0, 1]}, "stratum of each of the 600 rows"),
        ({"label_probability": [0.5]}, "a number for each of the 600 rows"),
        ({"label_probability": np.full(SIZE, 8)}, "inverse of a sampling weight"),
        ({"label_probability": np.full(SIZE, np.nan)}, "is nan at position"),
    ],
)
def test_bad_strata_and_chances_name_the_remedy(told, said):
    with pytest.raises(ValueError, match=said):
        nb.DDDClassifier().fit(*stratified()[:2], **told)


def test_a_stratum_with_no_label_is_pointed_out():
    X, y, site, _ = stratified()
    with pytest.warns(nb.DataWarning, match=r"1 of the 2 strata have no label, such as \[False\]"):
        nb.DDDClassifier(num_samples=50).fit(X, np.where(site, y, -1), strata=site)


def test_rows_that_lie_apart_from_the_labels_are_not_promised_their_accuracy():
    rng, later = np.random.default_rng(0), np.arange(SIZE) >= 300
    truth = (rng.random(SIZE) < 0.4).astype(int)
    X = rng.normal(size=(SIZE, 3)) + np.outer(truth, [4, 0, 0]) + np.outer(later, [2, 6, 0])
    found, naive = (fit(X, truth, np.arange(300), label_design=d) for d in ("auto", "random"))
    right = np.mean((found.transduction_ == truth)[later])
    assert found.posterior_.expected_accuracy(0.99)["lower"] < right
    assert "lie apart" in found.summary()
    assert found.accept(0.98).sum() < naive.accept(0.98).sum() / 2


def test_auto_leaves_a_fixed_base_exact():
    model = fitted("per_class", base="uniform", anchors=None)
    problem = model.posterior_.problem
    plain = nb.sample_posterior(problem.walk, np.full((SIZE, 2), 0.5), problem.y, model.alpha_)
    assert_allclose(model.posterior_.proba, plain.proba, atol=1e-3)
    assert "stays exact" in model.design_note()


def test_no_design_leaves_any_base_as_it_is():
    model = fitted("per_class", label_design=None, alpha=np.inf)
    walked = model.posterior_.problem.walk @ model.record_.base.draws.at(np.arange(200)).mean(0).T
    hidden = model.rows_.y < 0
    assert_allclose(model.label_distributions_[hidden], walked[hidden], atol=1e-4)
    assert "assumed no design" in model.summary()


def test_known_proportions_are_those_of_all_rows_and_reach_the_label_checks():
    plain, known = fitted("per_class"), fitted("per_class", class_proportions=(0.85, 0.15))
    assert_allclose(known.posterior_.class_shares()["mean"], [0.85, 0.15], atol=0.005)
    before, after = (
        m.suspect_labels().groupby("given")["label_doubt"].mean() for m in (plain, known)
    )
    assert after[1] > before[1]
    assert after[0] < before[0]


def test_proportions_that_the_labels_exceed_are_pointed_out():
    with pytest.warns(nb.DataWarning, match=r"allows fewer rows of \[1\]"):
        fitted("per_class", class_proportions=(0.99, 0.01))


def test_shares_by_group_hold_the_true_gap_and_add_up_to_the_whole():
    posterior, (X, truth, _) = fitted("random").posterior_, simulate(0)
    side = np.where(X[:, 0] > 1, "right", "left")
    gap = truth[side == "right"].mean() - truth[side == "left"].mean()
    found = posterior.class_shares(0.99, by=pd.Series(side), versus="left").loc["right", 1]
    assert 0 < found["lower"] < gap < found["upper"]
    assert found["p_greater"] == 1
    assert_allclose(posterior.class_shares(by=["all"] * SIZE), posterior.class_shares(), atol=0.04)
    with pytest.raises(ValueError, match="one of the groups"):
        posterior.class_shares(by=side, versus="middle")
    with pytest.raises(ValueError, match="each of the 600 fitted rows"):
        posterior.class_shares(by=side[1:])


def test_sets_cover_a_rare_class_and_shrink_where_labels_allow():
    found = []
    for seed in range(12):
        X, truth, rng = simulate(seed)
        rows = rng.choice(SIZE, 200, replace=False)
        posterior, rest = fit(X, truth, rows).posterior_, np.delete(np.arange(SIZE), rows)
        each, small, plain = (
            posterior.prediction_sets(**options)[rest]
            for options in ({"per_class": True}, {"calibrated": True}, {})
        )
        rare, covered = each[truth[rest] == 1, 1], small[np.arange(len(rest)), truth[rest]]
        found.append([rare.mean(), covered.mean(), plain.sum() - small.sum()])
    mean, error = np.mean(found, axis=0), np.std(found, axis=0) / np.sqrt(len(found))
    assert (mean[:2] > 0.9 - 3 * error[:2]).all()
    assert mean[2] > 3 * error[2]


def test_chosen_labels_cannot_calibrate_sets():
    with pytest.raises(ValueError, match="rows_to_audit"):
        fitted("chosen", label_design="chosen").posterior_.prediction_sets(calibrated=True)


def test_an_audit_is_drawn_from_the_unlabelled_rows_and_sized_for_a_width():
    model, (X, truth, _) = fitted("per_class"), simulate(0)
    count, labelled = model.audit_size(0.1)["class_shares"], np.flatnonzero(model.rows_.y >= 0)
    rows = model.rows_to_audit(count)
    assert len(set(rows) - set(labelled)) == count
    assert_array_equal(rows[:5], model.rows_to_audit(5))
    audited = fit(X, truth, [*labelled, *rows], np.isin(np.arange(SIZE), rows))
    shares = audited.posterior_.class_shares().loc[1]
    assert 0.05 < shares["upper"] - shares["lower"] < 0.12
    assert f"{count} audited rows" in audited.design_note()


def test_labels_that_are_all_from_an_audit_are_random():
    X, truth, rng = simulate(0)
    rows = pick("per_class", X, truth, rng)
    assert fit(X, truth, rows, np.isin(np.arange(SIZE), rows)).label_design_ == "random"


def test_bad_audits_and_designs_name_the_remedy():
    X, truth, rng = simulate(0)
    rows = pick("random", X, truth, rng)
    with pytest.raises(ValueError, match="np.isin"):
        fit(X, truth, rows, rows)
    with pytest.warns(nb.DataWarning, match="540 of the 600 audited rows have no label"):
        fit(X, truth, rows, np.ones(SIZE, bool))
    with pytest.raises(ValueError, match="label_design must be one of"):
        fit(X, truth, rows, label_design="stratified")


def test_a_design_survives_storage_and_an_old_model_has_none(tmp_path):
    model = fitted("per_class")
    nb.save(model, tmp_path / "model.nc")
    for copy in nb.load(tmp_path / "model.nc"), pickle.loads(pickle.dumps(model)):
        assert copy.design_note() == model.design_note()
        assert_allclose(copy.posterior_.expected_accuracy(), model.posterior_.expected_accuracy())
    old = nb.load(FOLDER / "graph_gp_dense.nc")
    assert old.label_design_ is None
    assert "assumed no design" in old.summary()
