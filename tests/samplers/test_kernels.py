import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.infer import MCMC, NUTS

import nebc_bayes as nb
from tests.oracles import CASES, DRAWS, SIGMA, B, Y, indicators, z_score

pytestmark = pytest.mark.usefixtures("quick_compilation")
KERNELS = {nb.RhoLambdaGibbs: "rho_lambda_marginals", nb.CollapsedGibbs: "exact_marginals"}


@cache
def check_kernel(kernel, method):
    mcmc = MCMC(
        kernel(),
        num_warmup=50,
        num_samples=DRAWS,
        num_chains=2,
        chain_method=method,
        progress_bar=False,
    )
    mcmc.run(jax.random.PRNGKey(0), B, SIGMA, y=Y, alpha=CASES[0]["alpha"])
    labels = mcmc.get_samples(group_by_chain=True)["y"]
    assert (labels[0] != labels[1]).any()
    assert z_score(indicators(labels[..., 1:3], 2), CASES[0][KERNELS[kernel]]).max() < 4
    return mcmc


@pytest.mark.parametrize("method", ["sequential", "vectorized"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_runs_under_numpyro_mcmc(kernel, method):
    check_kernel(kernel, method)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_reads_a_numpyro_run():
    import arviz

    data = arviz.from_numpyro(check_kernel(nb.RhoLambdaGibbs, "vectorized"))
    assert data.posterior["y"].shape == (2, DRAWS, 5)


def test_another_model_is_refused():
    with pytest.raises(ValueError, match="ddd_model only.*DDDGibbs"):
        nb.CollapsedGibbs(nb.relaxed_model)


def check_statement_in_parallel():
    def model(y):
        numpyro.sample("unrelated", dist.Normal())
        nb.dependent_dirichlet("y", B, SIGMA, CASES[0]["alpha"], obs=jnp.asarray(y))

    options = {"num_warmup": 50, "num_samples": DRAWS, "num_chains": 2, "progress_bar": False}
    mcmc = MCMC(nb.DDDGibbs(NUTS(model)), chain_method="parallel", **options)
    mcmc.run(jax.random.key(0), Y)
    labels = mcmc.get_samples(group_by_chain=True)["y"]
    assert (labels[0] != labels[1]).any()
    assert z_score(indicators(labels[..., 1:3], 2), CASES[0]["exact_marginals"]).max() < 4


def on_two_devices(path):
    from nebc_bayes.samplers import driver

    for kernel in KERNELS:
        check_kernel(kernel, "parallel")
    check_statement_in_parallel()
    advance, spread = driver._advance, []

    def watched(*arguments):
        result = advance(*arguments)
        spread.append({shard.data.shape[0] for shard in result[1].kept["y"].addressable_shards})
        return result

    driver._advance = watched
    np.save(path, nb.sample_posterior(B, SIGMA, Y, 1, "rho_lambda", num_samples=DRAWS).labels)
    assert spread
    assert all(chains_per_device == {2} for chains_per_device in spread)


def test_chains_spread_over_devices_and_give_the_same_draws(tmp_path):
    path = tmp_path / "labels.npy"
    program = (
        f"from tests.samplers.test_kernels import on_two_devices; on_two_devices({str(path)!r})"
    )
    environment = {**os.environ, "JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    environment["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
    subprocess.run(
        [sys.executable, "-c", program], env=environment, cwd=Path(__file__).parents[2], check=True
    )
    np.testing.assert_array_equal(
        np.load(path), nb.sample_posterior(B, SIGMA, Y, 1, "rho_lambda", num_samples=DRAWS).labels
    )
