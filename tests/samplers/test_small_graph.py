"""Every sampler against exact answers on five rows, in Monte Carlo standard errors."""

import itertools

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

import nebc_bayes as nb
from tests.oracles import (
    CASES,
    DRAWS,
    NUTS_DRAWS,
    SIGMA,
    B,
    Y,
    evidence,
    exact_marginals,
    indicators,
    plain_walk,
    z_score,
)

each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case["alpha"])


def sample(sampler, alpha, walk=B, sigma=SIGMA, y=Y, **options):
    draws = NUTS_DRAWS if sampler == "nuts" else DRAWS
    return nb.sample_posterior(walk, sigma, y, alpha, sampler, num_samples=draws, **options)


def assert_close_in_standard_errors(posterior, expected, y=Y):
    gap = np.abs(posterior.proba - expected)[y < 0]
    assert (gap <= 4 * posterior.proba_mcse[y < 0] + 1e-9).all()
    assert posterior.proba_mcse.max() < 0.01


@each_case
def test_rho_lambda_has_its_own_marginals(case):
    posterior, expected = sample("rho_lambda", case["alpha"]), case["rho_lambda_marginals"]
    np.testing.assert_allclose(posterior.proba[1:3], expected, rtol=0, atol=1e-12)
    assert z_score(indicators(posterior.labels[..., 1:3], 2), expected).max() < 4
    assert (posterior.labels[..., Y >= 0] == Y[Y >= 0]).all()
    np.testing.assert_array_equal(posterior.proba[Y >= 0], np.eye(2)[Y[Y >= 0]])


def test_rho_lambda_has_the_joint_law_of_sweeps_in_row_order():
    rng, y = np.random.default_rng(1), np.array([-1, -1, 1, -1, -1])
    walk, free = rng.dirichlet(np.full(5, 0.3), 5), np.flatnonzero(y < 0)
    rho, lam = nb.rho_lambda(walk, 0.05, "triangle")
    states = np.array([np.insert(s, 2, 1) for s in itertools.product([0, 1], repeat=4)])

    def stationary(order):
        sweep = np.eye(16)
        for n in order:
            one = rho[n] @ SIGMA[:, 1] + states @ lam[n]
            others_same = np.delete(states[:, None] == states, n, axis=2).all(axis=2)
            sweep = sweep @ (others_same * np.where(states[:, n], one[:, None], 1 - one[:, None]))
        return np.linalg.matrix_power(sweep, 500)[0]

    labels = sample("rho_lambda", 0.05, walk, y=y).labels
    visits = (labels[:, :, None] == states).all(axis=3)
    assert z_score(visits, stationary(free)).max() < 4


@each_case
@pytest.mark.parametrize("sampler", ["collapsed", "nuts"])
def test_exact_samplers_have_the_exact_marginals_and_joint(sampler, case):
    posterior = sample(sampler, case["alpha"])
    assert_close_in_standard_errors(
        posterior, np.vstack([[0, 0], case["exact_marginals"], [[0, 0]] * 2])
    )
    pairs = indicators(2 * posterior.labels[..., 1] + posterior.labels[..., 2], 4)
    assert z_score(pairs, np.ravel(case["exact_joint"])).max() < 4
    assert posterior.approximations == ()


@pytest.mark.parametrize(
    ("sampler", "alpha"),
    [("collapsed", 0), ("nuts", 1e8), *[(s, np.inf) for s in ("rho_lambda", "collapsed", "nuts")]],
)
def test_limits(sampler, alpha):
    posterior, expected = (
        sample(sampler, alpha),
        exact_marginals(B, SIGMA, Y, np.clip(alpha, 1e-13, 1e13)),
    )
    assert_close_in_standard_errors(posterior, expected)
    assert z_score(indicators(posterior.labels[..., 1:3], 2), expected[1:3]).max() < 4


def test_rho_lambda_is_continuous_at_zero():
    np.testing.assert_allclose(
        sample("rho_lambda", 0).proba, sample("rho_lambda", 1e-9).proba, atol=1e-8
    )


def test_labels_tied_to_their_atoms_give_label_iteration_at_zero():
    tied, start = (
        np.where(Y[:, None] < 0, B, np.eye(5)),
        np.where(Y[:, None] < 0, 0.5, indicators(Y, 2)),
    )
    posterior = sample("collapsed", 0, tied, np.full((5, 2), 0.5))
    np.testing.assert_allclose(posterior.proba[Y < 0], (B @ start)[Y < 0], atol=1e-12)


@pytest.mark.parametrize("sampler", ["rho_lambda", "collapsed"])
def test_draws_of_the_base_are_averaged_over_and_move_labels_together(sampler):
    bases = np.array([SIGMA, np.tile([0.02, 0.98], (5, 1))])
    mixed, parts = sample(sampler, 1.0, sigma=bases), [sample(sampler, 1.0, sigma=s) for s in bases]
    np.testing.assert_allclose(mixed.proba, (parts[0].proba + parts[1].proba) / 2, atol=0.005)
    for phase, part in enumerate(parts):
        assert z_score(indicators(mixed.labels[:, phase::2, 1:3], 2), part.proba[1:3]).max() < 4


def test_collapsed_moves_a_pair_that_a_tiny_base_probability_glues_together():
    sigma, y = np.tile([1e-6, 1 - 1e-6], (5, 1)), np.array([0, -1, -1, 0, 1])
    posterior = sample("collapsed", 1.0, sigma=sigma, y=y)
    assert_close_in_standard_errors(posterior, exact_marginals(B, sigma, y, 1.0))
    assert len(np.unique(posterior.exact().z[0, :, 0])) == 5


@pytest.mark.parametrize(
    ("alpha", "taken"), [(0, "collapsed"), (0.01, "collapsed"), (20, "rho_lambda")]
)
def test_auto_keeps_rho_lambda_only_where_it_is_close(alpha, taken):
    sigma = np.where(Y[:, None] < 0, [0.02, 0.98], [0.98, 0.02])
    posterior, expected = (
        sample("auto", alpha, sigma=sigma),
        exact_marginals(B, sigma, Y, alpha or 1e-13),
    )
    assert posterior.sampler == taken
    assert f"Sampler: {taken}" in repr(posterior)
    assert "chosen because" in repr(posterior)
    assert np.abs(posterior.proba - expected)[Y < 0].max() < 0.02
    if taken == "collapsed":
        with pytest.warns(ConvergenceWarning, match="ρ/λ probabilities are off by"):
            sample("rho_lambda", alpha, sigma=sigma).credible_intervals()


ANCHORED = plain_walk(np.ones((5, 5)) + 9 * np.eye(5, k=1), np.array([1, 0, 1, 1, 0]))


@pytest.mark.parametrize("sampler", ["auto", "collapsed", "nuts"])
def test_with_anchors_the_exact_samplers_match_enumeration(sampler):
    expected = exact_marginals(ANCHORED, SIGMA, Y, 0.3)
    assert_close_in_standard_errors(sample(sampler, 0.3, ANCHORED), expected)


@pytest.mark.filterwarnings("ignore:.*never left their atom")  # at α = 0 they cannot
def test_with_anchors_rho_lambda_and_the_path_in_alpha_are_right():
    rho, lam = nb.rho_lambda(ANCHORED, 0.3, "triangle")
    np.testing.assert_allclose(nb.rho_lambda(ANCHORED, 0.3), (rho, lam), atol=1e-12)
    posterior = sample("rho_lambda", 0.3, ANCHORED)
    np.testing.assert_allclose(posterior.proba[1:3], (rho @ SIGMA + lam @ posterior.proba)[1:3])
    assert z_score(indicators(posterior.labels[..., 1:3], 2), posterior.proba[1:3]).max() < 4
    path = nb.sweep_alpha(ANCHORED, SIGMA, Y, [0.3], num_samples=DRAWS).isel(alpha=0)
    gap = np.abs(path["proba"].sel(sampler="collapsed") - exact_marginals(ANCHORED, SIGMA, Y, 0.3))
    assert (gap[1:3] <= 4 * path["proba_mcse"][1:3]).all()
    gap = path["log_evidence"] - np.log(evidence(ANCHORED, SIGMA, Y, 0.3))
    assert abs(gap) < 4 * path["log_evidence_error"]


def blocked(rows):
    """Return a B whose labelled rows 0, 3 and 4 are the given ones."""
    walk = B.copy()
    walk[Y >= 0] = rows
    return walk


def test_collapsed_exchanges_two_classes_that_block_each_other_at_zero():
    walk = blocked([[0.6, 0, 0, 0, 0.4], [0, 0, 0, 1, 0], [0.3, 0, 0, 0, 0.7]])
    posterior = sample("collapsed", 0, walk)
    assert_close_in_standard_errors(posterior, exact_marginals(walk, SIGMA, Y, 1e-13))


def test_collapsed_warns_when_only_a_rotation_of_three_could_move_it():
    walk = blocked([[0.5, 0, 0, 0.5, 0], [0, 0, 0, 0.5, 0.5], [0.5, 0, 0, 0, 0.5]])
    with pytest.warns(ConvergenceWarning, match="3 labels never left their atom"):
        sample("collapsed", 0, walk, np.full((5, 3), 1 / 3), np.array([0, -1, -1, 1, 2]))


@pytest.mark.filterwarnings("ignore:.*never left their atom")  # at α = 0 they cannot
def test_labels_that_only_one_choice_of_classes_explains_are_possible_at_zero():
    walk = blocked([[0.9, 0.1, 0, 0, 0], [0.9, 0.1, 0, 0, 0], [1, 0, 0, 0, 0]])
    posterior = sample("collapsed", 0, walk)
    assert_close_in_standard_errors(posterior, exact_marginals(walk, SIGMA, Y, 1e-13))


def test_impossible_labels_at_zero_are_an_error():
    with pytest.raises(ValueError, match="impossible at alpha=0"):
        sample("collapsed", 0, blocked([[1, 0, 0, 0, 0]] * 3))


@pytest.mark.filterwarnings("ignore:.*(diverged|mixed|worth only)")
def test_nuts_says_where_it_cannot_be_trusted():
    with pytest.raises(ValueError, match="NUTS cannot sample alpha=0"):
        sample("nuts", 0)
    with pytest.warns(ConvergenceWarning, match="not reliable below 0.001"):
        sample("nuts", 1.0, sigma=np.vstack([[1 - 1e-4, 1e-4], SIGMA[1:]]))


@pytest.mark.parametrize("sampler", ["rho_lambda", "collapsed", "nuts"])
def test_the_seed_decides_the_draws(sampler):
    first, again, other = (sample(sampler, 1.0, seed=seed).labels for seed in (3, 3, 4))
    np.testing.assert_array_equal(first, again)
    assert (first != other).any()
    assert (first[0] != first[1]).any()


def test_progress_is_shown_on_request(capsys, monkeypatch):
    monkeypatch.setattr("nebc_bayes._progress._DELAY", 0)
    sample("rho_lambda", 1.0, progress=True)
    assert "sampling" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"B": B[:4]}, r"square \(N, N\) matrix, got shape \(4, 5\)"),
        ({"B": B / 2}, "row 0 sums to 0.5.*walk_matrix"),
        ({"sigma": SIGMA.T}, "N = 5 rows"),
        ({"sigma": SIGMA * 2}, "row of sigma must be a distribution"),
        ({"sigma": SIGMA * np.nan}, "finite"),
        ({"y": Y[:4]}, "one entry per row"),
        ({"y": [0, 0.5, 1, 1, 1]}, "row 1 is 0.5"),
        ({"y": list("aabbb")}, "DDDClassifier"),
        ({"alpha": -1}, "alpha must be"),
        ({"alpha": np.nan}, "alpha must be"),
        ({"sampler": "gibbs"}, "'rho_lambda', 'collapsed', 'nuts'"),
        ({"num_samples": 2}, "at least 4"),
        ({"classes": ["a", "a"]}, "2 different names"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        nb.sample_posterior(**{"B": B, "sigma": SIGMA, "y": Y, **change})
