import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import kneighbors_graph

import nebc_bayes as nb
from nebc_bayes.answers import support
from nebc_bayes.answers.novelty import of_fitted_rows as novelty_of
from nebc_bayes.answers.unlabeled_groups import WEIGHTS, candidates
from nebc_bayes.graph.build import build_graph
from tests.answers.blobs import TRUTH, UNIFORM, X, fitted, labels
from tests.data.format1.make import FOLDER

pytestmark = pytest.mark.filterwarnings("ignore:.*(reach no label|evidence is weak)")
RULE = support.WalkRule(edge_power=1.0, patience=2.0)


@pytest.mark.parametrize("settings", [{}, UNIFORM, {"base": "logistic"}], ids=str)
def test_a_class_with_no_label_is_ranked_found_announced_and_visited(settings):
    model = fitted((0, 1), **settings)
    novelty, group = model.results()["novelty"], model.unlabeled_groups().iloc[0]
    assert novelty.between(0, 1).all()
    assert roc_auc_score(TRUTH == 2, novelty) > 0.97
    assert np.mean(TRUTH[group["members"]] == 2) > 0.9
    assert 0.7 * 60 < group["size"] == len(group["members"])
    assert TRUTH[group["row"]] == 2
    assert f"A group of {group['size']} rows has no label" in model.summary()
    assert model.rows_to_label(1).tolist() == [group["row"]]


def test_nothing_is_announced_when_every_class_has_labels():
    model = fitted()
    assert "no label" not in model.summary()
    assert (model.unlabeled_groups()["chance"] < 0.5).all()
    assert 0.15 < model.results()["novelty"].median() < 0.7


def test_a_precomputed_graph_and_its_new_rows():
    W = kneighbors_graph(X, 10).toarray()
    model = nb.DDDClassifier(graph="precomputed").fit(W + W.T, labels((0, 1)))
    assert TRUTH[model.unlabeled_groups()["row"][0]] == 2
    novelty = model.results(np.vstack([W[[20, 170]], np.zeros(len(X))]))["novelty"]
    assert novelty[0] < 0.9 < novelty[1] <= novelty[2] == 1


def test_new_rows_do_not_depend_on_their_batch_and_copies_keep_their_value():
    model = fitted((0, 1))
    new = np.vstack([X[[20, 170]] + 0.01, X[[21]], X[[20]] - 7 * np.eye(5)[4]])
    novelty = model.results(new)["novelty"]
    assert [model.results(row[None])["novelty"][0] for row in new] == pytest.approx(list(novelty))
    assert novelty[2] == model.results()["novelty"][21]
    assert novelty[0] < 0.9 < min(novelty[1], novelty[3])


def test_a_stored_model_gives_the_same_groups(tmp_path):
    model = fitted((0, 1))
    nb.save(model, tmp_path / "model.nc")
    loaded = nb.load(tmp_path / "model.nc")
    np.testing.assert_allclose(loaded.results()["novelty"], model.results()["novelty"])
    assert loaded.unlabeled_groups()["row"].equals(model.unlabeled_groups()["row"])


@pytest.mark.parametrize("name", ["graph_gp_collapsed", "array_nuts", "logistic_joint"])
def test_a_model_of_format_1_answers_under_any_sampler(name):
    model = nb.load(FOLDER / f"{name}.nc")
    novelty, labelled = novelty_of(model.record_), model.rows_.y >= 0
    assert 0.2 < np.median(novelty) < 0.8  # every class has labels
    assert (model.unlabeled_groups()["chance"] < 0.5).all()
    assert not any(labelled[rows].any() for rows in model.unlabeled_groups()["members"])
    assert not labelled[model.rows_to_label(3)].any()


def test_a_network_with_features_has_groups_and_explanations():
    W = kneighbors_graph(X, 10)
    model = nb.DDDClassifier().fit(X, labels((0, 1)), affinity=W + W.T)
    assert TRUTH[model.unlabeled_groups()["row"][0]] == 2
    assert set(model.explain(3)["kind"]) == {"label"}
    assert model.explain(3, X=X).query("kind == 'column'")["source"].iloc[0] in (0, 1)


def test_a_fully_labelled_table_has_no_group():
    model = nb.DDDClassifier().fit(X, TRUTH)
    assert model.unlabeled_groups().empty
    assert not len(model.rows_to_label())


def test_support_is_the_gamblers_ruin_on_a_path():
    path = sp.csr_array(np.eye(7, k=1) + np.eye(7, k=-1))
    y, beliefs = np.array([0, -1, -1, -1, -1, -1, 1]), np.tile([0.8, 0.2], (7, 1))
    rule = RULE._replace(min_steps=400, max_steps=400, smoothing_steps=0, floor=0)
    right = np.arange(7) / 6
    found = support.label_support(path, y, beliefs, rule)
    np.testing.assert_allclose(np.exp(-found.deficit), 0.8 * (1 - right) + 0.2 * right, 1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_the_classes_changes_nothing(seed):
    rng, W = np.random.default_rng(seed), build_graph(X).affinity
    y, probs = rng.integers(-60, 20, len(X)).clip(-1), rng.dirichlet(np.ones(20), len(X))
    order = rng.permutation(20)
    first = support.label_support(W, y, probs, RULE)
    renamed = np.where(y < 0, -1, np.argsort(order)[y])
    second = support.label_support(W, renamed, probs[:, order], RULE)
    np.testing.assert_allclose(first.deficit, second.deficit, 1e-4)
    np.testing.assert_allclose(first.held_out, second.held_out, 1e-4)


def test_a_coarsened_graph_shows_the_same_group(monkeypatch):
    monkeypatch.setattr(support, "_MAX_NODES", 60)
    monkeypatch.setattr(support, "_NODES_PER_LABEL", 1)
    fit = fitted((0, 1)).record_
    found = support.label_support(fit.rows.graph.affinity, fit.rows.y, fit.proba, RULE)
    runs = candidates(found, fit.rows.y)
    (best,) = runs.best(WEIGHTS, 1)
    assert len(found.deficit) <= 60
    assert np.mean(np.isin(found.node_of_row, runs.nodes[best]) == (TRUTH == 2)) > 0.9
