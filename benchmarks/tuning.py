"""Fit the prior on the experts' weights, and score each data set with that set left out.

    python -m benchmarks.tuning FOLDER [--write] [--set NAME=VALUE ...] [--cache DIR]

FOLDER holds the networks, pbmc.npz and debian.csv. The loss is the base's log loss on unlabelled
rows. `--write` saves the priors, which `benchmarks.quality` scores and the library copies.
`--set` tries other values of the remaining constants.
"""

import argparse
import json
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd
from tqdm import tqdm

from benchmarks.data import keep_labels
from benchmarks.metrics import scores
from benchmarks.problems import for_tuning
from nebc_bayes._reuse import reusing
from nebc_bayes.bases.axes import sample_of
from nebc_bayes.bases.experts.expert import Task
from nebc_bayes.bases.fitted_constants import DEFAULT, WeightPrior
from nebc_bayes.bases.protocol import Data
from nebc_bayes.bases.softmax import SoftmaxRegression
from nebc_bayes.bases.stack import Stack, situation
from nebc_bayes.bases.weighting import (
    HeldOutScores,
    Situation,
    fit_weights,
    held_out_scores,
    weight_prior,
)
from nebc_bayes.graph.build import build_graph
from nebc_bayes.observations.record import Observations

PRIORS = Path(__file__).with_name("priors.json")
ALL = "all"  # the key of the prior that left nothing out
# The search starts from values that know nothing of the data, and is drawn weakly back to them.
START = WeightPrior(1, dict.fromkeys(DEFAULT.weights.shares, 1), 0, 0, 0, 0, 0, 0.5, 0.3, 0, 0.5)
RIDGE = 2e-4
POSITIVE = {"total", "own_sd", "common_sd", "outside"}
SCALARS = [name for name in WeightPrior._fields if name != "shares"]


class Case(NamedTuple):
    """One set of labels on one problem, reduced to the experts' scores."""

    source: str
    group: str
    cell: str
    situation: Situation
    held_out: HeldOutScores
    hidden: SoftmaxRegression  # the scores of rows with no label
    truth: np.ndarray  # their classes


class Memory(dict):
    def fetch(self, key, compute):
        if key not in self:
            self[key] = compute()
        return self[key]


def cases_of(problem, constants):
    X, linked = problem.X, problem.affinity is not None
    graph = build_graph(problem.affinity, "precomputed") if linked else build_graph(X)
    classes = np.arange(problem.y.max() + 1)
    text = {"text": slice(None)} if problem.is_text else {}
    given = problem.affinity if X is None else X
    data = Data(given, given, X, problem.prior_proba, text, graph, Observations(classes, problem.y))
    with reusing(Memory()):
        for cell, labelled, rest in problem.splits:
            task = Task(data, keep_labels(problem.y, labelled), len(classes), constants)
            experts, rows = (
                list(Stack(constants).fit_experts(task)[0].values()),
                sample_of(rest, 500),
            )
            hidden = np.array([expert.log_link(expert.outputs[rows]).T for expert in experts])
            scored = held_out_scores(experts, task), SoftmaxRegression(hidden), problem.y[rows]
            yield Case(problem.source, problem.group, cell, situation(task, experts), *scored)


def all_cases(folder, constants):
    problems = tqdm(for_tuning(folder), disable=None)
    return [case for problem in problems for case in cases_of(problem, constants)]


def to_vector(prior):
    scalars = [np.log(v) if n in POSITIVE else v for n in SCALARS for v in [getattr(prior, n)]]
    return np.array([*scalars, *np.log(list(prior.shares.values()))])


def to_prior(vector):
    scalars = {n: np.exp(v) if n in POSITIVE else v for n, v in zip(SCALARS, vector, strict=False)}
    shares = np.exp(vector[len(SCALARS) :] - vector[len(SCALARS)])
    return WeightPrior(shares=dict(zip(START.shares, shares, strict=True)), **scalars)


def sensitivity(case, posterior, nudged):
    """Return d weights / d vector, from the condition that the weights are a mode."""
    normals = [weight_prior(prior, case.situation) for prior in nudged]
    pulls = np.array([normal.precision @ (normal.mean - posterior.mean) for normal in normals])
    free, slopes = posterior.mean > 0, np.zeros((len(posterior.mean), len(nudged) - 1))
    change = (pulls[1:] - pulls[0]).T / 1e-5
    slopes[free] = np.linalg.solve(posterior.precision[np.ix_(free, free)], change[free])
    return slopes


def derivatives(cases, vector):
    """Return each case's gradient of the loss, and its Gauss-Newton curvature."""
    nudged = [to_prior(vector + 1e-5 * step) for step in np.eye(len(vector) + 1, len(vector), -1)]
    gradients, curvatures = [], []
    for case in cases:
        posterior = fit_weights(weight_prior(nudged[0], case.situation), case.held_out)
        slopes, size = sensitivity(case, posterior, nudged), len(case.truth)
        likelihoods = np.eye(case.hidden.scores.shape[1])[case.truth].T + 1e-4
        _, gradient, curvature = case.hidden.loss(posterior.mean, likelihoods)
        gradients.append(gradient @ slopes / size)
        curvatures.append(slopes.T @ curvature() @ slopes / size)
    return np.array(gradients), np.array(curvatures)


def newton_step(vector, importance, gradients, curvatures):
    gradient = importance @ gradients + RIDGE * (vector - to_vector(START))
    curvature = np.tensordot(importance, curvatures, 1) + 2 * RIDGE * np.eye(len(vector))
    return vector - np.linalg.solve(curvature, gradient).clip(-0.5, 0.5)


def fit_priors(cases, refinements):
    """Return the prior fitted to all cases, and to all but each data set's. Cells count alike."""
    frame = pd.DataFrame([case[:3] for case in cases], columns=Case._fields[:3])
    importance = 1 / frame.groupby(list(frame)).transform("size").to_numpy()
    importance /= importance.sum()
    vector = to_vector(START)
    for _ in range(8):
        vector = newton_step(vector, importance, *derivatives(cases, vector))
    priors, at_best = {ALL: to_prior(vector)}, derivatives(cases, vector)
    for source in tqdm(frame["source"].unique(), disable=None):
        others = importance * (frame["source"] != source).to_numpy()
        own = newton_step(vector, others, *at_best)
        for _ in range(refinements):
            own = newton_step(own, others, *derivatives(cases, own))
        priors[source] = to_prior(own)
    return priors


def left_out_scores(cases, priors):
    records = []
    for case in cases:
        weights = fit_weights(weight_prior(priors[case.source], case.situation), case.held_out).mean
        found = scores(case.hidden.probabilities(weights).T, case.truth)
        records.append({"group": case.group, "source": case.source, "cell": case.cell, **found})
    return pd.DataFrame(records).groupby(["group", "source", "cell"], sort=False).mean()


def rounded(prior):
    shares = {kind: round(float(share), 2) for kind, share in prior.shares.items()}
    return {name: round(float(getattr(prior, name)), 2) for name in SCALARS} | {"shares": shares}


def constants_without(source):
    """Return the constants as they were fitted without this data set, or with all if it is new."""
    priors = json.loads(PRIORS.read_text())
    return DEFAULT._replace(weights=WeightPrior(**priors.get(source, priors[ALL])))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--write", action="store_true", help=f"save the priors in {PRIORS.name}")
    parser.add_argument("--set", nargs="+", default=[], metavar="NAME=VALUE")
    parser.add_argument("--cache", metavar="DIR", help="keep the experts' scores here")
    parser.add_argument("--refinements", type=int, default=1, help="Newton steps after the first")
    arguments = parser.parse_args()
    changes = {name: float(value) for name, value in (pair.split("=") for pair in arguments.set)}
    fit_experts = joblib.Memory(arguments.cache, verbose=0).cache(all_cases)
    cases = fit_experts(arguments.folder, DEFAULT._replace(weights=START, **changes))
    priors = fit_priors(cases, arguments.refinements)
    results = left_out_scores(cases, priors)
    for levels in (["group", "source"], "group"):
        print(results.groupby(levels, sort=False).mean().round(3).to_string(), end="\n\n")
    print(f"Mean log loss {results['log loss'].mean():.4f}\n{rounded(priors[ALL])}")
    if arguments.write:
        lines = [f' "{source}": {json.dumps(rounded(prior))}' for source, prior in priors.items()]
        PRIORS.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
