"""The model of who gets a label, against quadrature and NumPyro, and on made-up scores."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from numpyro.infer.util import log_density
from scipy import stats
from scipy.special import expit, logsumexp, softmax

import nebc_bayes as nb
from nebc_bayes.calibration import priors
from nebc_bayes.calibration.design import prior_design, quota_chance
from nebc_bayes.calibration.groups import Groups, HeldOutLabels
from nebc_bayes.calibration.selection import (
    Sample,
    label_weights,
    linear,
    regress,
    tilted,
    weigh_cases,
)
from nebc_bayes.observations.record import Observations

CASES = ["random", "class", "score", "column"]


def simulate(case, rng, size=1_500):
    """Return a sample, the law of the class on a labelled row, the columns, and the true odds."""
    truth, columns = rng.random(size) < 0.3, rng.normal(size=(size, 5))
    evidence = 2 * rng.normal(2 * truth - 1) + np.log(0.3 / 0.7)
    log_odds = {
        "random": np.zeros(size),
        "class": 2.5 * truth,
        "score": -np.abs(evidence),
        "column": 1.2 * columns[:, 3],
    }[case]
    labelled = np.argsort(np.argsort(-log_odds - rng.gumbel(size=size))) < 60
    rows = np.append(np.flatnonzero(labelled), np.flatnonzero(~labelled)[:300])
    probs = expit(np.outer(evidence + 2.5 * (case == "class"), [-1, 1]))
    return Sample.of(np.ones(60), 300, size / 60 - 1, 2), probs[rows], columns[rows], log_odds[rows]


@pytest.mark.usefixtures("quick_compilation")
@pytest.mark.parametrize("site", ["tilt", "slopes"])
def test_the_evidence_is_the_integral_of_the_numpyro_model(site):
    import jax

    sample, probs, columns, _ = simulate("class", np.random.default_rng(0))
    given = {"probs": probs} if site == "tilt" else {"covariates": columns[:, :2]}

    def density(theta):
        values = {"intercept": theta[0], site: theta[1:]}
        options = given | {"sd": 1.5, "power": sample.powers}
        return log_density(nb.selection_model, (sample.labelled,), options, values)[0]

    axes = np.linspace(-8, 5, 45), *[np.linspace(-6, 6, 61) / (1 if site == "tilt" else 8)] * 2
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)
    cell = np.prod([axis[1] - axis[0] for axis in axes])
    integral = logsumexp(jax.lax.map(density, grid, batch_size=4_096)) + np.log(cell)
    predictor = tilted(probs) if site == "tilt" else linear(columns[None, :, :2])
    assert regress(sample, predictor, np.full((1, 2), 1.5), 1).total == pytest.approx(
        integral, abs=0.3
    )


@pytest.mark.parametrize("case", CASES)
def test_each_way_of_picking_is_the_likeliest_where_it_was_used(case):
    chances = []
    for rng in np.random.default_rng(1).spawn(20):
        sample, probs, columns, _ = simulate(case, rng)
        found = weigh_cases(sample, probs, {"X": sp.csr_array(columns)})
        chances.append(softmax(found.log_evidence + np.log(priors.USUAL_CHANCES)))
    assert CASES[np.mean(chances, axis=0).argmax()] == case


def test_the_odds_are_recovered_and_stand_for_the_unlabelled_rows():
    totals = []
    for rng in np.random.default_rng(2).spawn(20):
        sample, probs, columns, log_odds = simulate("column", rng)
        inverse = weigh_cases(sample, probs, {"X": columns}).inverse_odds
        assert stats.spearmanr(inverse, -log_odds[:60])[0] > 0.9
        totals.append(inverse.sum())
    assert abs(np.mean(totals) - 1) < 4 * stats.sem(totals) < 0.4


def test_labels_that_lie_apart_count_for_little():
    sample, probs, columns, _ = simulate("random", np.random.default_rng(3))
    alike, apart = (
        weigh_cases(sample, probs, {"X": columns + gap * sample.labelled[:, None]}).inverse_odds
        for gap in (0, 4)
    )
    assert label_weights(alike, np.ones(60), 0.5, alike.sum()).sum() > 50
    assert label_weights(apart, np.ones(60), 0.5, apart.sum()).sum() < 3


@given(st.lists(st.floats(1, 2), min_size=4, max_size=30))
def test_weights_add_up_to_kish_s_effective_number(odds):
    odds = np.array(odds)
    weights = label_weights(odds, np.ones(len(odds)), 1, 1)
    assert_allclose(weights / odds, odds.sum() / (odds @ odds))


def labels_of(counts):
    return np.repeat(np.arange(len(counts)), counts)


@pytest.mark.parametrize(
    "counts", [(5, 5), (1, 1, 1), (10, 10, 3), (8, 8, 8, 8, 1, 2, 3, 4), (20, 21, 19, 20, 22)]
)
def test_even_counts_are_probably_a_quota(counts):
    assert quota_chance(labels_of(counts)) > 0.5


@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.7, 0.2, 0.1), (0.1,) * 10])
def test_a_random_sample_is_seldom_taken_for_a_quota(shares):
    samples = np.random.default_rng(0).multinomial(100, shares, 200)
    assert np.mean([quota_chance(labels_of(counts)) for counts in samples]) < 0.3


def test_the_top_of_a_file_is_less_likely_a_random_sample():
    def chance(rows):
        y = np.full(600, -1)
        y[rows] = classes = labels_of([40, 20])
        labels = HeldOutLabels(rows, classes, np.zeros((60, 2)), np.ones(60))
        return prior_design("auto", Observations(np.arange(2), y), Groups(y, None), labels).chances[
            0
        ]

    assert chance(np.arange(60)) < 0.8 * chance(10 * np.arange(60))
