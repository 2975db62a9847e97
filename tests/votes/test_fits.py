"""Whole fits with votes, and the answers that they give."""

import runpy
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from numpyro import handlers
from numpyro.infer import MCMC, NUTS, init_to_median
from scipy.special import softmax
from scipy.stats import hypergeom
from sklearn.neighbors import kneighbors_graph

import nebc_bayes as nb
from nebc_bayes.bases.voting import Voting
from nebc_bayes.calibration import calibrate
from tests.votes.crowds import blobs, first, log_loss, noisy

X, TRUTH, RNG = blobs()
ACCURACY = {"good": 0.85, "fair": 0.7, "poor": 0.55, "coin": 1 / 3}
VOTES = pd.DataFrame({name: noisy(TRUTH, rate, RNG) for name, rate in ACCURACY.items()})


def fit(X, y=None, **arguments):
    return nb.DDDClassifier(num_samples=50).fit(X, y, **arguments)


@pytest.fixture(scope="module", params=[0, 30], ids=["no trusted label", "30 trusted"])
def model(request):
    """These sources share no error, and the fit is told so. Its 99% bounds need many draws."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(calibrate, "with_shared_errors", lambda drawn, *_: drawn)
        return nb.DDDClassifier().fit(X, first(TRUTH, request.param), votes=VOTES)


def test_the_fit_is_ahead_of_the_best_source_and_says_what_it_assumes(model):
    assert np.mean(model.transduction_ == TRUTH) > np.mean(VOTES["good"] == TRUTH)
    assert ("No label is trusted" in model.summary()) == (model.rows_.y < 0).all()


def test_each_sources_accuracy_and_confusions_are_found(model):
    quality, cells = model.source_quality(0.99), model.source_quality(0.999, confusions=True)
    sd = (quality["upper"] - quality["lower"]) / (2 * 2.576)
    assert ((VOTES.eq(TRUTH, axis=0).mean() - quality["accuracy"]).abs() < 3 * sd).all()
    assert (quality["votes"] == 240).all()
    assert quality["lower"]["good"] > quality["upper"]["coin"]
    true = pd.crosstab(TRUTH, VOTES["fair"], normalize="index").to_numpy().ravel()
    assert (cells.loc["fair", "lower"] < true).all()
    assert (true < cells.loc["fair", "upper"]).all()
    shown = nb.plots.plot_source_quality(model).get_yticklabels()
    assert [label.get_text() for label in shown] == list(ACCURACY)


def test_every_answer_rests_on_the_votes(model):
    shares, group = model.posterior_.class_shares(0.99), np.arange(240) % 2
    assert pd.Series(np.bincount(TRUTH) / 240).between(shares["lower"], shares["upper"]).all()
    assert len(model.posterior_.class_shares(by=group)) == 6
    share = model.estimate(lambda labels: np.mean(labels[group == 1] == 0), group, level=0.99)
    assert share["lower"].item() < np.mean(TRUTH[group == 1] == 0) < share["upper"].item()
    right = (model.transduction_ == TRUTH)[model.accept(0.75)]
    assert len(right) > 60
    assert right.mean() > 0.75
    agreed = VOTES[["good", "fair"]].nunique(axis=1).to_numpy() == 1
    asked = agreed[model.rows_to_label(50)]
    by_chance = hypergeom(len(agreed), agreed.sum(), len(asked))
    assert asked.sum() < by_chance.mean() - 3 * by_chance.std()
    reasons = model.explain(np.flatnonzero(agreed)[-1]).query("kind == 'vote'")
    assert reasons["source"].tolist()[:2] == ["good", "fair"]


def test_new_rows_may_bring_votes_and_a_stored_model_reads_them(model, tmp_path):
    new, truth, rng = blobs(400, seed=1)
    votes = pd.DataFrame({name: noisy(truth, rate, rng) for name, rate in ACCURACY.items()})
    plain, voted = model.predict_proba(new), model.predict_proba(new, votes=votes)
    assert log_loss(voted, truth) + 0.3 < log_loss(plain, truth) < 0.95
    assert_allclose(model.predict_proba(new[:3], votes=votes[:3]), voted[:3], atol=1e-5)
    nb.save(model, tmp_path / "model.nc")
    loaded = nb.load(tmp_path / "model.nc")
    assert_allclose(loaded.predict_proba(new, votes=votes), voted)
    pd.testing.assert_frame_equal(loaded.source_quality(), model.source_quality())
    with pytest.warns(nb.DataWarning, match="no vote by 'stranger'"):
        stranger = model.predict_proba(new, votes={"stranger": votes["good"]})
    assert log_loss(stranger, truth) < log_loss(plain, truth)


def test_errors_that_all_sources_share_are_allowed_for(monkeypatch, tmp_path):
    """On half of the rows the features mislead every source in the same way."""
    truth = np.where(np.arange(240) % 2 == 0, np.random.default_rng(5).integers(3, size=240), TRUTH)

    def holds():
        model = fit(X, votes=VOTES)
        accuracy, good = model.posterior_.expected_accuracy(), model.source_quality().loc["good"]
        table = model.results()
        nb.save(model, tmp_path / "model.nc")
        again = nb.load(tmp_path / "model.nc").predict_proba(X + 1e-6, votes=VOTES)
        assert again.max(axis=1).mean() == pytest.approx(accuracy["mean"], abs=0.03)
        assert table["confidence"].between(table["lower"], table["upper"]).all()
        return [
            accuracy["lower"] < np.mean(model.transduction_ == truth) < accuracy["upper"],
            good["lower"] < np.mean(VOTES["good"] == truth) < good["upper"],
        ]

    assert all(holds())
    monkeypatch.setattr(calibrate, "with_shared_errors", lambda drawn, *_: drawn)
    assert not all(holds())


def test_a_trusted_label_has_no_say_in_its_own_held_out_scores(monkeypatch):
    panels, real = [], Voting.fit

    def keeping(*arguments, **options):
        panels.append((fitted := real(*arguments, **options)).panel)
        return fitted

    monkeypatch.setattr(Voting, "fit", keeping)
    # The folds follow the labels' order by class, which these two ways to label row 14 share.
    for label in 0, 1:
        y = pd.Series([0] * 14 + [label] + [1] * 8 + [2] * 7).reindex(range(90))
        order = np.append(np.argsort(TRUTH[:30], kind="stable"), np.arange(30, 90))
        nb.DDDClassifier(num_samples=4, label_design="random").fit(
            X[order], y, votes=VOTES.to_numpy()[order, :1]
        )
    row = np.array([14])
    one, other = (panel.held_out(row, row)[-2:] for panel in panels)
    assert_allclose(one, other, atol=1e-6)
    assert not np.allclose(*(panel.scores(row)[-1] for panel in panels), atol=1e-3)


@pytest.mark.parametrize("accuracy", [1 / 3, 0.05], ids=["useless", "contrary"])
def test_a_lone_bad_source_does_no_harm_once_labels_show_it(accuracy):
    X, truth, rng = blobs(150, seed=2, apart=1.5)
    y = first(truth, 50)
    plain, voted = (fit(X, y, votes=v) for v in (None, noisy(truth, accuracy, rng)))
    losses = [log_loss(m.label_distributions_[50:], truth[50:]) for m in (plain, voted)]
    assert losses[1] < losses[0] + 0.05


def test_rows_that_are_equal_in_x_keep_their_own_votes():
    model = fit(X[:90, :1] > 0, votes=VOTES[:90])
    assert len(np.unique(model.label_distributions_, axis=0)) > 20
    assert np.mean(model.transduction_ == TRUTH[:90]) > 0.7
    assert len(model.rows_to_label(5)) == 5


def test_votes_combine_with_the_other_arguments():
    grades = pd.Categorical(first(TRUTH[:60], 12), [0, 1, 2], ordered=True)
    others = {"groups": np.arange(60) // 2, "prior_proba": np.eye(3)[TRUTH[:60]] / 4 + 0.25}
    model = fit(X[:60], grades, votes=VOTES[:60], **others)
    assert np.mean(model.transduction_ == TRUTH[:60]) > 0.9
    known = nb.DDDClassifier(class_proportions=[0.5, 0.3, 0.2], num_samples=20)
    shares = known.fit(X[:60], votes=VOTES[:60]).label_distributions_.mean(axis=0)
    assert_allclose(shares, [0.5, 0.3, 0.2], atol=0.01)


def test_what_cannot_take_votes_says_so():
    with pytest.raises(ValueError, match='base="logistic" does not combine with votes'):
        nb.DDDClassifier(base="logistic").fit(X, votes=VOTES)
    plain = fit(X[:60], first(TRUTH[:60], 20))
    for question in plain.source_quality, lambda: plain.predict(X, votes=VOTES):
        with pytest.raises(ValueError, match="fitted without votes"):
            question()


@pytest.mark.usefixtures("quick_compilation")
def test_the_gap_to_the_exact_model_is_as_the_manual_states(monkeypatch):
    program = runpy.run_path(str(Path(__file__).parents[2] / "models" / "annotators.py"))
    rng = np.random.default_rng(0)
    points = rng.normal(size=(200, 2))
    B = nb.truncated_walk(kneighbors_graph(points, 5), 0.4)
    sigma = softmax(points @ [[2.0, -2.0, 0.0], [-1.0, -1.0, 2.0]], axis=1)
    truth = np.asarray(handlers.seed(nb.dependent_dirichlet, 0)("y", B, sigma, program["ALPHA"]))
    reports = rng.multinomial(1, program["CONFUSION"][:, truth]).argmax(axis=2)
    reports[rng.random(reports.shape) < 0.2] = -1
    kernel = nb.DDDGibbs(NUTS(program["model"], init_strategy=init_to_median))
    mcmc = MCMC(kernel, num_warmup=150, num_samples=500, progress_bar=False)
    mcmc.run(jax.random.key(0), B, sigma, reports)
    exact = np.eye(3)[mcmc.get_samples()["y"]].mean(axis=0)
    monkeypatch.setattr(
        calibrate, "with_shared_errors", lambda drawn, *_: drawn
    )  # It has none either.
    ours = fit(points, votes=reports.T, prior_proba=sigma).label_distributions_
    assert np.abs(ours - exact).sum(axis=1).mean() / 2 < 0.1
    assert np.mean(ours.argmax(axis=1) == exact.argmax(axis=1)) > 0.93
