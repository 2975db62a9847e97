"""The closed forms behind the default `results()`, against enumeration and against draws."""

import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from scipy import stats
from scipy.special import entr, gammaln, softmax
from sklearn.exceptions import ConvergenceWarning

import nebc_bayes as nb
from nebc_bayes.bases.draws import Calibration, TabulatedBase, base_moments, calibrated, draw_of
from nebc_bayes.bases.pooled import pooled_base
from nebc_bayes.inference.atom_moments import (
    AtomMoments,
    atom_moments,
    beta_uncertainty,
    neighbour_correlation,
)
from nebc_bayes.samplers.label_atoms import sample_label_atoms

CLASSES = np.array([0, 0, 1, 2])


def small_problem(seed, rarity=1.0):
    """Four labels on five atoms, of which the first and last share none."""
    rng = np.random.default_rng(seed)
    walk = rng.random((4, 5)) * [[1, 1, 1, 0, 0], [1, 1, 1, 1, 0], [0, 1, 1, 1, 1], [0, 0, 0, 1, 1]]
    sigma = rng.dirichlet(np.ones(3), 5) * [rarity, 1, 1]
    return walk / walk.sum(axis=1, keepdims=True), sigma / sigma.sum(axis=1, keepdims=True)


def enumerated(walk, sigma, alpha):
    """Return every z_L, its posterior probability, and the atoms' Dirichlet parameters."""
    z = np.array(list(itertools.product(*map(np.flatnonzero, walk))))
    a = np.tile(alpha * sigma, (len(z), 1, 1))
    np.add.at(a, (np.arange(len(z))[:, None], z, CLASSES), 1)
    log_urns = gammaln(a).sum(axis=(1, 2)) - gammaln(a.sum(axis=2)).sum(axis=1)
    weights = walk[np.arange(4), z].prod(axis=1) * np.exp(log_urns - log_urns.max())
    return z, weights / weights.sum(), a


@pytest.mark.parametrize(
    ("seed", "alpha", "rarity"), [(0, 1.0, 1), (1, 0.01, 1), (2, 30.0, 1), (3, 1.0, 1e-6)]
)
def test_the_short_chain_and_its_moments_match_enumeration(seed, alpha, rarity):
    walk, sigma = small_problem(seed, rarity)
    z, weights, a = enumerated(walk, sigma, alpha)
    drawn = sample_label_atoms(sp.csr_array(walk), CLASSES, sigma, alpha, 32_000, seed)

    by_chain = (drawn[..., None] == np.arange(5)).mean(axis=1)
    expected = np.tensordot(weights, z[..., None] == np.arange(5), 1)
    error = by_chain.std(axis=0) / np.sqrt(len(drawn)) + 1e-4
    assert (np.abs(by_chain.mean(axis=0) - expected) < 4.5 * error).all()

    total = a.sum(axis=2, keepdims=True)
    mean = np.tensordot(weights, a / total, 1)
    variance = np.tensordot(weights, a * (a + 1) / (total * (total + 1)), 1) - mean**2
    base = base_moments(TabulatedBase(sigma[None]))
    parts = [atom_moments(base, alpha, 0, np.concatenate(p), CLASSES) for p in np.split(drawn, 40)]
    for found, truth in (
        ([p.mean for p in parts], mean),
        ([p.own_variance for p in parts], variance),
    ):
        error = np.std(found, axis=0) / np.sqrt(40) + 2e-4
        assert (np.abs(np.mean(found, axis=0) - truth) < 4.5 * error).all()


def test_moments_add_the_variance_of_the_base():
    sigma, z = np.random.default_rng(0).dirichlet(np.ones(3), (7, 5)), np.array([[1, 1, 1, 4]])
    a = 2 * sigma
    np.add.at(a, (slice(None), z[0], CLASSES), 1)
    laws = stats.beta(a, a.sum(axis=2, keepdims=True) - a)
    found = atom_moments(base_moments(TabulatedBase(sigma)), 2.0, 0.6, z, CLASSES)
    np.testing.assert_allclose(found.mean, laws.mean().mean(axis=0))
    variance = laws.var().mean(axis=0) + laws.mean().var(axis=0)
    np.testing.assert_allclose(found.own_variance + found.shared_sd**2, variance)


@pytest.mark.parametrize(("distinct", "expected"), [(1, 1), (40, 0)])
def test_the_correlation_tells_shared_draws_from_independent_ones(distinct, expected):
    probs = np.random.default_rng(0).dirichlet(np.ones(3), (128, distinct))
    base = TabulatedBase(np.broadcast_to(probs, (128, 40, 3)))
    walk = sp.csr_array(np.full((40, 40), 1 / 40))
    assert neighbour_correlation(base, walk) == pytest.approx(expected, abs=0.02)


def test_beta_laws_are_exact_for_one_atom():
    a = np.array([[0.3, 2.0, 1.2], [5.0, 0.01, 0.4]])
    laws = stats.beta(a, a.sum(axis=1, keepdims=True) - a)
    found = beta_uncertainty(AtomMoments(laws.mean(), laws.var(), 0 * a, 0), np.array([1, 0]), 0.8)
    np.testing.assert_allclose(found[:2], np.array(laws.interval(0.8))[:, [0, 1], [1, 0]])
    overlap = [sum(stats.beta(k, row.sum() - k).expect(entr) for k in row) for row in a]
    np.testing.assert_allclose(found.entropy_overlap, overlap, rtol=1e-5)
    np.testing.assert_allclose(found.entropy_evidence + overlap, entr(laws.mean()).sum(1), 1e-5)


def test_a_certain_probability_has_an_interval_of_no_width():
    mean = np.array([[1.0, 0.0], [0.25, 0.75]])
    found = beta_uncertainty(AtomMoments(mean, 0 * mean, 0 * mean, 0), np.array([0, 1]), 0.9)
    np.testing.assert_allclose(found[:3], [[1, 0.75], [1, 0.75], [0, 0]], atol=1e-6)


def test_pooled_draws_have_the_law_of_independent_ones():
    rng, count = np.random.default_rng(0), 8000
    scores, weights = rng.standard_normal((2, 3, 2)), np.tile([0.7, 0.2], (count, 1))
    base = pooled_base(scores, np.eye(2), weights, rng)
    deviations = (base.coefs.factor[:, :, None] * base.pool[base.coefs.member]).reshape(count, 6)
    np.testing.assert_allclose(deviations.mean(axis=0), 0, atol=1e-5)  # each has its mirror
    assert np.abs(np.cov(deviations.T) - np.eye(6)).max() < 4.5 * np.sqrt(2 / (count / 2))

    numbers = np.array([0, 5, count + 5])
    logits = np.tensordot(weights[0], scores, 1) + deviations[numbers % count].reshape(3, 3, 2)
    np.testing.assert_allclose(base.at(numbers), softmax(logits, axis=1), atol=1e-5)
    for form in base, base.on_rows(slice(None)):
        np.testing.assert_allclose(draw_of(form, 5), softmax(logits[1], axis=0).T, atol=1e-5)


TRUTH = np.arange(66) % 3
X = 2.5 * np.eye(3)[TRUTH] + np.random.default_rng(0).standard_normal((66, 3))
Y = np.where(np.arange(60) < 12, TRUTH[:60], -1)


def test_the_default_results_lie_near_the_draws_and_say_what_they_are():
    model = nb.DDDClassifier().fit(X[:60], Y)
    assert any("exact=True" in note for note in model.posterior_.approximations)
    for rows in None, X[56:]:
        quick, exact = (model.results(rows, exact=way) for way in (None, True))
        gap = (quick.select_dtypes("float64") - exact.select_dtypes("float64")).abs()
        assert 0 < gap["lower"].mean() < (exact["upper"] - exact["lower"]).mean() / 4
        assert gap.filter(regex="^(p_|entropy)").mean().max() < 0.02
    np.testing.assert_allclose(quick.filter(regex="^p_"), model.predict_proba(X[56:]))

    posterior, own = model.posterior_, model.results()
    g, draws = posterior.moments().mix(posterior.problem.walk), posterior.probability_draws()
    variance = g.own_variance + g.shared_sd**2
    assert variance.mean() == pytest.approx(draws.var(axis=0).mean(), rel=0.05)
    chosen = draws[:, np.arange(60), posterior.proba.argmax(axis=1)]
    inside = (own["lower"].to_numpy() <= chosen) & (chosen <= own["upper"].to_numpy())
    assert 0.88 < inside.mean() < 0.98


def test_sweeps_wait_for_a_joint_question_and_then_warn():
    early, late = (nb.DDDClassifier(num_samples=8, max_atoms=8).fit(X[:60], Y) for _ in range(2))
    with pytest.warns(ConvergenceWarning, match="num_samples"):
        labels = early.posterior_.labels
    late.results(), late.results(X[56:]), late.rows_to_label(), late.summary(), late.forecast()
    with pytest.warns(ConvergenceWarning, match="num_samples"):
        late.posterior_.class_counts()
    np.testing.assert_array_equal(late.posterior_.labels, labels)


def test_a_tilt_is_the_same_on_a_pool_and_on_its_probabilities():
    rng, numbers = np.random.default_rng(0), np.arange(12)
    pool = pooled_base(rng.standard_normal((1, 3, 6)), np.zeros((6, 2)), np.ones((10, 1)), rng)
    calibration = Calibration(rng.uniform(0.5, 2, (10, 1)), rng.standard_normal((10, 3)))
    written_out = calibrated(TabulatedBase(pool.at(numbers[:1]).swapaxes(1, 2)), calibration)
    expected = calibrated(pool, calibration).at(numbers)
    np.testing.assert_allclose(written_out.on_rows(slice(None)).at(numbers), expected, atol=1e-6)
    np.testing.assert_allclose(draw_of(written_out, 11), expected[11].T, atol=1e-6)


def test_a_default_job_imports_no_jax():
    job = (
        "import sys, numpy, nebc_bayes\n"
        "X = numpy.random.default_rng(0).random((600, 2))\n"
        "y = numpy.where(numpy.arange(600) < 20, X[:, 0] > 0.5, -1)\n"
        "model = nebc_bayes.DDDClassifier().fit(X, y)\n"
        "model.results(), model.results(X[:3] + 0.01), model.summary(), model.forecast()\n"
        "assert not {'jax', 'numpyro', 'arviz', 'faiss', 'dask'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", job], check=True, cwd=Path(nb.__file__).parents[1])


def test_too_many_rows_and_classes_are_refused_before_the_graph(monkeypatch):
    monkeypatch.setattr("nebc_bayes._numerics.memory_limit", lambda: 10**9)
    monkeypatch.delattr("nebc_bayes.inference.rows.build_graph")
    with pytest.raises(MemoryError, match="20,000 rows and 1,000 classes"):
        nb.DDDClassifier().fit(np.arange(20_000.0)[:, None], np.repeat(np.arange(1000), 20))
