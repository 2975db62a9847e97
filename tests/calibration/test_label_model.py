"""The fast draws of the label model against its NumPyro definition, and against closed forms."""

import json
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
import scipy.linalg as la
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS
from numpyro.infer.util import log_density
from scipy import optimize, stats
from scipy.special import logsumexp, softmax

import nebc_bayes as nb
from nebc_bayes.bases.held_out import LEAST_PROBABILITY
from nebc_bayes.bases.softmax import Normal, SoftmaxRegression
from nebc_bayes.calibration import hamiltonian
from nebc_bayes.calibration.hamiltonian import carry_over_sd, draw_parameters, posterior_draws
from nebc_bayes.calibration.label_model import LabelModel
from nebc_bayes.calibration.laplace import laplace
from nebc_bayes.calibration.priors import PRIORS, SHARE_SPREADS

pytestmark = pytest.mark.usefixtures("quick_compilation")
CHAINS = 4  # One chain's effective size is too hopeful where τ makes a funnel.
LABELS, DESIGNS = 60, ["random", "per_class", "chosen", "random and easy"]


def problem(design, size):
    """A good and a poor expert, of classes in Zipf's shares. Return the model in NumPy."""
    rng, shares = np.random.default_rng(size), 1 / np.arange(1, size + 1)
    y, rest = (rng.choice(size, count, p=shares / shares.sum()) for count in (LABELS, 150))
    y = np.arange(LABELS) % size if design == "per_class" else y
    # Classes that lie far apart give the density steep walls, which a normal law does not see.
    strengths = 3.5 if "easy" in design else 1.5, 0.5
    held_out, scores = (
        SoftmaxRegression.of_rows([s * rng.normal(s * np.eye(size)[k]) for s in strengths])
        for k in (y, rest)
    )
    powers = rng.exponential(0.2, LABELS) if design == "chosen" else np.full(LABELS, PRIORS.power)
    precision = la.block_diag(np.eye(2) / 0.4**2, np.eye(size) / PRIORS.offset_sd**2)
    prior = Normal(np.r_[0.8, 0.8, np.zeros(size)], precision)
    given = held_out, y, powers, design == "per_class", scores, prior, PRIORS.share_scale
    return LabelModel(*given, PRIORS.carry_over, unscored=0.75 * (np.arange(size) == size - 1))


def data_of(fast):
    held_out, scores = (part.scores.swapaxes(1, 2) for part in (fast.labelled, fast.population))
    spread = np.float32(PRIORS.carry_over * carry_over_sd(laplace(fast)))
    recalls = hamiltonian.recall_sds(fast, laplace(fast))
    return held_out, fast.classes, scores, fast.powers, fast.unscored, spread, recalls


def program(held_out, y, scores, power, unscored, spread, recalls, per_class, members=None):
    weight_prior = dist.Normal(np.full(2, 0.8), 0.4).to_event()
    options = {"power": power, "per_class": per_class, "carry_over_sd": spread, "members": members}
    nb.label_model(
        held_out, y, scores, weight_prior, unscored=unscored, recall_sds=recalls, **options
    )


@pytest.mark.parametrize("design", DESIGNS)
def test_the_two_forms_state_one_density(design):
    fast, thetas = problem(design, 3), np.random.default_rng(1).standard_normal((4, 5))
    given = (*data_of(fast), fast.per_class)
    rest = {"carry_over": 0.0, "recall": np.zeros(3)}
    stated = [
        log_density(program, given, {}, {"weights": t[:2], "offsets": t[2:], **rest})[0]
        for t in thetas
    ]
    assert_allclose(np.diff(logsumexp(fast.log_density(thetas), 1)), np.diff(stated), atol=1e-3)


def with_a_parent(model):
    """The first two classes get a parent, which most of their labels name."""
    size = model.population.scores.shape[1]
    classes = np.where((model.classes < 2) & (np.arange(LABELS) > 8), size, model.classes)
    members, unscored = np.arange(size)[None] < 2, np.append(model.unscored, 0)
    return replace(model, classes=classes, members=members, unscored=unscored)


@pytest.mark.parametrize("design", DESIGNS[:2])
def test_with_coarse_labels_the_density_its_slopes_and_its_mode_agree(design):
    fast, thetas = with_a_parent(problem(design, 4)), np.random.default_rng(1).normal(size=(4, 6))
    given, rest = (*data_of(fast), fast.per_class), {"carry_over": 0.0, "recall": np.zeros(4)}
    stated = [
        log_density(
            program, given, {"members": fast.members}, {"weights": t[:2], "offsets": t[2:], **rest}
        )[0]
        for t in thetas
    ]
    assert_allclose(np.diff(logsumexp(fast.log_density(thetas), 1)), np.diff(stated), atol=1e-3)
    expected = optimize.approx_fprime(thetas[0], lambda t: fast.log_density(t[None])[0, 2])
    assert_allclose(fast.slopes(thetas[:1], SHARE_SPREADS[[2]])[0], expected, atol=1e-3)
    chances, means, precisions = laplace(fast)
    best = chances.argmax()
    mode = optimize.minimize(lambda t: -fast.log_density(t[None])[0, best], means[best]).x
    assert (mode - means[best]) @ precisions[best] @ (mode - means[best]) < 0.1


def beyond_nuts(fast, exact):
    """Return by how many standard errors the fast draws' tails differ from those of NUTS."""
    shares = np.array(
        [
            np.exp(fast.log_shares(draw_parameters(fast, 1_000, rng).thetas))[:, [0, -1]]
            for rng in np.random.default_rng(0).spawn(6)
        ]
    )
    shares -= LEAST_PROBABILITY
    bounds = np.quantile(exact, [0.05, 0.5, 0.95], axis=0)[:, None]
    theirs, ours = exact < bounds, (shares[:, None] < bounds).mean(axis=2)
    size = effective_sample_size(np.moveaxis(theirs, 0, 2).reshape(CHAINS, -1, 2, 3) * 1.0).T
    error = np.sqrt(theirs.var(axis=1) / size + ours.var(axis=0, ddof=1) / len(ours))
    return np.abs((ours.mean(axis=0) - theirs.mean(axis=1)) / error).max()


@pytest.mark.parametrize("size", [2, 3, 12])
def test_the_shares_are_those_of_nuts_under_each_design(size, monkeypatch):
    @jax.jit  # One compilation serves every design.
    def nuts(*data):
        def chain(key):
            kernel = NUTS(program, dense_mass=size < 12)  # whichever takes fewer steps
            mcmc = MCMC(kernel, num_warmup=200, num_samples=800, progress_bar=False)
            mcmc.run(key, *data)
            return mcmc.get_samples()["shares"]

        return jax.lax.map(chain, jax.random.split(jax.random.key(0), CHAINS)).reshape(-1, size)

    for design in DESIGNS:
        fast = problem(design, size)
        exact = np.asarray(nuts(*data_of(fast), fast.per_class))[:, [0, -1]]
        assert beyond_nuts(fast, exact) < 4, design
        if (design, size) == ("per_class", 12):
            with monkeypatch.context() as patch:
                patch.setattr(hamiltonian, "_BUDGET", 0)  # Laplace's draws alone
                assert beyond_nuts(fast, exact) > 4


@settings(max_examples=10)
@given(st.sampled_from(DESIGNS), st.integers(2, 5), st.integers(0, 4))
def test_the_slopes_are_the_density_s_differences(design, size, spread):
    model, theta = problem(design, size), np.random.default_rng(size).normal(size=2 + size)
    expected = optimize.approx_fprime(theta, lambda t: model.log_density(t[None])[0, spread])
    assert_allclose(model.slopes(theta[None], SHARE_SPREADS[[spread]])[0], expected, atol=1e-3)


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
    best = optimize.minimize(lambda theta: -model.log_density(theta[None])[0, 0], model.prior.mean)
    assert model.log_density(laplace(model).means)[0, 0] > -best.fun - 0.01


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
    thetas = posterior_draws(model, laplace(model), 8_000, np.random.default_rng(0)).thetas
    assert stats.kstest(softmax(thetas, axis=1)[:1_000, 0], stats.beta(6, 14).cdf).pvalue > 1e-3


def test_labels_picked_per_class_reveal_the_share_of_a_rare_class():
    def estimate(seed):
        rng, classes = np.random.default_rng(seed), np.repeat([0, 1], 300)
        labelled, rest = (
            SoftmaxRegression.of_rows(np.outer(rng.normal(1 - 2 * k), [1, -1])[None])
            for k in (classes, np.arange(3_000) >= 600)
        )
        prior = Normal(np.array([1.0, 0, 0]), np.eye(3) / 25)
        model = LabelModel(labelled, classes, np.ones(600), True, rest, prior, np.inf)
        return np.exp(model.log_shares(laplace(model).means))[0, 0]

    found = [estimate(seed) for seed in range(20)]
    assert abs(np.mean(found) - 0.2) < 4 * stats.sem(found) < 0.05


def test_the_priors_are_those_that_the_tuning_script_saved():
    saved = Path(__file__).parents[2] / "benchmarks" / "intervals" / "priors.json"
    assert json.loads(saved.read_text())["all"] == PRIORS._asdict()
