"""The label model's intervals on made-up scores, where hundreds of replicates are cheap.

Each case runs the steps of a fit from the groups to the draws, and then again with one step broken.
"""

from itertools import count, repeat

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import norm

import nebc_bayes as nb
from nebc_bayes.bases.draws import TabulatedBase
from nebc_bayes.bases.held_out import LabelCheck
from nebc_bayes.bases.protocol import FittedBase
from nebc_bayes.calibration.calibrate import Population, draw_calibration
from nebc_bayes.calibration.design import prior_design
from nebc_bayes.calibration.groups import Groups, HeldOutLabels, find_groups, held_out_labels
from nebc_bayes.calibration.priors import PRIORS
from nebc_bayes.observations.reading import with_selection
from nebc_bayes.observations.record import LeftOut, Observations
from tests.replicates import covers, is_honest

SIZE, DRAWS = 400, 100
ROWS = np.arange(SIZE)
SITE = ROWS % 4 == 0  # It tells the class, and the scores do not know it.
UNITS = {"copies": np.r_[np.tile(np.arange(24), 5), 24:304], "subjects": ROWS // 8}


def graph_of(units, noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(SIZE, 6))[units] + noise * rng.normal(size=(SIZE, 6))
    return nb.HarmonicClassifier().fit(X, ROWS % 2).rows_.graph


@pytest.fixture(scope="module")
def graphs():
    found = {"copies": graph_of(UNITS["copies"], 0), "subjects": graph_of(UNITS["subjects"], 0.1)}
    return found | {None: graph_of(ROWS, 0)}


def simulate(case, rng):
    """Return the classes, a classifier's log odds, which are off, the labelled rows, and more."""
    units = UNITS.get(case.removeprefix("named "), ROWS)
    share = {"drift": np.where(ROWS < 100, 0.3, 0.6), "rare": 0.1}.get(case, rng.uniform(0.15, 0.4))
    share = np.where(SITE, 0.65, 0.15) if case.endswith("strata") else share
    truth = (rng.random(SIZE) < share).astype(int)[units]
    x = rng.normal(size=SIZE)[units] + 2.2 * truth
    labelled, beside = (100 if case == "drift" else 120) > ROWS, {}
    if case == "random":
        labelled = rng.permutation(SIZE) < 60
    elif case in ("per_class", "rare", "audit"):
        labelled = pd.Series(rng.random(SIZE)).groupby(truth).rank().to_numpy() <= 15
    elif case == "uneven":
        labelled = pd.Series(rng.random(SIZE)).groupby(truth).rank().to_numpy() <= 20 + 12 * truth
    elif case.endswith("strata"):
        labelled = pd.Series(rng.random(SIZE)).groupby(SITE).rank().to_numpy() <= 40
        beside = {"strata": SITE} if case == "named strata" else {}
    elif case == "chosen":  # as in a labelling loop, near the boundary
        labelled = np.argsort(np.argsort(np.abs(x - 1.4) + rng.normal(0, 0.5, SIZE))) < 40
    if case == "audit":
        beside["audit"] = np.isin(ROWS, rng.choice(ROWS[~labelled], 50, replace=False))
        labelled = labelled | beside["audit"]
    if case == "named subjects":
        beside["groups"] = units
    return truth, rng.uniform(1.5, 3) * (x - 1.1), labelled, beside


def calibrated(case, stated, graphs, seed, rng, broken=None):
    truth, scores, labelled, beside = simulate(case, rng)
    graph = graphs.get(case, graphs[None])
    probs, y = expit(np.outer(scores, [-1, 1])), np.where(labelled, truth, -1)
    base = FittedBase(draws=TabulatedBase(probs[None]), held_out=lambda _, atoms: probs[atoms])
    told = dict.fromkeys(["audit", "groups", "strata", "label_probability"]) | beside
    told |= {"strata": None} if broken == "taken as random" else {}
    observed = with_selection(Observations(np.arange(2), y), **told, left_out=LeftOut(0))
    groups = Groups(y, None) if broken == "no groups" else find_groups(observed, graph)
    rows = np.flatnonzero(groups.y >= 0)
    check = LabelCheck(rows, probs[rows, y[rows]], None, probs=probs[rows])
    labels = held_out_labels(check, observed, groups)
    stated = "random" if broken == "taken as random" else stated
    design = prior_design(stated, observed, groups, labels)
    if design.by_audit:
        labels = HeldOutLabels(*(part[observed.audit[rows]] for part in labels[:4]))
    population = Population(y < 0, observed, lambda rows: {"X": 1.0 * SITE[rows, None]})
    found = draw_calibration(base.as_panel(), labels, design, population, PRIORS, DRAWS, seed)
    return found, truth, scores, y


def intervals(case, stated, graphs, seed, broken=None):
    """Return draws of the unlabelled rows' share and accuracy, and the true ones."""
    rng = np.random.default_rng([seed, len(case)])
    found, truth, scores, y = calibrated(case, stated, graphs, seed, rng, broken)
    weights, offsets = found.calibration[:2]
    logits = weights * scores[y < 0] + np.diff(offsets)
    chances = expit(logits.mean(axis=0) if broken == "one draw" else logits)
    drawn, predicted = rng.random(logits.shape) < chances, expit(logits).mean(axis=0) > 0.5

    def totals(classes):
        return np.array([classes.mean(axis=-1), (classes == predicted).mean(axis=-1)])

    return totals(drawn), totals(truth[y < 0])


def hits(*arguments, **options):
    for seed in count():
        drawn, true = intervals(*arguments, seed, **options)
        lower, upper = np.quantile(drawn, [0.05, 0.95], axis=1, method="weibull")
        yield (lower <= true) & (true <= upper)


@pytest.mark.parametrize(
    ("case", "stated", "broken"),
    [
        ("random", "random", "one draw"),
        ("per_class", "per_class", "taken as random"),
        ("chosen", "chosen", "one draw"),
        ("audit", "auto", "taken as random"),
        ("drift", "auto", "taken as random"),
        ("rare", "auto", "taken as random"),
        ("uneven", "auto", "taken as random"),
        ("strata", "auto", "taken as random"),
        ("named strata", "auto", "taken as random"),
        ("copies", "random", "no groups"),
        ("subjects", "random", "no groups"),
        ("named subjects", "random", "no groups"),
    ],
)
def test_intervals_hold_and_those_of_a_broken_fit_do_not(case, stated, broken, graphs):
    assert covers(hits(case, stated, graphs))
    assert not covers(hits(case, stated, graphs, broken=broken))


@pytest.mark.parametrize(("level", "least", "most"), [(0.9, 0.98, 1), (0.7, 0, 0.05)])
def test_the_judges_pass_a_sound_interval_and_not_one_that_holds_70_percent(level, least, most):
    rng, reach = np.random.default_rng(0), norm.ppf((1 + level) / 2)
    interval = {"mean": 0, "lower": -reach, "upper": reach}
    verdicts = [
        [covers(np.abs(truths) < reach), is_honest(zip(repeat(interval), truths))]
        for truths in rng.normal(size=(200, 150))
    ]
    assert (least <= np.mean(verdicts, axis=0)).all()
    assert (np.mean(verdicts, axis=0) <= most).all()


def test_random_labels_are_seldom_given_another_design(graphs):
    def names(case):
        fits = (calibrated(case, "auto", graphs, n, np.random.default_rng(n)) for n in range(40))
        return np.array([found.design.name for found, *_ in fits])

    assert np.mean(names("random") == "random") > 0.75
    assert np.mean(names("per_class") == "random") < 0.1
