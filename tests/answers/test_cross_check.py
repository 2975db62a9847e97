import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale

import nebc_bayes as nb
from nebc_bayes.answers import cross_check as module
from nebc_bayes.graph.build import build_graph
from tests.oracles import NUTS_DRAWS, SIGMA, B, Y


def test_tells_the_approximation_from_noise():
    rough, close = (
        nb.cross_check(B, SIGMA, Y, alpha, num_samples=NUTS_DRAWS) for alpha in (0.1, 1e6)
    )
    assert rough.ok
    assert rough.table["verdict"].tolist()[:3] == ["noise", "noise", "approximation"]
    assert set(close.table["verdict"]) == {"noise"}
    assert "More draws keep it" in repr(rough)


def test_catches_a_sampler_that_is_wrong(monkeypatch):
    honest = module.sample_problem

    def wrong_alpha_for_nuts(problem, alpha, name, *options):
        return honest(problem, alpha * (3 if name == "nuts" else 1), name, *options)

    monkeypatch.setattr(module, "sample_problem", wrong_alpha_for_nuts)
    assert not nb.cross_check(B, SIGMA, Y, 1.0, num_samples=NUTS_DRAWS).ok


def test_says_what_it_changed_for_nuts():
    assert (
        "floored at 0.001"
        in nb.cross_check(B, np.eye(2)[[0, 0, 0, 1, 1]], Y, num_samples=NUTS_DRAWS).notes[0]
    )
    at_zero = nb.cross_check(B, SIGMA, Y, 0, num_samples=NUTS_DRAWS)
    assert "nuts" not in at_zero.posteriors
    assert "left out" in at_zero.notes[0]


def test_collapsed_and_nuts_agree_on_100_tumours():
    X, truth = (part[100:200] for part in load_breast_cancer(return_X_y=True))
    y = np.where(np.arange(100) % 5 == 0, truth, -1)
    walk, sigma = nb.walk_matrix(build_graph(scale(X)).affinity, 0.8), np.full((100, 2), 0.5)
    check = nb.cross_check(walk, sigma, y, alpha=1.0, num_samples=400)
    assert check.table.loc["collapsed vs nuts", "verdict"] == "noise"
    assert check.table.loc["collapsed vs nuts", "max_gap"] < 0.02
    assert check.ok
    assert np.abs(check.posteriors["nuts"].proba[y < 0] - 0.5).max() > 0.06  # the labels matter
