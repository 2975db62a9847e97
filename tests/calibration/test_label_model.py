"""The fast draws of the label model against its NumPyro definition, and against closed forms."""

import functools
import json
from pathlib import Path

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
import scipy.linalg as la
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from numpyro.infer import MCMC, NUTS
from numpyro.infer.util import log_density
from scipy import optimize, stats
from scipy.special import softmax

import nebc_bayes as nb
from nebc_bayes.bases.softmax import Normal, SoftmaxRegression
from nebc_bayes.calibration.label_model import LabelModel
from nebc_bayes.calibration.laplace import (
    carry_over_sd,
    draw_parameters,
    laplace,
    posterior_draws,
)
from nebc_bayes.calibration.priors import PRIORS

pytestmark = pytest.mark.usefixtures("quick_compilation")
SHARES = np.array([0.6, 0.3, 0.1])


def problem(per_class, count, seed=0):
    """Two experts of three classes, a good and a poor one. Return both forms of the model."""
    rng = np.random.default_rng(seed)
    y = np.arange(count) % 3 if per_class else rng.choice(3, count, p=SHARES)
    held_out, scores = (
        np.array([s * rng.normal(s * np.eye(3)[classes]) for s in (1.5, 0.5)])
        for classes in (y, rng.choice(3, 150, p=SHARES))
    )
    precision = la.block_diag(np.eye(2) / 0.4**2, np.eye(3) / PRIORS.offset_sd**2)
    fast = LabelModel(
        SoftmaxRegression.of_rows(held_out),
        y,
        np.full(count, PRIORS.power),
        per_class,
        SoftmaxRegression.of_rows(scores),
        Normal(np.array([0.8, 0.8, 0, 0, 0]), precision),
        PRIORS.share_scale,
        PRIORS.carry_over,
    )
    program = functools.partial(
        nb.label_model,
        held_out,
        y,
        scores,
        dist.Normal(np.full(2, 0.8), 0.4).to_event(),
        per_class=per_class,
        carry_over_sd=PRIORS.carry_over * carry_over_sd(laplace(fast)),
    )
    return fast, program


@pytest.mark.parametrize("per_class", [False, True])
def test_the_two_forms_state_one_density(per_class):
    fast, program = problem(per_class, 15)
    thetas = np.random.default_rng(1).standard_normal((4, 5))
    stated = [
        log_density(program, (), {}, {"weights": t[:2], "offsets": t[2:], "carry_over": 0.0})[0]
        for t in thetas
    ]
    assert_allclose(np.diff(fast.log_density(thetas)), np.diff(stated), atol=1e-3)


@pytest.mark.parametrize(("per_class", "count"), [(True, 15), (False, 60)])
def test_the_bounds_on_a_share_are_those_of_nuts(per_class, count):
    fast, program = problem(per_class, count)
    mcmc = MCMC(NUTS(program, dense_mass=True), num_warmup=200, num_samples=5_000)
    mcmc.progress_bar = False
    mcmc.run(jax.random.key(0))
    exact = np.quantile(mcmc.get_samples()["shares"], [0.05, 0.95], axis=0)

    # A fit takes 1,000 draws. The mean over many fits shows what is not their own noise.
    thetas = [draw_parameters(fast, 1_000, np.random.default_rng(seed)) for seed in range(12)]
    bounds = [np.quantile(np.exp(fast.log_shares(t)), [0.05, 0.95], axis=0) for t in thetas]
    assert np.abs(np.mean(bounds, axis=0) - exact).max() < 0.02


def random_model(seed, per_class, size):
    rng = np.random.default_rng(seed)
    labelled, population = (SoftmaxRegression(rng.normal(size=(2, size, n))) for n in (30, 50))
    prior = Normal(rng.normal(size=2 + size) / 3, np.eye(2 + size))
    classes = np.arange(30) % size
    return LabelModel(labelled, classes, rng.random(30), per_class, population, prior, np.inf)


@settings(max_examples=10)
@given(st.integers(0, 99), st.booleans(), st.integers(2, 4))
def test_the_mode_is_the_one_that_scipy_finds(seed, per_class, size):
    model = random_model(seed, per_class, size)
    best = optimize.minimize(lambda theta: -model.log_density(theta[None])[0], model.prior.mean)
    assert model.log_density(laplace(model).mean[None])[0] > -best.fun - 0.01


@settings(max_examples=10)
@given(st.integers(0, 99), st.integers(2, 4))
def test_the_information_is_that_of_the_written_out_design(seed, size):
    predictors = random_model(seed, False, size).labelled
    rng = np.random.default_rng(seed)
    theta, weights = rng.normal(size=2 + size), rng.random((size, 30))
    dummies = np.repeat(np.eye(size)[:, None], 30, axis=1)
    design = np.concatenate([np.moveaxis(predictors.scores, 0, 2), dummies], axis=2)
    probs = softmax(design @ theta, axis=0)
    centred = design - np.einsum("kn,knp->np", probs, design)
    assert_allclose(predictors.probabilities(theta[None])[0], probs)
    expected = np.einsum("kn,knp,knq->pq", weights, centred, centred)
    assert_allclose(predictors.information(probs, weights), expected, atol=1e-9)


def test_bare_labels_under_a_flat_prior_give_the_beta_posterior():
    classes, nothing = np.repeat([0, 1], [6, 14]), SoftmaxRegression.of_rows(np.zeros((0, 20, 2)))
    prior = Normal(np.zeros(2), np.eye(2) / 30**2)
    model = LabelModel(nothing, classes, np.ones(20), False, nothing, prior, np.inf)
    thetas = posterior_draws(model, laplace(model), 1_000, np.random.default_rng(0))
    assert stats.kstest(softmax(thetas, axis=1)[:, 0], stats.beta(6, 14).cdf).pvalue > 1e-3


def test_labels_picked_per_class_reveal_the_share_of_a_rare_class():
    def estimate(seed):
        rng, classes = np.random.default_rng(seed), np.repeat([0, 1], 300)
        labelled, rest = (
            SoftmaxRegression.of_rows(np.outer(rng.normal(1 - 2 * k), [1, -1])[None])
            for k in (classes, np.arange(3_000) >= 600)
        )
        prior = Normal(np.array([1.0, 0, 0]), np.eye(3) / 25)
        model = LabelModel(labelled, classes, np.ones(600), True, rest, prior, np.inf)
        return np.exp(model.log_shares(laplace(model).mean[None]))[0, 0]

    found = [estimate(seed) for seed in range(20)]
    assert abs(np.mean(found) - 0.2) < 4 * stats.sem(found) < 0.05


def test_the_priors_are_those_that_the_tuning_script_saved():
    saved = Path(__file__).parents[2] / "benchmarks" / "intervals" / "priors.json"
    assert json.loads(saved.read_text())["all"] == PRIORS._asdict()
