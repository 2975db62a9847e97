"""One fit's scores, as a list of records."""

import warnings

import numpy as np
import statsmodels.api as sm

from benchmarks.data import load
from benchmarks.intervals.scores import interval_scores
from benchmarks.studies import peers, protocol
from nebc_bayes.answers.acceptance import after_an_audit

QUESTIONS = ["difference", "group's slope", "covariate's slope"]
PRECISION = 0.95
BATCHES, SHUFFLES = 6, 4


def scored(lower, upper, truth):
    return {name.strip(): value for name, value in interval_scores("", lower, upper, truth).items()}


def study(name, cell, trial, with_group):
    model = protocol.fit_study(name, cell, trial, with_group)
    if model is None:
        return []
    (target, group, covariate, _), truth = protocol.study_of(name), load(name)[1]
    design, member = np.column_stack([np.ones(len(truth)), group, covariate]), truth == target
    posterior, rng = model.posterior_, np.random.default_rng(model.random_state + 1)

    def slopes(labels):
        return peers.logistic_fit(design, labels == target)[0][1:]

    def difference(sides):
        table = posterior.class_shares(by=sides.astype(int), versus=0)
        return table.loc[(1, target), ["lower", "upper"]].to_numpy()

    ours = model.estimate(slopes, design[:, 1:])[["lower", "upper"]].T
    bounds = {"ours": np.column_stack([difference(group), ours])}
    if cell.endswith("r"):
        labels, others = posterior.held_out, posterior.unlabelled
        bounds["labels"] = peers.labels_alone(
            design, member, np.flatnonzero(model.rows_.y >= 0), rng
        )
        predictions = labels.probs[:, target].astype(float), others, posterior.proba[others, target]
        with warnings.catch_warnings(action="ignore"):
            bounds["ppi_py"] = peers.prediction_powered(design, member, labels.rows, *predictions)
    truths = [member[group].mean() - member[~group].mean(), *slopes(truth)]
    records = [
        {"question": question, "method": method, **scored(*found[:, i], truths[i])}
        for method, found in bounds.items()
        for i, question in enumerate(QUESTIONS)
    ]
    return [*records, {"question": "accept", **acceptance(model, truth)}]


def nulls(name, cell):
    """Shuffle the groups. The population then has no difference, and the table a small one."""
    model, records = protocol.fit_study(name, cell, 0, True), []
    (target, group, *_), truth = protocol.study_of(name), load(name)[1]
    member, rng = truth == target, np.random.default_rng(model.random_state + 1)
    for sides in (rng.permutation(group) for _ in range(SHUFFLES)):
        design = sm.add_constant(1.0 * sides)

        def regression(labels, design=design):
            return sm.OLS(1.0 * (labels == target), design).fit()

        table = model.posterior_.class_shares(by=sides.astype(int), versus=0).loc[1, target]
        population = model.estimate(regression, sides, population=True).iloc[1]
        claims = {
            "`population=True` excludes 0": (population, 0),
            "`versus=` misses the table's own difference": (
                table,
                member[sides].mean() - member[~sides].mean(),
            ),
            "`versus=` excludes 0": (table, 0),
        }
        records.append(
            {
                claim: 100 * (not found["lower"] <= value <= found["upper"])
                for claim, (found, value) in claims.items()
            }
        )
    return records


def acceptance(model, truth):
    hidden, mask, right = model.rows_.y < 0, model.accept(PRECISION), model.transduction_ == truth
    order = np.argsort(-model.label_distributions_.max(axis=1)[hidden], kind="stable")
    lengths = 1 + np.arange(hidden.sum())
    best = lengths[np.cumsum(right[hidden][order]) >= PRECISION * lengths].max(initial=0)
    return {
        "short": 100 * (right[mask].sum() < PRECISION * mask.sum()),
        "taken": 100 * mask.sum() / hidden.sum(),
        "hindsight": 100 * best / hidden.sum(),
        "foreseen": 100
        * after_an_audit([model.record_], PRECISION, 0.9, 300).mean()
        / hidden.sum(),
    }


def batches(name, cell, trial):
    (X, truth), (old, new) = load(name), protocol.halves(name, cell, trial)
    model, records = protocol.fit_half(name, cell, trial), []
    rng, labelled = np.random.default_rng(model.random_state + 1), old[model.rows_.y >= 0]
    with warnings.catch_warnings(action="ignore"):
        others = peers.quantifiers(X[labelled], truth[labelled])
    for _ in range(BATCHES):
        rows = protocol.shifted_batch(truth, new, rng)
        real = np.bincount(truth[rows], minlength=truth.max() + 1) / len(rows)
        with warnings.catch_warnings(record=True, action="always") as caught:
            ours = model.class_shares_of(X[rows])
        with warnings.catch_warnings(action="ignore"):
            found = {"ours": ours["mean"], "mean prediction": model.predict_proba(X[rows]).mean(0)}
            found |= {method: peer.predict(X[rows]) for method, peer in others.items()}
        errors = {method: np.abs(shares - real).mean() for method, shares in found.items()}
        warned = 100 * any("The batch differs" in str(each.message) for each in caught)
        with warnings.catch_warnings(action="ignore"):
            taken, right = model.accept(PRECISION, X=X[rows]), model.predict(X[rows]) == truth[rows]
        errors |= {
            "short": 100 * (right[taken].sum() < PRECISION * taken.sum()),
            "taken": 100 * taken.mean(),
        }
        records.append({"warned": warned, **scored(ours["lower"], ours["upper"], real), **errors})
    return records
