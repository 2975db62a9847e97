"""Groups, estimates, new batches, acceptance and costs."""

import warnings
from dataclasses import replace
from functools import cache
from itertools import count
from types import SimpleNamespace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.special import expit
from scipy.stats import binom, norm, t

import nebc_bayes as nb
from nebc_bayes.answers import estimates
from nebc_bayes.answers.acceptance import after_an_audit
from tests.replicates import covers, is_honest

SIZE = 600
NAMES = np.array(["ham", "spam"])


def rows(rng, truth, gap=1.5):
    X = rng.normal(size=(len(truth), 3)) + np.outer(truth, [gap, 0, 0])
    return pd.DataFrame(X, [f"r{i}" for i in range(len(truth))], list("abc"))


def study(seed, gap=1.5, size=SIZE):
    """Two groups that X lacks, a quarter and 70% spam, and random labels on a fifth."""
    rng, group = np.random.default_rng(seed), np.arange(size) % 2
    truth = (rng.random(size) < np.where(group, 0.7, 0.25)).astype(int)
    y = np.where(rng.permutation(size) < size // 5, NAMES[truth].astype(object), None)
    return rows(rng, truth, gap), y, truth, group


def fit(X, y, **settings):
    return nb.DDDClassifier(**{"num_samples": 50, "label_design": "random"} | settings).fit(X, y)


class FirstColumn:
    """A base that costs nothing, and is too sure of itself. The label model must mend that."""

    def fit(self, data, y, **_):
        def probs(X):
            return expit(np.outer(2.5 * X[:, 0] - 1, [-1, 1]))

        return SimpleNamespace(
            draws=probs(data.X),
            held_out=lambda _, atoms: probs(data.X[atoms]),
            extend=lambda new_rows: probs(new_rows.X),
        )


@cache
def cheap_study(seed):
    X, y, truth, group = study(seed, size=300)
    settings = {"gamma": 0, "alpha": np.inf, "sampler": "rho_lambda", "num_chains": 1}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*labels seem wrong")  # to a base that is too sure
        return fit(X, y, base=FirstColumn(), random_state=seed, **settings), y, truth, group


def studies():
    return map(cheap_study, count())


@pytest.fixture(scope="module")
def model():
    return fit(*study(0)[:2])


def drop_the_check(monkeypatch):
    """Leave `estimate` with the imputations alone. test_surveys.py tests the check."""
    monkeypatch.setattr(estimates, "_check_weights", lambda *_: None)


def contrast(values, side):
    return values[side].mean() - values[~side].mean()


def test_a_difference_between_groups_is_unbiased_unless_the_groups_are_not_given(monkeypatch):
    def differences(broken):
        for model, _, truth, group in studies():
            if broken:
                found = model.estimate(lambda y, g=group: contrast(y == "spam", g == 1), []).iloc[0]
            else:
                found = model.posterior_.class_shares(by=group, versus=0).loc[1, "spam"]
            yield found, contrast(truth, group == 1)

    assert is_honest(differences(broken=False))
    drop_the_check(monkeypatch)
    assert not is_honest(differences(broken=True))


def test_a_difference_between_groups_is_narrower_than_the_labels_give(model):
    found = model.posterior_.class_shares(by=study(0)[3], versus=0).loc[1, "spam"]
    alone = 2 * norm.ppf(0.95) * np.sqrt((0.7 * 0.3 + 0.25 * 0.75) / 60 * (1 - 120 / SIZE))
    assert found.upper - found.lower < alone
    assert found.p_greater > 0.99


def test_the_label_as_a_predictor_keeps_its_effect_if_the_outcome_is_given(monkeypatch):
    def effects(broken):
        for seed, (model, _, truth, _) in enumerate(studies()):
            outcome = 2 * truth + np.random.default_rng([seed, 1]).normal(size=len(truth))
            given = [] if broken else outcome
            found = model.estimate(lambda y, o=outcome: contrast(o, y == "spam"), given, count=100)
            yield found.iloc[0], contrast(outcome, truth == 1)

    assert is_honest(effects(broken=False))
    drop_the_check(monkeypatch)
    assert not is_honest(effects(broken=True))


def test_small_groups_borrow_and_those_with_no_label_are_covered():
    rng = np.random.default_rng(0)
    group, odds = rng.integers(200, size=3000), rng.normal(size=(200, 3))
    truth = np.argmax(odds[group] + rng.gumbel(size=(3000, 3)), axis=1)
    y = np.where((rng.random(3000) < 0.2) & (group < 150), truth, -1)
    posterior = fit(rng.normal(size=(3000, 3)) + 1.5 * np.eye(3)[truth], y).posterior_
    table = posterior.class_shares(by=group)
    real = pd.crosstab(group, truth, normalize="index").to_numpy().ravel()
    covered = ((table.lower <= real + 1e-9) & (real <= table.upper + 1e-9)).to_numpy()
    assert covered[:450].mean() > binom.ppf(0.001, 150, 0.9) / 150
    assert covered[450:].mean() > binom.ppf(0.001, 50, 0.9) / 50
    overall = np.bincount(group) @ table["mean"].unstack().to_numpy() / 3000
    assert_allclose(overall, posterior.class_shares()["mean"], atol=0.02)


@pytest.mark.parametrize(
    "settings",
    [{}, {"label_design": "per_class"}, {"class_proportions": {"ham": 0.6, "spam": 0.4}}],
    ids=["random", "per_class", "known"],
)
def test_imputations_keep_the_given_labels_and_the_overall_shares(settings):
    X, y, _, group = study(0)
    model = fit(X, y, **settings)
    draws, overall = model.imputations(group, 400), model.posterior_.class_shares().loc["spam"]
    assert (draws == y)[:, pd.notna(y)].all()
    shares, width = (draws == "spam").mean(axis=1), overall.upper - overall.lower
    # Random labels may hold too few of a group, which moves the shares by less than their sd.
    assert shares.mean() == pytest.approx(overall["mean"], abs=(0.1 if settings else 0.3) * width)
    assert np.ptp(np.quantile(shares, [0.05, 0.95])) == pytest.approx(width, rel=0.3)


@pytest.mark.parametrize("base", ["uniform", "auto"])
def test_a_fit_without_a_label_model_still_compares_groups(base):
    X, y, truth, group = study(0)
    model = fit(X, y, base=base, label_design=None, anchors=None)
    assert model.posterior_.held_out is None
    found = model.posterior_.class_shares(0.99, by=group, versus=0).loc[1, "spam"]
    assert 0.1 < found.lower < truth[group == 1].mean() - truth[group == 0].mean() < found.upper
    assert model.accept(0.7).any() == (base == "auto")  # A uniform base is sure of no row.


def test_population_adds_the_sampling_error_by_rubins_rules(model, monkeypatch):
    drop_the_check(monkeypatch)
    design = pd.DataFrame({"const": 1.0, "group": study(0)[3]})

    def regression(labels):
        return sm.OLS(1.0 * (labels == "spam"), design).fit()

    results = [regression(labels) for labels in model.imputations(design.group.to_numpy(), 50)]
    slopes, errors = np.array([[r.params["group"], r.bse["group"]] for r in results]).T
    between = (1 + 1 / 50) * slopes.var(ddof=1)
    total = np.mean(errors**2) + between
    observed = (SIZE - 1) / (SIZE + 1) * (SIZE - 2) * (1 - between / total)
    freedom = 1 / ((between / total) ** 2 / 49 + 1 / observed)  # Barnard and Rubin (1999)
    bounds = t.interval(0.9, freedom, slopes.mean(), np.sqrt(total))
    table = model.estimate(regression, design.group.to_numpy(), population=True, count=50)
    assert_allclose(table.loc["group"], [slopes.mean(), *bounds])


def test_with_every_label_known_only_the_sampling_error_is_left():
    X, _, truth, group = study(0, gap=3)
    model, result = fit(X, truth), sm.Logit(truth, sm.add_constant(group)).fit(disp=0)
    assert_allclose(model.estimate(np.mean, []).iloc[0], truth.mean())
    table = model.estimate(lambda _: result, group, population=True, count=20)
    assert_allclose(table[["lower", "upper"]], result.conf_int(0.1))
    assert not model.accept().any()
    batch = rows(np.random.default_rng(1), np.arange(400) < 40, gap=3)
    assert model.class_shares_of(batch).loc[1, "mean"] == pytest.approx(0.1, abs=0.04)


def test_a_statistic_may_return_a_table_and_given_is_aligned(model, monkeypatch):
    drop_the_check(monkeypatch)
    X, _, _, group = study(0)
    named = pd.Series(group, X.index)
    table = model.estimate(lambda labels: pd.crosstab(group, labels), named[::-1], count=20)
    assert table.index.tolist() == [(0, "ham"), (0, "spam"), (1, "ham"), (1, "spam")]
    assert table["mean"][1, "spam"] == np.sum(model.imputations(group, 20)[:, 1::2] == "spam") / 20


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda m: m.imputations(np.zeros(5)), "each of the 600 fitted rows"),
        (lambda m: m.imputations(None), "or \\[\\] if it uses none"),
        (lambda m: m.imputations("group"), "Pass the columns"),
        (lambda m: m.imputations(np.append(np.arange(599), np.inf)), "infinite"),
        (lambda m: m.estimate(lambda _: np.nan, []), "no finite value"),
        (lambda m: m.estimate(len, [], population=True), "statsmodels"),
        (lambda m: m.estimate(len, [], count=5), "at least 20"),
        (lambda m: m.accept(95), "such as 0.95"),
        (lambda m: m.accept_note(95), "such as 0.95"),
    ],
)
def test_bad_questions_are_refused(model, ask, message):
    with pytest.raises(ValueError, match=message):
        ask(model)


# Each may happen by chance, in one batch of many.
@pytest.mark.filterwarnings("ignore:The batch differs", "ignore:.* rows lie far")
def test_a_new_batch_with_other_shares_is_covered_and_its_mean_prediction_is_not():
    rng, truth = np.random.default_rng(0), np.arange(400) < 320

    def shares(broken):
        for model, *_ in studies():
            found = model.class_shares_of(batch := rows(rng, truth)).loc["spam"]
            if broken:
                found += model.predict_proba(batch)[:, 1].mean() - found["mean"]
            yield found, truth.mean()

    assert is_honest(shares(broken=False))
    assert not is_honest(shares(broken=True))


def test_a_batch_that_differs_otherwise_is_pointed_out_and_dask_agrees(model):
    batch = rows(np.random.default_rng(0), np.arange(300) < 100)
    lazy = model.class_shares_of(dd.from_pandas(batch, 3))
    assert_frame_equal(lazy, model.class_shares_of(batch), atol=1e-4)
    with pytest.warns(nb.DataWarning, match="more than its classes' shares"):
        model.class_shares_of(batch.assign(c=batch.c + 8 * (batch.index < "r2")))


def test_accepted_rows_are_the_surest(model):
    mask, confidence = model.accept(0.8), model.label_distributions_.max(axis=1)
    assert not mask[model.rows_.y >= 0].any()
    assert confidence[(model.rows_.y < 0) & ~mask].max() < confidence[mask].min()
    assert mask.sum() > max(model.accept(0.8, level=0.99).sum(), 200)


def test_accepted_rows_are_as_accurate_as_asked_and_those_of_an_even_chance_are_not():
    def hits(level):
        for model, _, truth, _ in studies():
            mask = model.accept(0.8, level)
            yield np.sum((model.transduction_ == NAMES[truth])[mask]) >= 0.8 * mask.sum()

    assert covers(hits(0.9), 100)
    assert not covers(hits(0.5), 100)


def test_the_note_counts_the_accepted_rows_and_what_more_labels_would_add(model):
    now, later = model.accept(0.85).sum(), after_an_audit([model.record_], 0.85, 0.9, 200)
    assert now < np.median(later) <= model.accept(0.85, level=0.5).sum()
    assert model.accept_note(0.85).startswith(f"{now} of the 480 unlabelled rows")


@pytest.mark.interchange
def test_costs_move_the_threshold_and_a_stored_model_answers_alike(model, tmp_path):
    X, y, _, group = study(0)
    costs = pd.DataFrame([[0, 1], [4, 0]], ["spam", "ham"], ["spam", "ham"])  # lost mail costs 4
    wary, batch = fit(X, y, costs=costs), X[:80] + 0.1
    assert_allclose(wary.label_distributions_, model.label_distributions_)
    nb.save(wary, tmp_path / "model.nc")
    loaded = nb.load(tmp_path / "model.nc")
    assert_frame_equal(loaded.costs, costs)
    for table in wary.results(), loaded.results(), loaded.results(batch):
        assert_array_equal(table.predicted == "spam", table.p_spam > 0.8)
        assert_allclose(table.confidence, table.p_spam.where(table.p_spam > 0.8, table.p_ham))
        assert (table.lower.le(table.confidence) & table.upper.ge(table.confidence)).mean() > 0.7
    assert_array_equal(wary.predict(batch), wary.results(batch).predicted)
    assert_array_equal(loaded.transduction_, wary.results().predicted)
    expected = wary.results().confidence[pd.isna(y)].mean()
    assert wary.posterior_.expected_accuracy()["mean"] == pytest.approx(expected)
    assert_array_equal(loaded.imputations(group), model.imputations(group))
    assert_array_equal(loaded.accept(0.8), wary.accept(0.8))


@pytest.mark.parametrize(
    "costs", [[[0, 1]], [[1, 0], [0, 1]], {"ham": {"ham": 0, "spam": 1}}, [[0, np.nan], [1, 0]]]
)
def test_bad_costs_are_refused(costs):
    with pytest.raises(ValueError, match="a row for each true class"):
        fit(*study(0)[:2], costs=costs)


def test_after_chosen_labels_the_note_does_not_write_off_an_audit():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=800)
    X = rng.normal(size=(800, 2)) + np.outer(truth, [2.5, 0])
    hard, audit = np.abs(X[:, 0] - 1.25) < 0.3, np.arange(800) >= 600
    model = nb.DDDClassifier(label_design="chosen", num_samples=50)
    model.fit(X, np.where(hard & ~audit | (np.arange(800) < 8), truth, -1))
    now, note = model.accept().sum(), model.accept_note()
    foreseen = np.quantile(after_an_audit([model.record_], 0.95, 0.9, 200), 0.95)
    model.fit(X, np.where(hard | audit | (np.arange(800) < 8), truth, -1), audit=audit)
    assert now + 100 < model.accept().sum() < foreseen
    assert "After an audit of" in note


def test_groups_can_be_compared_beside_a_missing_one(model):
    by = pd.Series(np.resize(["north", "south", None], len(model.transduction_)), dtype="string")
    assert len(model.posterior_.class_shares(by=by, versus="north")) == 2 * len(model.classes_)


@pytest.mark.interchange
def test_any_sites_name_reaches_arviz(model):
    draws = np.ones((*model.posterior_.labels.shape[:2], 2))
    sites = {"layer/w": draws, "class": 2 * draws, "class_counts": 3 * draws}
    group = replace(model.posterior_, parameters=sites).to_arviz().posterior
    assert [group[name].mean() for name in ("layer.w", "class_", "class_counts_")] == [1, 2, 3]
