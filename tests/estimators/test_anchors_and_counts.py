"""The estimator on the talk's own ground: a weak base with few labels, and counts."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.special import expit, softmax

import nebc_bayes as nb
from nebc_bayes.bases.user_base import given_base
from nebc_bayes.graph.affinity import transition_matrix
from nebc_bayes.graph.build import build_graph
from nebc_bayes.inference.anchors import place_anchors
from nebc_bayes.inference.count_smoothing import smoothing_of_counts
from tests.oracles import blobs, exact_marginals, plain_walk

X, TRUTH, Y = blobs(240, per_class=2, spread=0.25)
WEAK = np.random.default_rng(0).dirichlet([3, 3, 3], len(X))


@pytest.fixture(scope="module")
def anchored():
    return nb.DDDClassifier(base=WEAK).fit(X, Y)


def test_a_few_labels_repair_a_weak_base_through_anchors(anchored):
    talks = nb.DDDClassifier(base=WEAK, anchors=None).fit(X, Y)
    assert talks.anchors_ is None
    assert (
        np.mean(anchored.transduction_ == TRUTH) > 0.9 > 0.6 > np.mean(talks.transduction_ == TRUTH)
    )
    assert f"{len(anchored.anchors_)} anchors, from held-out" in anchored.summary(verbose=True)


def test_the_answer_is_the_enumeration_under_the_mean_of_the_base():
    y = np.where(np.arange(len(X)) < 4, TRUTH, -1)
    anchored = nb.DDDClassifier(base=WEAK, anchors=8, alpha=0.2).fit(X, y)
    rows, posterior = anchored.anchors_, anchored.posterior_
    walk = plain_walk(anchored.rows_.graph.affinity.toarray(), 1.0 - np.isin(range(240), rows))
    walk = walk[:, rows] * (walk[:, rows] >= np.sort(walk, axis=1)[:, [-4]])
    walk /= walk.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(posterior.problem.walk[:, rows].toarray(), walk, atol=1e-5)
    sigma = walk.T @ WEAK / walk.sum(axis=0)[:, None]
    gap = np.abs(posterior.proba - exact_marginals(walk, sigma, y, 0.2))
    assert (gap <= 6 * posterior.proba_mcse + 1e-3)[y < 0].all()


def test_new_rows_walk_to_the_anchors_also_after_storing(anchored, tmp_path):
    nb.save(anchored, tmp_path / "model.nc")
    loaded, (new, truth, _) = nb.load(tmp_path / "model.nc"), blobs(60, seed=1, spread=0.15)
    np.testing.assert_array_equal(loaded.anchors_, anchored.anchors_)
    pd.testing.assert_frame_equal(loaded.results(new), anchored.results(new))
    assert np.mean(loaded.predict(new) == truth) > 0.9


def test_anchors_are_not_taken_against_the_labels_or_a_given_gamma():
    shuffled = np.random.default_rng(0).permutation(X)
    for model, rows in [
        (nb.DDDClassifier(base=0.1 + 0.7 * np.eye(3)[TRUTH]), shuffled),
        (nb.DDDClassifier(base=WEAK, gamma=0.5), X),
    ]:
        assert model.fit(rows, Y).anchors_ is None
    with pytest.raises(ValueError, match="gamma does not combine with anchors"):
        nb.DDDClassifier(anchors=10, gamma=0.5).fit(X, Y)


def test_every_part_of_a_graph_that_a_walk_cannot_leave_gets_an_anchor():
    W = sp.block_diag([np.ones((60, 60)), [[0, 1], [1, 0]], [[0]], [[0, 1], [0, 0]]], "csr")
    anchors = place_anchors(build_graph(sp.csr_array(W), "precomputed"), 1, 4, 0)
    np.testing.assert_allclose(anchors.walk.dropped_mass, 0, atol=1e-7)
    assert set(anchors.walk.matrix.indices) == set(anchors.rows)


def test_counts_are_smoothed_towards_the_truth(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 1))
    g, cases = expit(x[:, 0] - 2), rng.binomial(30, expit(x[:, 0] - 2))
    counts = pd.DataFrame({"ill": cases, "healthy": 30 - cases}, dtype=float)
    counts[:4] = np.nan
    model = nb.DDDClassifier().fit(x, counts)
    table = model.posterior_.composition().xs("ill", level="class")
    assert np.abs(table["mean"] - g)[4:].mean() < 0.7 * np.abs(cases / 30 - g)[4:].mean()
    np.testing.assert_allclose(model.results()["p_ill"][4:], cases[4:] / 30)
    nb.save(model, tmp_path / "model.nc")
    loaded = nb.load(tmp_path / "model.nc")
    pd.testing.assert_frame_equal(loaded.posterior_.composition(), model.posterior_.composition())
    assert np.abs(loaded.results(x + 0.01)["p_ill"] - g).mean() < 0.04
    # The base and α are drawn, so even counts that are purely binomial leave g uncertain.
    assert ((table["lower"] < g) & (g < table["upper"])).mean() > 0.8
    assert np.ptp(np.log(loaded.posterior_.alpha)) > 1
    assert loaded.record_.base.draws.probs.std(axis=0).min() > 0.002
    with pytest.raises(ValueError, match="composition"):
        model.posterior_.class_shares()


@pytest.mark.parametrize(("gamma", "alpha"), [(0.2, 300), (0.7, 10)])
def test_gamma_and_alpha_are_recovered_from_counts(gamma, alpha):
    rng, W = np.random.default_rng(0), build_graph(X).affinity
    counts = rng.multinomial(
        5000, plain_walk(W.toarray(), gamma) @ rng.dirichlet([alpha / 3] * 3, 240)
    )
    uniform = given_base(None, 240, 3)
    found = smoothing_of_counts(transition_matrix(W), counts, uniform, None, None, 100)[0]
    assert abs(found.gamma - gamma) < 0.16
    assert 0.5 < found.alpha / alpha < 2


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (np.ones((240, 2)), {}, "MultiLabelDDD"),
        (np.full((240, 2), 0.5), {}, "whole, non-negative"),
        (np.zeros((240, 2)), {}, "No row is labelled"),
        (np.full((240, 2), "a"), {}, "votes="),
        (pd.DataFrame(np.full((240, 2), 3)), {"classes": [1, 2]}, "one column for each"),
        (np.full((240, 2), 3), {"base": "graph_gp"}, "only under"),
    ],
)
def test_a_table_that_is_no_counts_is_named(y, options, message):
    with pytest.raises(ValueError, match=message):
        nb.DDDClassifier(**options).fit(X, y)


def test_ordered_columns_make_the_classes_of_counts_ordered():
    rng, grades = np.random.default_rng(0), ["low", "middle", "high"]
    x = np.linspace(-2, 2, 30)[:, None]
    counts = rng.multinomial(5, softmax(-((x - [-1, 0, 1]) ** 2), axis=1))
    y = pd.DataFrame(counts, columns=pd.CategoricalIndex(grades, grades, ordered=True))
    y.iloc[::3] = 0
    model = nb.DDDClassifier(num_samples=100).fit(x, y.iloc[:, ::-1])
    assert model.classes_.tolist() == grades
    assert model.results()["median"].iloc[[0, 15, 27]].tolist() == grades
