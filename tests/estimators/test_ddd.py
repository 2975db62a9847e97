"""DDDClassifier as its users meet it. Most tests share one shape, so they share compiled code."""

import subprocess
import sys
import tracemalloc

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC

import nebc_bayes as nb
from nebc_bayes.graph.build import build_graph
from tests.oracles import blobs

X, TRUTH, Y = blobs(150, per_class=10)
NEW, NEW_TRUTH, _ = blobs(30, seed=1)
NAMES = np.array(["ash", "elm", "oak"], dtype=object)


@pytest.fixture(scope="module")
def model():
    frame = pd.DataFrame(X, index=[f"r{i}" for i in range(150)], columns=["u", "v"])
    return nb.DDDClassifier().fit(frame, np.where(Y < 0, None, NAMES[Y]))


@pytest.fixture(scope="module")
def digits():
    images, truth = load_digits(return_X_y=True)
    rows = np.random.default_rng(0).choice(len(truth), 100, replace=False)
    return (
        nb.DDDClassifier(),
        images,
        truth,
        np.where(np.isin(np.arange(len(truth)), rows), truth, -1),
    )


def test_defaults_are_accurate_and_calibrated_on_digits(digits):
    model, images, truth, y = digits
    probs, truth = model.fit(images, y).label_distributions_[y < 0], truth[y < 0]
    accuracy = np.mean(probs.argmax(axis=1) == truth)
    assert accuracy > 0.95
    assert abs(probs.max(axis=1).mean() - accuracy) < 0.03
    assert log_loss(truth, probs) < 0.15
    assert model.graph_helped_
    assert "B is truncated" in model.summary(verbose=True)


def test_flipped_labels_rank_first(digits):
    model, images, _, y = digits
    flipped, y = np.flatnonzero(y >= 0)[::10], y.copy()
    y[flipped] = (y[flipped] + np.arange(1, 11) % 9 + 1) % 10
    doubt = model.fit(images, y).suspect_labels()["label_doubt"]
    assert roc_auc_score(doubt.index.isin(flipped), doubt) > 0.95


def test_the_graph_is_found_not_to_help_where_only_a_plane_separates_the_classes():
    points = np.random.default_rng(0).standard_normal((150, 30))
    y = np.where(np.arange(150) < 100, points[:, :3].argmax(axis=1), -1)
    model = nb.DDDClassifier().fit(points, y)
    assert model.graph_helped_ is False
    assert model.base_settings_["linear"] > model.base_settings_["clusters"]


def test_one_label_per_class_falls_back_on_the_priors():
    model = nb.DDDClassifier().fit(X, np.where(np.arange(150) < 3, TRUTH, -1))
    assert (model.gamma_, model.alpha_, model.graph_helped_) == (0.3, 1.0, None)
    assert model.suspect_labels().empty
    assert "from its prior alone" in model.summary(verbose=True)


def test_one_table_holds_the_answers(model):
    table = model.results()
    assert table.index[0] == "r0"
    assert table["given"].notna().tolist() == table["label_doubt"].notna().tolist() == list(Y >= 0)
    assert (table["predicted"] == NAMES[TRUTH]).mean() > 0.95
    assert (table["prediction_set"].str[0] == table["predicted"]).all()
    assert (table["lower"] <= table["upper"]).all()
    queries = table.dropna(subset="query_rank").sort_values("query_rank")
    assert list(queries.index) == [f"r{i}" for i in model.rows_to_label(10)]
    assert queries["given"].isna().all()
    assert queries["entropy_evidence"].mean() > 2 * table["entropy_evidence"].mean()


def test_new_rows_get_answers_that_do_not_depend_on_their_batch(model):
    new = pd.DataFrame(np.vstack([NEW, X[40:42], [[50, 50]]]), columns=["u", "v"])
    table = model.results(new)
    assert (table["predicted"][:30] == NAMES[NEW_TRUTH]).mean() > 0.9
    assert table["far"].tolist() == [False] * 32 + [True]
    np.testing.assert_allclose(table.filter(like="p_")[30:32], model.label_distributions_[40:42])
    pd.testing.assert_frame_equal(model.results(new.iloc[[31, 7]]), table.iloc[[31, 7]], atol=1e-6)
    with pytest.warns(nb.DataWarning, match="1 of 33 rows lie far"):
        model.predict(new)


def test_rescaling_the_data_changes_nothing(model):
    rescaled = nb.DDDClassifier().fit(X * 1e6 + 5, Y)
    np.testing.assert_allclose(rescaled.label_distributions_, model.label_distributions_, atol=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"base": "uniform"},
        {"base": "logistic"},
        {"base": GaussianNB()},
        {"base": np.eye(3)[TRUTH] * 0.7 + 0.1},
        {"sampler": "collapsed"},
        {"graph": "dense"},
        {"alpha": 0},
        {"alpha": np.inf, "gamma": 0},
    ],
    ids=lambda options: str(options)[:30],
)
@pytest.mark.filterwarnings("ignore:The evidence is weak", "ignore:.*reach no label")
def test_other_settings_classify_fitted_and_new_rows(options):
    model = nb.DDDClassifier(num_samples=100, **options).fit(X, Y)
    assert np.mean(model.transduction_ == TRUTH) > 0.9
    assert model.score(NEW, NEW_TRUTH) > 0.85


def test_works_on_a_precomputed_graph():
    W = build_graph(X).affinity
    model = nb.DDDClassifier(graph="precomputed").fit(W, Y)
    assert np.mean(model.transduction_ == TRUTH) > 0.95
    assert model.score(W[100:], TRUTH[100:]) > 0.9


def test_tends_to_the_parametric_nebc_as_alpha_grows():
    parametric = nb.ParametricNeBC(gamma=0.5)
    limit = parametric.fit(X, Y).label_distributions_[Y < 0]
    fits = [
        nb.DDDClassifier(base=parametric, gamma=0.5, alpha=a).fit(X, Y) for a in (100, 1000, np.inf)
    ]
    gaps = [np.abs(fit.label_distributions_[Y < 0] - limit).max() for fit in fits]
    assert gaps[0] / gaps[1] == pytest.approx(10, rel=0.05)
    assert gaps[2] < 1e-7


def test_known_proportions_move_the_counts():
    model = nb.DDDClassifier(class_proportions={0: 0.5, 1: 0.3, 2: 0.2}, alpha=np.inf).fit(X, Y)
    mean = model.predict_proba(blobs(600, seed=2)[0].clip(-1.4, 1.4)).mean(axis=0)
    # New rows are like the unlabelled ones, which hold what the 10 labels a class leave over.
    np.testing.assert_allclose(mean, (150 * np.array([0.5, 0.3, 0.2]) - 10) / 120, atol=0.05)


def test_truncation_moves_probabilities_by_little_more_than_the_mass_it_reports():
    whole, cut = (nb.DDDClassifier(gamma=0.5, alpha=1, max_atoms=m).fit(X, Y) for m in (None, 12))
    dropped = cut.posterior_.dropped_mass
    assert not whole.posterior_.dropped_mass.any()
    assert dropped.mean() > 0.01
    assert np.abs(whole.label_distributions_ - cut.label_distributions_).max() < dropped.max()


def plane(features, num_classes):
    weights = numpyro.sample("w", dist.Normal(0.0, 3.0).expand((2, num_classes)).to_event())
    return jax.nn.softmax(features @ weights)


@pytest.mark.filterwarnings("ignore:.*diverged")
@pytest.mark.parametrize("base", ["graph_gp", plane])
def test_joint_sampling_learns_the_base(base):
    model = nb.DDDClassifier(base=base, sampler="joint", num_chains=2, num_samples=400).fit(X, Y)
    assert model.score(NEW, NEW_TRUTH) > 0.85
    assert model.posterior_.approximations == ()
    assert model.posterior_.alpha.shape == (2, 400)
    assert len(model.suspect_labels()) == 30
    assert model.posterior_.to_arviz(log_likelihood=True).log_likelihood["y"].shape == (2, 400, 30)


def test_leave_one_out_on_a_default_fit_is_the_score_of_the_held_out_labels():
    import arviz as az

    posterior = nb.DDDClassifier().fit(X, Y).posterior_
    loo, labels = az.loo(posterior.to_arviz(log_likelihood=True)), posterior.held_out
    own = np.log(labels.probs[np.arange(len(labels.rows)), labels.classes])
    assert len(own) == np.sum(Y >= 0)
    assert (loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo) == pytest.approx(own.sum(), 1e-3)


def test_a_fitted_base_whose_labels_were_not_held_out_has_no_log_likelihood():
    posterior = nb.DDDClassifier(sampler="collapsed", label_design=None).fit(X, Y).posterior_
    with pytest.raises(ValueError, match="already seen them"):
        posterior.to_arviz(log_likelihood=True)


def test_a_convergence_warning_points_at_the_call_that_sampled():
    with pytest.warns(ConvergenceWarning) as caught:
        nb.DDDClassifier(num_samples=8).fit(X, Y).summary(verbose=True)
    assert {warning.filename for warning in caught} == {__file__}


def test_a_second_fit_of_the_same_shape_compiles_nothing(digits):
    _, images, _, y = digits
    nb.DDDClassifier().fit(images, y).summary()
    compiled = []

    def listen(event, *_, **__):
        compiled.extend([event] if event.endswith("jaxpr_to_mlir_module_duration") else [])

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        noisy = images + np.random.default_rng(0).standard_normal(images.shape)
        fewer = np.where(np.arange(len(y)) < 1200, y, -1)
        nb.DDDClassifier(random_state=1).fit(noisy, fewer).summary()
        assert compiled == []
        jax.jit(lambda x: x + 1)(0)
        assert len(compiled) == 1  # the listener does hear a compilation
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def test_new_labels_reuse_the_graph_and_its_spectrum(monkeypatch):
    more = np.where(np.arange(150) < 45, TRUTH, -1)
    model, fresh = nb.DDDClassifier().fit(X, Y), nb.DDDClassifier().fit(X, more)
    monkeypatch.setattr("nebc_bayes.inference.rows.build_graph", None)
    monkeypatch.setattr("nebc_bayes.graph.spectrum.Spectrum", None)
    np.testing.assert_array_equal(
        model.fit(X.copy(), more).label_distributions_, fresh.label_distributions_
    )
    with pytest.raises(TypeError, match="not callable"):
        model.fit(X + np.eye(150, 2), more)


def test_a_large_fit_holds_no_square_array():
    points, truth, y = blobs(20_000)
    tracemalloc.start()
    model = nb.DDDClassifier(num_samples=50).fit(points, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000**2  # one byte an entry
    assert np.mean(model.transduction_ == truth) > 0.9
    assert model.posterior_.labels.dtype == np.int8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"base": "forest"}, "base must be one of"),
        ({"base": LinearSVC()}, "needs predict_proba"),
        ({"base": plane}, 'needs sampler="joint"'),
        ({"base": np.full((150, 2), 0.5)}, "2 columns, but there are 3 classes"),
        ({"base": LogisticRegression(), "sampler": "joint"}, "or a NumPyro function"),
        ({"base": lambda f, k: plane(f - f.mean(axis=0), k), "sampler": "joint"}, "each row alone"),
        ({"gamma": 1}, r"\[0, 1\)"),
        ({"alpha": -2}, "alpha must be"),
        ({"class_proportions": [0.5, 0.5]}, "3 positive numbers"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        nb.DDDClassifier(**options).fit(X, Y)


def test_a_whole_walk_that_cannot_fit_is_refused_before_any_work():
    with pytest.raises(MemoryError, match='200,000 rows needs about .* max_atoms="auto"'):
        nb.DDDClassifier(max_atoms=None).fit(np.zeros((200_000, 1)), np.arange(200_000) % 3 - 1)


def test_importing_and_using_the_library_changes_no_global_state():
    program = """
import os, sys, warnings
import jax, numpy, numpyro, pandas, sklearn.ensemble, scipy.stats
def state():
    random = numpy.random.get_state()[1].tolist()
    return dict(jax.config.values), dict(os.environ), numpy.geterr(), random
before = state()
import nebc_bayes
nebc_bayes.walk_matrix(numpy.ones((2, 2)))
assert state() == before
assert not {"arviz", "matplotlib", "faiss"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
