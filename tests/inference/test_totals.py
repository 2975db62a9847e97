"""The closed-form totals against enumeration, and against the sweeps."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp

import nebc_bayes as nb
from nebc_bayes.answers import totals
from nebc_bayes.bases.draws import TabulatedBase
from nebc_bayes.inference.problem import Problem
from nebc_bayes.inference.trace import Trace
from nebc_bayes.observations.record import Observations
from nebc_bayes.samplers.schedule import Schedule

pytestmark = pytest.mark.usefixtures("quick_compilation")


def pair_moments(walk, sigma, alpha, counted):
    """Return the variance of a total with no label given, from the law of each pair of rows."""
    means = (walk @ sigma * counted).sum(axis=1)
    variance = np.sum(means * (1 - means))
    for n, m in itertools.permutations(range(len(walk)), 2):
        for atom, probs in enumerate(sigma):
            # The second draw from a Pólya urn repeats the first with chance 1 / (α + 1).
            joint = (alpha * np.outer(probs, probs) + np.diag(probs)) / (alpha + 1)
            extra = counted[n] @ (joint - np.outer(probs, probs)) @ counted[m]
            variance += walk[n, atom] * walk[m, atom] * extra
    return variance


@pytest.mark.parametrize("alpha", [0.05, 2.0])
def test_the_variances_are_those_of_the_pairs_of_rows(alpha):
    rng, size = np.random.default_rng(0), 40
    walk = np.zeros((size + 1, size + 1))
    walk[:size, :6], walk[size, size] = rng.dirichlet(np.full(6, 0.3), size), 1
    sigma, y = rng.dirichlet(np.full(3, 2), size + 1), np.append(np.full(size, -1), 0)
    problem = Problem(
        sp.csr_array(walk),
        np.zeros(size + 1),
        TabulatedBase(sigma[None]),
        Observations(np.arange(3), y),
    )
    posterior = Trace("rho_lambda", alpha, walk @ sigma, 0 * sigma, Schedule(1, 1, 0, 0), problem)
    best = np.eye(3)[posterior.proba[:size].argmax(axis=1)]
    for draws, counted in [
        (totals.class_totals(posterior)[:, 1], np.tile([0, 1, 0], (size, 1))),
        (totals.right_totals(posterior), best),
    ]:
        expected = pair_moments(walk[:size, :6], sigma[:6], alpha, counted) + 1 / 12  # rounding
        assert np.var(size * draws) == pytest.approx(expected, rel=4 * np.sqrt(2 / len(draws)))


@pytest.fixture(scope="module")
def posterior():
    rng, truth = np.random.default_rng(0), np.arange(450) % 3
    X = 1.7 * np.eye(3)[truth] + rng.standard_normal((450, 3))
    y = np.where(rng.random(450) < 0.2, truth, -1)
    return nb.DDDClassifier(sampler="rho_lambda").fit(X, y).posterior_


def bounds(posterior):
    posterior.memo.accuracy = None
    shares = posterior.class_count_intervals() / (
        posterior.unlabelled.size + posterior.observed.rows_left_out
    )
    return np.vstack([shares, posterior.expected_accuracy()])[:, 1:]


@pytest.mark.parametrize("left_out", [0, 5_000])
def test_the_bounds_are_those_of_the_sweeps(posterior, left_out):
    observed = replace(posterior.observed, rows_left_out=left_out)
    posterior = replace(posterior, problem=posterior.problem._replace(observed=observed))
    swept = bounds(replace(posterior, totals_by_moments=False))
    # A 5% quantile of n normal draws has a standard error of 0.64 widths over √n.
    error = 0.64 * np.diff(swept) / np.sqrt(1_000)
    assert (np.abs(bounds(posterior) - swept) < 4 * error + 1 / posterior.unlabelled.size).all()


def test_a_sample_of_the_atoms_stands_for_them_all(posterior, monkeypatch):
    whole = bounds(posterior)
    monkeypatch.setattr(totals, "_ATOMS", 200)
    assert 0 < np.abs((bounds(posterior) - whole) / np.diff(whole)).max() < 0.1
