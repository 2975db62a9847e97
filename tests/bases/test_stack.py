"""Each expert wins where its notion of "alike" is the true one, on fitted and on new rows."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats
from scipy.linalg import orth
from scipy.special import log_softmax
from sklearn.feature_selection import f_classif
from sklearn.preprocessing import normalize

import nebc_bayes as nb
from nebc_bayes.bases.draws import base_moments
from nebc_bayes.bases.experts import relevance
from nebc_bayes.bases.experts.expert import Task
from nebc_bayes.bases.fitted_constants import DEFAULT
from nebc_bayes.bases.held_out import likelihoods_of
from nebc_bayes.bases.protocol import Data, NewRows
from nebc_bayes.bases.softmax import Normal, SoftmaxRegression
from nebc_bayes.bases.stack import Stack
from nebc_bayes.bases.weighting import HeldOutScores, fit_weights
from nebc_bayes.graph.build import build_graph
from nebc_bayes.graph.spectrum import lowest_modes
from nebc_bayes.observations.record import Observations

pytestmark = pytest.mark.filterwarnings("ignore::nebc_bayes.DataWarning")
SIZE, FITTED = 400, 300


def hide(truth, count):
    return np.where(np.arange(FITTED) < count, truth[:FITTED], -1)


def accuracies(model, truth, count, X, **new):
    """On the unlabelled rows, and on the new ones."""
    fitted = np.mean(model.transduction_[count:] == truth[count:FITTED])
    return fitted, np.mean(model.predict_proba(X[FITTED:], **new).argmax(axis=1) == truth[FITTED:])


def leader(model):
    return model.base_weights_.idxmax()


def data_of(X, affinity=None, num_classes=2):
    graph = build_graph(X) if affinity is None else build_graph(affinity, "precomputed")
    return Data(X, X, X, None, {}, graph, Observations(np.arange(num_classes), None))


def linked(truth, odds, rng):
    """Link each pair of nodes with probability odds[their classes]."""
    upper = np.triu(rng.random((len(truth),) * 2) < np.array(odds)[truth][:, truth], 1)
    return sp.csr_array(upper + upper.T, dtype=float)


def texts(truth, rng, width=600):
    """Eight words a row, of which half come from its class's part of the vocabulary."""
    own = 100 * truth[:, None] + rng.integers(100, size=(len(truth), 4))
    words = np.hstack([own, rng.integers(600, size=own.shape)]) * (width // 600)
    entries = np.ones(words.size), (np.arange(words.size) // 8, words.ravel())
    return sp.csr_array(normalize(sp.csr_array(entries, (len(truth), width))))


def test_two_columns_that_matter_only_together_are_found_among_ten():
    X = np.random.default_rng(0).uniform(-1, 1, (SIZE, 10))
    truth = (X[:, 3] * X[:, 7] > 0).astype(int)
    model = nb.DDDClassifier().fit(X[:FITTED], hide(truth, 150))
    alone = nb.DDDClassifier(base="graph_gp").fit(X[:FITTED], hide(truth, 150))
    assert leader(model) == "relevance"
    assert min(accuracies(model, truth, 150, X)) > 0.88 > max(accuracies(alone, truth, 150, X))
    assert list(alone.base_weights_.index) == ["graph"]
    keys = ["clusters", "detail", "linear", "density", "constant", "noise", "temperature"]
    assert list(alone.base_settings_) == list(model.base_settings_) == keys


def test_a_plane_along_the_least_variance_is_found():
    rng = np.random.default_rng(0)
    Z = rng.standard_normal((SIZE, 12))
    X = (Z * np.geomspace(1, 0.05, 12)) @ stats.ortho_group.rvs(12, random_state=rng)
    truth = (Z[:, -1] > 0).astype(int)
    model = nb.DDDClassifier().fit(X[:FITTED], hide(truth, 80))
    assert leader(model) == "linear"
    assert min(accuracies(model, truth, 80, X)) > 0.8


def test_columns_chosen_among_many_do_not_flatter_the_held_out_labels():
    """The labels are noise, so a held-out prediction is a coin toss, however well they are fit."""
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((FITTED, 500)), hide(rng.permutation(FITTED) % 2, 60)
    expert = relevance.relevance_expert(Task(data_of(X), y, 2, DEFAULT), np.arange(500))
    rows = np.arange(60)
    assert np.mean(expert.outputs[rows].argmax(axis=1) == y[rows]) > 0.95
    assert np.mean(expert.held_out(rows, rows).argmax(axis=1) == y[rows]) < 0.5 + 3 * 0.065


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_the_between_class_share_is_that_of_an_anova(form):
    rng = np.random.default_rng(0)
    X, y = rng.poisson(1, (40, 6)).astype(float), rng.integers(3, size=40)
    ratio = f_classif(X, y)[0] * 2 / 37
    members = np.eye(y.max() + 1)[y]
    contrasts = orth(members - members.mean(axis=0))
    np.testing.assert_allclose(relevance._explained_share(form(X), contrasts), ratio / (1 + ratio))


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.integers(1, 5), st.integers(2, 4))
def test_the_weights_are_those_that_scipy_finds(seed, count, num_classes):
    rng = np.random.default_rng(seed)
    y = rng.integers(num_classes, size=40)
    scores = rng.standard_normal((count, num_classes, 40))
    scores[:, y, np.arange(40)] += rng.normal(0.3, 0.7, (count, 1))
    prior = Normal(rng.random(count), np.linalg.inv(0.2 * np.eye(count) + 0.05))

    def loss(w):
        own = np.exp(log_softmax(np.tensordot(w, scores, 1), axis=0)[y, np.arange(40)])
        return (w - prior.mean) @ prior.precision @ (w - prior.mean) / 2 - np.log(own + 1e-3).sum()

    expected = optimize.minimize(loss, prior.mean, bounds=[(0, None)] * count, tol=1e-12).x
    labels = HeldOutScores(SoftmaxRegression(scores), likelihoods_of(np.eye(num_classes)[y]))
    np.testing.assert_allclose(fit_weights(prior, labels).mean, expected, atol=2e-3)


def test_every_expert_gives_a_fitted_node_its_own_output_when_it_comes_again():
    rng, truth = np.random.default_rng(0), np.arange(FITTED) % 2
    X, W = (
        rng.standard_normal((FITTED, 5)) + truth[:, None],
        linked(truth, 0.01 + np.eye(2) / 50, rng),
    )
    data = data_of(X, W)
    experts = Stack().fit_experts(Task(data, hide(truth, 40), 2, DEFAULT))[0]
    again = NewRows(X, X, X, data.graph.attach(W))
    assert set(experts) == {
        "graph",
        "relevance",
        "linear",
        "diffused",
        "neighbors",
        "links",
        "degree",
    }
    for name, expert in experts.items():
        if name != "graph":  # which averages its neighbours' by design
            np.testing.assert_allclose(expert.extension(again), expert.outputs, atol=0.01)


def test_the_draws_spread_most_where_no_label_is_near():
    rng, group = np.random.default_rng(0), np.arange(FITTED) % 3
    X = rng.standard_normal((FITTED, 3)) + 12 * np.eye(3)[group]
    y = np.where((np.arange(FITTED) < 30) & (group < 2), group, -1)
    fitted = Stack().fit(data_of(X), y, num_classes=2, num_draws=400, seed=0)
    coefs = fitted.draws.coefs  # With the weights held at their mean, only the experts move.
    coefs = coefs._replace(weights=np.tile(coefs.weights.mean(axis=0), (400, 1)))
    first = fitted.draws._replace(coefs=coefs).at(np.arange(400))[:, 0]
    shares = np.array([first[:, group == g].mean(axis=1) for g in range(3)])
    assert shares[2].std() > 3 * shares[:2].std(axis=1).max()
    assert 0.2 < base_moments(fitted.draws).mean[group == 2, 0].mean() < 0.8


@pytest.mark.parametrize(
    ("odds", "walks"),
    [([[0.03, 0.002], [0.002, 0.03]], True), ([[0.002, 0.03], [0.03, 0.002]], False)],
)
def test_a_network_adds_to_weak_features_whether_linked_nodes_agree_or_differ(
    odds, walks, tmp_path
):
    rng, truth = np.random.default_rng(0), np.arange(SIZE) % 2
    X, W = rng.standard_normal((SIZE, 6)) + 0.6 * truth[:, None], linked(truth, odds, rng)
    y, links = hide(truth, 80), W[FITTED:, :FITTED]
    model = nb.DDDClassifier().fit(X[:FITTED], y, affinity=W[:FITTED, :FITTED])
    plain = nb.DDDClassifier().fit(X[:FITTED], y)
    assert min(accuracies(model, truth, 80, X, affinity=links)) > 0.88
    assert max(accuracies(plain, truth, 80, X)) < 0.83
    assert (model.gamma_ > 0) == walks
    nb.save(model, tmp_path / "model.nc")
    stored = nb.load(tmp_path / "model.nc").predict_proba(X[FITTED:], affinity=links)
    np.testing.assert_allclose(stored, model.predict_proba(X[FITTED:], affinity=links), atol=1e-6)


def test_the_two_sides_of_a_network_are_found_from_its_links_alone():
    truth = np.arange(SIZE) % 2
    W = linked(truth, [[0, 0.06], [0.06, 0]], np.random.default_rng(0))[:, :FITTED]
    model = nb.DDDClassifier(graph="precomputed").fit(W[:FITTED], hide(truth, 40))
    assert leader(model) == "links"
    assert min(accuracies(model, truth, 40, W)) > 0.9


def test_many_small_components_isolated_nodes_and_a_hub_leave_the_large_component_its_modes():
    rng, truth = np.random.default_rng(0), np.arange(FITTED) % 2
    large = linked(truth, [[0.05, 0.003], [0.003, 0.05]], rng).tolil()
    large[299, :299] = large[:299, 299] = 1
    triangles = sp.block_diag([sp.csr_array(1 - np.eye(3))] * 150)
    W = sp.csr_array(sp.block_diag([large, triangles, sp.csr_array((20, 20))]))
    y = np.concatenate([hide(truth, 20), np.full(470, -1)])
    y[[300, 303]] = 1, 0
    fitted = Stack(graph_alone=True).fit(data_of(W, W), y, num_classes=2, num_draws=100, seed=0)
    probs = base_moments(fitted.draws).mean
    assert np.mean(probs[:FITTED].argmax(axis=1) == truth) > 0.95
    assert probs[[301, 302, 304, 305], [1, 1, 0, 0]].min() > 0.75
    assert np.abs(probs[306:] - 0.5).max() < 0.2

    degree = large.tocsr().sum(axis=1)
    exact = 1 - np.linalg.eigvalsh(large.toarray() / np.sqrt(np.outer(degree, degree)))[::-1]
    found = lowest_modes(W, 20, build_graph(W, "precomputed").ordering)
    np.testing.assert_allclose(found.values, exact[:20], atol=2e-3)


def test_a_good_prior_is_followed_and_a_useless_one_does_no_harm():
    rng, truth = np.random.default_rng(0), np.arange(SIZE) % 3
    X, y = rng.standard_normal((SIZE, 3)) + 1.5 * np.eye(3)[truth], hide(truth, 45)
    good = np.exp(log_softmax(4 * (rng.standard_normal((SIZE, 3)) + 3 * np.eye(3)[truth]), axis=1))
    plain, helped, misled = (
        nb.DDDClassifier().fit(X[:FITTED], y, prior_proba=P)
        for P in (None, good[:FITTED], rng.permutation(good[:FITTED]))
    )

    def loss(model):
        return -np.log(model.label_distributions_[np.arange(45, FITTED), truth[45:FITTED]]).mean()

    assert min(accuracies(helped, truth, 45, X, prior_proba=good[FITTED:])) > 0.93
    assert loss(helped) < loss(plain) / 3
    assert loss(misled) < 1.05 * loss(plain)


def test_text_keeps_its_voice_beside_columns_of_noise():
    rng, truth = np.random.default_rng(0), np.arange(SIZE) % 3
    X = sp.hstack([sp.csr_array(rng.standard_normal((SIZE, 8))), texts(truth, rng)], "csr")
    model = nb.DDDClassifier(vector_columns={"note": (8, 608)}).fit(X[:FITTED], hide(truth, 45))
    assert leader(model) == "text: note"
    swamped = nb.DDDClassifier(base="graph_gp").fit(X[:FITTED], hide(truth, 45))
    assert min(accuracies(model, truth, 45, X)) > max(accuracies(swamped, truth, 45, X)) + 0.25


def test_a_million_empty_columns_change_nothing_and_are_never_filled_in():
    truth = np.arange(SIZE) % 3
    narrow, wide = (texts(truth, np.random.default_rng(0), width) for width in (600, 2**20))
    expected = (
        nb.DDDClassifier().fit(narrow[:FITTED], hide(truth, 30)).predict_proba(narrow[FITTED:])
    )
    tracemalloc.start()
    found = nb.DDDClassifier().fit(wide[:FITTED], hide(truth, 30)).predict_proba(wide[FITTED:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6  # 30 dense rows take 250 MB
    assert np.abs(found - expected).mean() < 0.02


def test_more_labels_than_landmarks_are_all_used_and_reported(monkeypatch):
    monkeypatch.setattr(relevance, "_LANDMARKS", (64, 64))
    monkeypatch.setattr(relevance, "_MAX_LABELS", 60)
    monkeypatch.setattr("nebc_bayes.bases.regression._MAX_KEPT", 0)
    X = np.random.default_rng(0).uniform(-1, 1, (SIZE, 8))
    truth = (np.abs(X[:, 0]) < 0.5).astype(int)
    model = nb.DDDClassifier().fit(X[:FITTED], hide(truth, 200))
    assert min(accuracies(model, truth, 200, X)) > 0.88
    assert "rests on 64 of the 200 labels" in model.summary(verbose=True)


def test_identical_features_leave_a_network_to_its_links():
    truth = np.arange(FITTED) % 2
    W = linked(truth, [[0.05, 0.003], [0.003, 0.05]], np.random.default_rng(0))
    model = nb.DDDClassifier().fit(np.ones((FITTED, 2)), hide(truth, 10), affinity=W)
    assert list(model.base_weights_.index) == ["graph", "links", "degree"]
    assert np.mean(model.transduction_ == truth) > 0.95


def test_the_default_prior_is_the_one_that_the_tuning_script_saved():
    saved = json.loads((Path(__file__).parents[2] / "benchmarks" / "priors.json").read_text())
    assert saved["all"] == DEFAULT.weights._asdict()
