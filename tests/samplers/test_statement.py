"""`dependent_dirichlet` and `DDDGibbs` on five rows, against enumeration on a grid."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
import scipy.sparse as sp
from jax.experimental.sparse import BCOO
from numpyro import handlers
from numpyro.infer import MCMC, NUTS, SA, DiscreteHMCGibbs, Predictive
from numpyro.infer.util import log_density
from scipy import stats
from scipy.special import expit, ndtri

import nebc_bayes as nb
from tests.oracles import (
    CASES,
    COUNTS,
    DRAWS,
    SIGMA,
    B,
    Y,
    evidence,
    exact_marginals,
    indicators,
    plain_walk,
    z_score,
)

pytestmark = [
    pytest.mark.usefixtures("quick_compilation"),
    pytest.mark.filterwarnings("ignore::FutureWarning"),
]
KEY = jax.random.key(0)
X = np.linspace(-1, 1, 5)
W = np.eye(5, k=1) + np.eye(5, k=-1)
REPEATED = np.array([[0, 0], [2, 1], [0, 0], [0, 0], [0, 1]])
LIKELIHOOD = np.array([[0.9, 0.2], [1, 1], [0.3, 0.6], [1, 1], [0, 1]])


def run(model, *arguments, num_chains=1, missing="exact", **options):
    kernel = nb.DDDGibbs(NUTS(model), missing=missing)
    options |= {"num_chains": num_chains, "progress_bar": False}
    mcmc = MCMC(kernel, num_warmup=200, num_samples=DRAWS, **options)
    mcmc.run(KEY, *arguments, extra_fields=("num_steps",))
    return mcmc


def learned(y):
    """Three statements share θ, α and γ. Each has its own kind of labels and form of B."""
    theta = numpyro.sample("theta", dist.Normal(0.0, 2.0))
    alpha = numpyro.sample("alpha", dist.LogNormal(0.0, 1.5))
    gamma = numpyro.sample("gamma", dist.Uniform(0.0, 0.9))
    sigma = jax.nn.sigmoid(theta * jnp.stack([-X, X], axis=1))
    labels = nb.dependent_dirichlet("y", nb.walk_matrix(W, gamma), sigma, alpha, obs=jnp.asarray(y))
    numpyro.deterministic("ones", labels.sum())
    walk = nb.walk_operator(W, gamma, tolerance=1e-5)
    nb.dependent_dirichlet("repeated", walk, lambda rows: sigma[rows], alpha, obs=REPEATED)
    with handlers.scope(prefix="un", divider=""):
        # The weight of row 0's second class is learned too, as a confusion matrix would be.
        scores = jnp.log(LIKELIHOOD).at[0, 1].add(theta / 2)
        seen = np.ptp(LIKELIHOOD, axis=1) > 0
        walk = sp.csr_array(B)
        nb.dependent_dirichlet("certain", walk, sigma, alpha, log_likelihood=scores, labelled=seen)


# Midpoints of equal prior mass, so that a plain mean over the grid is a prior expectation.
LEVELS = (np.arange(40) + 0.5) / 40
THETA, ALPHA, GAMMA = 2 * ndtri(LEVELS), np.exp(1.5 * ndtri(LEVELS)), 0.9 * LEVELS[2::5]


def on_grid(labels, walks):
    """Return p(labels | θ, α, γ) for (row, class) pairs, summed over every choice of atoms."""
    rows, classes = np.transpose(labels)
    z = np.array(list(itertools.product(range(5), repeat=len(rows))))
    urns = np.ones((len(THETA), len(ALPHA), len(z)))
    for i, k in enumerate(classes):
        before = z[:, :i] == z[:, [i]]
        base = expit(THETA[:, None, None] * X[z[:, i]] * (2 * k - 1))
        same = (before & (classes[:i] == k)).sum(axis=1)
        urns *= (ALPHA[:, None] * base + same) / (ALPHA[:, None] + before.sum(axis=1))
    return urns @ walks[:, rows, z].prod(axis=2).T


def grid_evidence(y=(), repeated=(), uncertain=(), first=(0, 1), skip=0):
    """Return the evidence on the grid, with any further labels for each statement."""
    walks = np.array([plain_walk(W, gamma) for gamma in GAMMA])
    given = [(i, k) for i, k in enumerate(Y) if k >= 0][skip:]
    total = 0
    for a, b in itertools.product(first, range(2)):
        weight = LIKELIHOOD[0, a] * np.exp(a * THETA / 2)[:, None, None] * LIKELIHOOD[2, b]
        total += weight * on_grid([(0, a), (2, b), (4, 1), *uncertain], B[None])
    several = [(1, 0), (1, 0), (1, 1), (4, 1), *repeated]
    return total * on_grid([*given, *y], walks) * on_grid(several, walks)


@pytest.fixture(scope="module")
def fitted(quick_compilation):
    return run(learned, Y)


def test_the_parameters_match_enumeration(fitted):
    draws, weights = fitted.get_samples(group_by_chain=True), grid_evidence()
    weights /= weights.sum()
    grids = dict(zip(("theta", "alpha", "gamma"), np.ix_(THETA, ALPHA, GAMMA), strict=True))
    for name, cut in [("theta", 0), ("theta", 2 * ndtri(0.8)), ("alpha", 1), ("gamma", 0.45)]:
        expected = (weights * (grids[name] < cut)).sum()
        assert z_score(draws[name] < cut, expected) < 4
    assert z_score(draws["theta"] < 0, 0.5) > 8  # the prior's answer would fail


@pytest.mark.parametrize(
    ("site", "rows", "event"),
    [
        ("y", [1], {"y": [(1, 1)]}),
        ("y", [1, 2], {"y": [(1, 1), (2, 1)]}),
        ("repeated", [0], {"repeated": [(0, 1)]}),
        ("uncertain", [3], {"uncertain": [(3, 1)]}),
        ("uncertain", [0], {"first": [1]}),
    ],
)
def test_the_labels_match_enumeration(fitted, site, rows, event):
    all_ones = fitted.get_samples(group_by_chain=True)[site][..., rows].all(axis=2)
    assert z_score(all_ones, grid_evidence(**event).sum() / grid_evidence().sum()) < 4


def test_given_labels_and_deterministic_sites_are_kept(fitted, capsys):
    draws = jax.device_get(fitted.get_samples())
    assert draws["y"].shape == (DRAWS, 5)
    assert (draws["y"][:, Y >= 0] == Y[Y >= 0]).all()
    assert (draws["repeated"][:, [1, 4]] == [0, 1]).all()
    assert (draws["uncertain"][:, 4] == 1).all()
    np.testing.assert_array_equal(draws["ones"], draws["y"].sum(axis=1))
    assert fitted.get_extra_fields()["num_steps"].min() >= 1
    fitted.print_summary()
    printed = capsys.readouterr().out
    assert "gamma" in printed
    assert "y[0]" not in printed


def test_arviz_leaves_one_label_out_as_enumeration_does(fitted):
    import arviz

    data = arviz.from_numpyro(fitted, log_likelihood=True)
    sizes = {name: values.shape[2] for name, values in data.log_likelihood.data_vars.items()}
    assert sizes == {"y_observed": 3, "repeated_observed": 4, "uncertain_observed": 3}
    np.testing.assert_array_equal(data.observed_data["y_observed"], Y[Y >= 0])
    expected = grid_evidence(skip=1).sum() / grid_evidence().sum()
    assert z_score(np.exp(-data.log_likelihood["y_observed"].values[..., 0]), expected) < 4


def fixed(y=None, alpha=1.0, walk=B, sigma=SIGMA, **options):
    return nb.dependent_dirichlet("y", walk, sigma, alpha, obs=y, **options)


@pytest.fixture(scope="module")
def swept(quick_compilation):
    return run(fixed, Y, 0.01, num_chains=4, chain_method="vectorized", missing="rho_lambda")


def test_the_rho_lambda_sweep_has_its_own_marginals(swept):
    (case,) = (case for case in CASES if case["alpha"] == 0.01)
    labels = swept.get_samples(group_by_chain=True)["y"]
    assert (labels[0] != labels[1]).any()
    drawn = indicators(labels[..., 1:3], 2)
    assert z_score(drawn, case["rho_lambda_marginals"]).max() < 4
    gaps = [z_score(drawn, case[f"{law}_marginals"]).max() for law in ("rho_lambda", "exact")]
    assert gaps[0] < gaps[1]


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
@pytest.mark.filterwarnings("ignore:overflow encountered in exp")  # in the tail fit of ArviZ 0.23
@pytest.mark.filterwarnings("ignore:overflow:RuntimeWarning:arviz")  # in 0.23's Pareto fit
def test_a_model_with_nothing_continuous_can_be_compared(swept):
    import arviz

    found = arviz.loo(arviz.from_numpyro(swept, log_likelihood=True), pointwise=True)
    scores = found.elpd_i if hasattr(found, "elpd_i") else found.loo_i
    others = [evidence(B, SIGMA, np.where(np.arange(5) == i, -1, Y), 0.01) for i in (0, 3, 4)]
    np.testing.assert_allclose(scores, np.log(evidence(B, SIGMA, Y, 0.01) / others), atol=0.03)


def test_a_discrete_site_can_choose_the_base():
    bases = np.array([SIGMA, SIGMA[::-1]])

    def model():
        choice = numpyro.sample("choice", dist.Bernoulli(0.5))
        fixed(Y, 1.0, nb.walk_operator(W, 0.5), jnp.asarray(bases)[choice])

    kernel = nb.DDDGibbs(DiscreteHMCGibbs(NUTS(model)))
    mcmc = MCMC(kernel, num_warmup=50, num_samples=DRAWS, progress_bar=False)
    mcmc.run(KEY)
    first, second = (evidence(plain_walk(W, 0.5), sigma, Y, 1.0) for sigma in bases)
    assert z_score(mcmc.get_samples(group_by_chain=True)["choice"], second / (first + second)) < 4


def test_predictive_replicates_labels_from_the_posterior(swept):
    predictive = Predictive(fixed, swept.get_samples(), parallel=True)
    replicates = predictive(KEY, None, 0.01)["y"].reshape(4, -1, 5)
    assert z_score(indicators(replicates, 2), exact_marginals(B, SIGMA, Y, 0.01)).max() < 4
    assert (predictive(KEY, Y, 0.01)["y"][:, Y >= 0] == Y[Y >= 0]).all()


@pytest.mark.parametrize(("alpha", "steps"), [(0, None), (1.0, 1), (np.inf, None)])
def test_predictive_draws_from_the_prior(alpha, steps):
    walk = nb.walk_operator(W, 0.6, steps=steps) if alpha else BCOO.fromdense(B)
    y = Predictive(fixed, num_samples=4 * DRAWS, parallel=True)(KEY, None, alpha, walk)["y"]
    hits = (np.asarray(y)[:, Y >= 0] == Y[Y >= 0]).all(axis=1).reshape(4, -1)
    dense = walk @ np.eye(5) if alpha else B
    assert z_score(hits, evidence(dense, SIGMA, Y, np.clip(alpha, 1e-12, 1e12))) < 4


def test_without_the_kernel_it_is_the_relaxed_model():
    gamma, uniform = np.random.default_rng(0).normal(size=(2, 5, 2))
    sites = {"g_star_gamma": gamma, "g_star_uniform": uniform}
    named = {f"y_{name}": value for name, value in sites.items()}
    density, trace = log_density(nb.relaxed_model, (B, SIGMA, Y), {}, sites)
    expected = float(density)
    for model, arguments in (fixed, (Y,)), (handlers.condition(fixed, {"y": Y}), ()):
        assert log_density(model, arguments, {}, named)[0] == pytest.approx(expected, rel=1e-5)
    traced = jax.jit(lambda y: log_density(fixed, (y,), {}, named)[0])(Y)
    assert traced == pytest.approx(expected, rel=1e-5)

    g, prior = np.asarray(trace["g"]["value"]), log_density(fixed, (Y * 0 - 1,), {}, named)[0]
    with np.errstate(divide="ignore"):
        options = {"log_likelihood": np.log(LIKELIHOOD)}
    found = [log_density(fixed, (COUNTS,), {}, named)[0], log_density(fixed, (), options, named)[0]]
    of_counts = stats.multinomial.logpmf(COUNTS, COUNTS.sum(axis=1), g / g.sum(1, keepdims=True))
    expected = [of_counts.sum(), np.log((g * LIKELIHOOD).sum(axis=1)).sum()]
    np.testing.assert_allclose(np.array(found) - prior, expected, atol=1e-4)

    draws = {name: np.tile(value, (4 * DRAWS, 1, 1)) for name, value in named.items()}
    y = Predictive(fixed, draws, parallel=True)(KEY, **options)["y"].reshape(4, -1, 5)
    assert z_score(y, (g * LIKELIHOOD)[:, 1] / (g * LIKELIHOOD).sum(axis=1)).max() < 4


@pytest.mark.parametrize("missing", ["exact", "rho_lambda"])
def test_a_fixed_sparse_walk_is_never_made_dense(missing):
    size = 100_000  # a dense B would take 40 GB even in float32
    walk = sp.csr_array(sp.eye(size) + sp.eye(size, k=1) + sp.eye(size, k=1 - size)) / 2
    y, x = np.where(np.arange(size) < 3, 1, -1), np.ones((size, 2))

    def model():
        fixed(y, 1.0, walk, jax.nn.softmax(numpyro.sample("theta", dist.Normal()) * x))

    kernel = nb.DDDGibbs(NUTS(model), missing=missing)
    program = jax.make_jaxpr(lambda key: kernel.sample(kernel.init(key, 9, None, (), {}), (), {}))
    text = str(program(KEY))
    assert f"[{size},2]" in text
    assert f"{size},{size}]" not in text


def reads_the_labels():
    numpyro.sample("x", dist.Normal(fixed(Y), 1.0), obs=X)


def with_site(law, use=lambda value: fixed(Y)):
    return lambda: use(numpyro.sample("own", law))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (with_site(dist.Normal(), float), "no dependent_dirichlet statement"),
        (lambda: nb.ddd_model(B, SIGMA, Y), "no dependent_dirichlet statement"),
        (reads_the_labels, "'x' depends on the labels that 'y' draws.*log_likelihood="),
        (with_site(dist.Bernoulli(0.5)), "'own' is discrete"),
        (with_site(dist.Normal(), lambda v: fixed((v > X) * 1)), "depend on the site 'own'"),
        (with_site(dist.Normal(), lambda v: fixed(Y, sigma=v * SIGMA)), "sigma must"),
        (lambda: (fixed(Y), fixed(Y)), "Two dependent_dirichlet statements"),
        (handlers.scale(lambda: fixed(Y), 0.5), "under handlers.scale"),
        (lambda: numpyro.plate("rows", 5)(lambda: fixed(Y))(), "inside the plate 'rows'"),
        (lambda: fixed(Y, walk=B / 2), "row 0 sums to 0.5"),
        (lambda: fixed(Y, walk=B[:4]), r"square \(N, N\)"),
        (lambda: fixed(Y, sigma=SIGMA.T), "with 5 rows"),
        (lambda: fixed(Y, alpha=X), "single number"),
        (lambda: fixed(Y + 1), "row 4 is 2"),
        (lambda: fixed(COUNTS, log_likelihood=SIGMA), "Row 0 has several labels"),
        (lambda: fixed(log_likelihood=X), r"shape \(5, 2\)"),
        (lambda: fixed(log_likelihood=SIGMA - np.inf), "must allow some class"),
        (lambda: fixed(log_likelihood=SIGMA, labelled=[0, 3]), "5 booleans"),
    ],
)
def test_a_model_that_cannot_be_served_is_told_why(model, message):
    with pytest.raises(ValueError, match=message):
        nb.DDDGibbs(NUTS(model)).init(KEY, 10, None, (), {})


def test_other_misuse_is_named():
    for inner in fixed, SA(fixed), NUTS(potential_fn=jnp.square):
        with pytest.raises(ValueError, match=r"DDDGibbs\(NUTS\(model\)\)"):
            nb.DDDGibbs(inner)
    with pytest.raises(ValueError, match="'exact', 'rho_lambda'"):
        nb.DDDGibbs(NUTS(fixed), missing="fast")
    with pytest.raises(ValueError, match="jit_model_args=False"):
        jax.jit(lambda y: nb.DDDGibbs(NUTS(fixed)).init(KEY, 10, None, (y,), {}))(Y)
    with pytest.raises(ValueError, match="no random key"):
        fixed()
    sites = {"y_g_star_gamma": SIGMA, "y_g_star_uniform": SIGMA}
    with pytest.raises(TypeError, match="sums the labels 'y' out"):
        log_density(lambda: fixed(Y).sum(), (), {}, sites)


def test_a_start_with_no_finite_density_is_refused():
    def impossible():
        numpyro.factor("wall", jnp.log(0 * numpyro.sample("theta", dist.Exponential())))
        nb.dependent_dirichlet("y", np.eye(2), np.full((2, 2), 0.5), 1.0, obs=np.array([0, -1]))

    with pytest.raises(RuntimeError, match="valid initial parameters"):
        run(impossible)
