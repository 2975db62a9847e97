"""The statement under NumPyro's usual tools."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from numpyro.infer import SVI, Predictive, Trace_ELBO
from numpyro.infer.autoguide import AutoNormal
from numpyro.infer.inspect import get_model_relations
from numpyro.infer.util import log_density

import nebc_bayes as nb
from nebc_bayes.ppl.statement_arguments import Statement
from nebc_bayes.ppl.walks import read_walk
from tests.oracles import SIGMA, B, Y

pytestmark = pytest.mark.usefixtures("quick_compilation")
KEY = jax.random.key(0)


def model(y=None, walk=B):
    alpha = numpyro.sample("alpha", dist.LogNormal())
    labels = nb.dependent_dirichlet("y", walk, SIGMA, alpha, obs=y)
    numpyro.sample("x", dist.Normal(labels.sum(), 1e-3))


def trace(model, seed=0):
    return handlers.trace(handlers.seed(model, seed)).get_trace()


def test_the_graph_of_the_model_runs_through_the_statement():
    parents = get_model_relations(model)["sample_sample"]
    assert (parents["y"], parents["x"]) == (["alpha"], ["y"])


def test_an_intervention_changes_what_follows_and_observes_nothing():
    sites = trace(handlers.do(model, {"y": np.full(5, 7)}))
    assert sites["x"]["value"] == pytest.approx(35, abs=0.1)
    assert "y_observed" not in sites


def test_a_trace_can_be_replayed():
    first = trace(model)
    assert any((trace(model, seed)["y"]["value"] != first["y"]["value"]).any() for seed in (1, 2))
    for seed in 1, 2:
        again = trace(handlers.replay(model, first), seed)
        np.testing.assert_array_equal(again["y"]["value"], first["y"]["value"])


def test_certain_and_uncertain_labels_go_together():
    scores, sites = np.zeros((5, 2)), {"y_g_star_gamma": SIGMA, "y_g_star_uniform": SIGMA}
    scores[1] = np.log([0.9, 0.2])

    def stated(**options):
        nb.dependent_dirichlet("y", B, SIGMA, obs=Y, **options)

    both, found = log_density(stated, (), {"log_likelihood": scores}, sites)
    added = np.log(found["y_g"]["value"][1] @ np.array([0.9, 0.2]))
    assert both - log_density(stated, (), {}, sites)[0] == pytest.approx(added, abs=1e-5)


def test_atoms_of_other_rows_are_not_used_in_silence():
    def stated(walk):
        nb.dependent_dirichlet("y", walk, SIGMA, 0.0)

    mark = Statement("y", read_walk(np.eye(5)), SIGMA, 0.0).read().fingerprint()
    draws = {"y_cells": np.ones((50, 1), int), "y_fingerprint": np.tile(mark, (50, 1))}
    assert (Predictive(stated, draws)(KEY, np.eye(5))["y"][:, 0] == 1).all()
    with pytest.warns(nb.DataWarning, match="taken to be new"):
        fresh = np.asarray(Predictive(stated, draws)(KEY, np.eye(5)[[0, 2, 1, 3, 4]])["y"])
    assert (fresh[:, 0] == 0).any()


def test_svi_is_refused_where_it_would_learn_alpha():
    def stated():
        nb.dependent_dirichlet("y", B, SIGMA, numpyro.sample("alpha", dist.LogNormal()), obs=Y)

    svi = SVI(stated, AutoNormal(stated), numpyro.optim.Adam(0.1), Trace_ELBO())
    with pytest.raises(ValueError, match="SVI cannot learn alpha"):
        svi.run(KEY, 1, progress_bar=False)


def test_the_generative_model_is_not_scored_where_its_draws_are_clipped():
    sites = trace(lambda: nb.ddd_model(B, SIGMA, alpha=1e-3))
    values = {name: sites[name]["value"] for name in ("g_star", "z", "y")}
    with pytest.raises(ValueError, match="no reliable density"):
        log_density(nb.ddd_model, (B, SIGMA, None, 1e-3), {}, values)
