import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import digamma, entr

import nebc_bayes as nb
from nebc_bayes.answers.prediction_sets import prediction_sets
from tests.oracles import CASES, DRAWS, SIGMA, B, Y, evidence, exact_marginals, z_score

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def sample(sampler="collapsed", alpha=1.0, walk=B, sigma=SIGMA):
    return nb.sample_posterior(
        walk, sigma, Y, alpha, sampler, num_samples=DRAWS, classes=["ash", "elm"]
    )


@pytest.mark.parametrize("sampler", ["rho_lambda", "collapsed"])
@pytest.mark.parametrize("alpha", [0, 1.0, np.inf])
def test_draws_of_g_average_to_the_exact_marginals_whichever_sampler_ran(sampler, alpha):
    expected = exact_marginals(B, SIGMA, Y, np.clip(alpha, 1e-13, 1e13))
    draws = sample(sampler, alpha).probability_draws()
    error = draws.std(axis=0) / np.sqrt(len(draws))
    assert (np.abs(draws.mean(axis=0, dtype=float) - expected) < 4 * error + 1e-6).all()


def test_intervals_and_entropies_are_the_betas_when_rows_are_alone():
    posterior = sample(alpha=3.0, walk=np.eye(5))
    a = 3 * SIGMA + (Y[:, None] == [0, 1])
    mass_below = stats.beta(a[:, :1], a[:, 1:]).cdf(posterior.credible_intervals(0.8)[:, 0])
    assert np.abs(mass_below - [0.1, 0.9]).max() < 4 * np.sqrt(0.09 / 1000)
    mean, table = a / a.sum(axis=1, keepdims=True), posterior.uncertainty()
    overlap = digamma(a.sum(axis=1) + 1) - (mean * digamma(a + 1)).sum(axis=1)
    np.testing.assert_allclose(table["entropy_overlap"], overlap, atol=4 * 0.22 / np.sqrt(1000))
    np.testing.assert_allclose(table["entropy_evidence"], entr(mean).sum(1) - overlap, atol=0.03)
    np.testing.assert_array_equal(
        posterior.credible_intervals(rows=[3]), posterior.credible_intervals()[[3]]
    )


def test_counts_and_accuracy_follow_the_exact_joint():
    posterior, joint = sample(), np.array(CASES[1]["exact_joint"])
    counts = posterior.class_counts()
    assert counts.shape == (4 * DRAWS, 2)
    assert z_score((counts[:, 0] == 2).reshape(4, -1), joint[0, 0]) < 4
    table = posterior.class_count_intervals(0.5)  # the count of ash is 0, 1, 2 at 15%, 42%, 43%
    assert table.loc["ash", ["lower", "upper"]].tolist() == [1, 2]
    expected = (joint[0].sum() + joint[:, 0].sum()) / 2
    assert posterior.expected_accuracy(0.5).tolist() == pytest.approx([expected, 0.5, 1], abs=0.005)


def test_the_gap_to_exact_is_measured_and_declared():
    case, posterior = CASES[0], sample("rho_lambda", CASES[0]["alpha"])
    expected = np.abs(np.subtract(case["rho_lambda_marginals"], case["exact_marginals"]))[:, 0]
    np.testing.assert_allclose(posterior.gap_to_exact()[1:3], expected, atol=4 * 0.0009)
    assert "Approximate: ρ/λ" in repr(posterior)


@given(st.integers(0, 10**6), st.floats(0.01, 0.99))
def test_prediction_sets_are_the_smallest_that_reach_the_level(seed, level):
    probs = np.random.default_rng(seed).dirichlet(np.full(6, 0.5), 20)
    sets = prediction_sets(probs, level)
    mass = (probs * sets).sum(axis=1)
    assert (mass >= level - 1e-9).all()
    assert (mass - np.where(sets, probs, 1).min(axis=1) < level).all()


def test_arviz_sees_named_dimensions_and_classes(tmp_path):
    import arviz

    data = sample().to_arviz(probabilities=True, predictive=True)
    assert data.posterior["g"].dims == ("chain", "draw", "row", "class")
    assert data.posterior["unlabelled_row"].values.tolist() == [1, 2]
    assert list(arviz.summary(data, var_names=["class_counts"]).index) == [
        "class_counts[ash]",
        "class_counts[elm]",
    ]
    assert z_score(data.prior_predictive["y"], (B @ SIGMA)[Y >= 0, 1]).max() < 4
    assert (
        z_score(data.posterior_predictive["y"], exact_marginals(B, SIGMA, Y, 1)[Y >= 0, 1]).max()
        < 4
    )
    data.to_netcdf(str(tmp_path / "draws.nc"))
    assert arviz.from_netcdf(str(tmp_path / "draws.nc")).posterior.attrs["sampler"] == "collapsed"


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
def test_leave_one_out_matches_enumeration_and_arviz_compares_models():
    import arviz

    data, exact = {}, {}
    for alpha in 0.1, 1.0, 1e13:
        data[alpha] = sample(alpha=alpha).to_arviz(log_likelihood=True)
        without = [evidence(B, SIGMA, np.where(np.arange(5) == i, -1, Y), alpha) for i in (0, 3, 4)]
        held_out = evidence(B, SIGMA, Y, alpha) / np.array(without)
        assert z_score(np.exp(-data[alpha].log_likelihood["y"]), 1 / held_out).max() < 4
        exact[str(alpha)] = np.log(held_out).sum()
    table = arviz.compare({str(alpha): draws for alpha, draws in data.items()})
    assert list(table.index) == sorted(exact, key=exact.get, reverse=True)


def test_likelihoods_are_refused_where_they_would_mislead():
    with pytest.raises(ValueError, match="exact sampler"):
        sample("rho_lambda").to_arviz(log_likelihood=True)
    with pytest.raises(ValueError, match="fixed beforehand or sampled jointly"):
        nb.sweep_alpha(B, np.array([SIGMA, SIGMA[::-1]]), Y)


def test_predictive_check_exposes_a_base_that_contradicts_the_labels():
    wrong = sample(alpha=20.0, sigma=np.tile([0.01, 0.99], (5, 1))).predictive_check(prior=True)
    assert wrong.loc["labels of class ash", "observed"] == 2
    assert wrong.loc["labels of class ash", "p_value"] < 0.01
    assert sample().predictive_check()["p_value"].between(0.05, 0.95).all()


def test_sweep_follows_the_exact_values():
    sweep = nb.sweep_alpha(
        B, SIGMA, Y, [0, *(c["alpha"] for c in CASES), np.inf], num_samples=DRAWS
    )
    for case in CASES:
        at = sweep.sel(alpha=case["alpha"])
        np.testing.assert_allclose(at["base_mass"], np.sum(case["rho"], axis=1), atol=1e-12)
        np.testing.assert_allclose(
            at["proba"].sel(sampler="rho_lambda")[1:3], case["rho_lambda_marginals"]
        )
        gap = at["proba"].sel(sampler="collapsed")[1:3] - case["exact_marginals"]
        assert (abs(gap) < 4 * at["proba_mcse"][1:3]).all()
        assert (
            abs(at["log_evidence"] - np.log(case["probability_of_labels"]))
            < 4 * at["log_evidence_error"]
        )
    assert sweep["distance_to_zero"][0] == 0
    assert (np.diff(sweep["distance_to_infinity"][1:]) < 0).all()
    assert sweep["distance_to_infinity"][-1] < 1e-12
