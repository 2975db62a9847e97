"""Weighted shares of a real survey, and statistics that are not straight lines."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import beta, norm

import nebc_bayes as nb
from benchmarks.data import PRACTICE, keep_labels, load
from benchmarks.studies import protocol
from benchmarks.studies.scoring import scored
from benchmarks.studies.tables import markdown, with_error

LABELS, SAMPLE, TRIALS, STUDY_TRIALS = 150, 1_500, 16, 4
CASES = {
    "random, and named so": ("random", "random"),
    "random, under `auto`": ("random", "auto"),
    "within strata": ("strata", "auto"),
    "a population, random and named so": ("population", "random"),
}


def weighted_alone(truth, weights):
    """Return each class's share among these rows, and their effective number (Kish)."""
    return np.bincount(truth, weights, 3) / weights.sum(), weights.sum() ** 2 / (weights @ weights)


def peer(truth, weights, women, narrowing):
    """Jeffreys' intervals for the shares, and Wald's for the difference, at Kish's number."""
    shares, count = weighted_alone(truth, weights)
    overall = beta.ppf([[0.05], [0.95]], count * shares + 0.5, count * (1 - shares) + 0.5)
    sides = [weighted_alone(truth[side], weights[side]) for side in (~women, women)]
    by = np.hstack([beta.ppf([[0.05], [0.95]], n * p + 0.5, n * (1 - p) + 0.5) for p, n in sides])
    reach = norm.ppf([[0.05], [0.95]]) * np.sqrt(sum(p * (1 - p) / n for p, n in sides))
    found = overall, by, sides[1][0] - sides[0][0] + reach
    return [each.mean(axis=0) + (each - each.mean(axis=0)) * narrowing for each in found]


def survey_trial(X, table, design, stated, rng):
    truth, women = (
        pd.factorize(table["voter_category"], sort=True)[0],
        (table["gender"] == "Female").to_numpy(),
    )
    weights, rows, population = (
        table["weight"].to_numpy(),
        np.arange(len(table)),
        design == "population",
    )
    real = np.ones(len(table)) if population else weights
    sides = [weighted_alone(truth[side], real[side])[0] for side in (~women, women)]
    truths = weighted_alone(truth, real)[0], np.concatenate(sides), sides[1] - sides[0]
    if population:  # With replacement, a row's chance is exactly the inverse of its weight.
        rows = np.sort(rng.choice(rows, SAMPLE, p=1 / weights / np.sum(1 / weights)))
    X, truth, women, weights = X[rows], truth[rows], women[rows], weights[rows]
    strata = pd.factorize(table["educ"])[0][rows] * (design == "strata")
    ranks = pd.Series(rng.random(len(rows))).groupby(strata).rank().to_numpy()
    known = ranks <= LABELS / (strata.max() + 1)
    model = nb.DDDClassifier(label_design=stated).fit(
        X, keep_labels(truth, known), strata=strata if strata.any() else None
    )
    asked = [{}, {"by": women}, {"by": women, "versus": False}]
    ours = [
        model.posterior_.class_shares(weights=weights, population=population, **q) for q in asked
    ]
    inverse = (weights * np.bincount(strata)[strata])[known]
    theirs = peer(
        truth[known], inverse, women[known], 1 if population else np.sqrt(1 - known.mean())
    )
    for question, real, our, their in zip(
        ["shares", "by gender", "difference"], truths, ours, theirs, strict=True
    ):
        found = scored(our["lower"].to_numpy(), our["upper"].to_numpy(), real)
        yield {"question": question, **found, "peer": scored(*their, real)["score"]}


def weighted(folder):
    table = pd.read_csv(Path(folder) / "nonvoters.csv")
    X, lines = (
        nb.TableEncoder(ignore=["weight", "voter_category"]).fit_transform(table).to_numpy(),
        [],
    )
    for title, (design, stated) in CASES.items():
        trials = enumerate(np.random.default_rng(len(design)).spawn(TRIALS))
        records = pd.DataFrame(
            {"table": n, **line}
            for n, rng in trials
            for line in survey_trial(X, table, design, stated, rng)
        )
        lines += [
            {
                "Labels": title,
                "Question": question,
                "Coverage": with_error(part, "coverage"),
                "Score": f"{part['score'].mean():.3f}",
                "The labels alone": f"{part['peer'].mean():.3f}",
            }
            for question, part in records.groupby("question", sort=False)
        ]
    return {"weighted": markdown(lines)}


def curved_trial(name, trial):
    model, study = protocol.fit_study(name, "100r", trial, False), protocol.study_of(name)
    truth, rng = load(name)[1], np.random.default_rng(model.random_state)
    member, (dose, noise) = truth == study.target, rng.normal(size=(2, len(truth)))
    outcome, scattered = member * dose + noise, (1 + member) * noise
    questions = {
        "interaction": (
            lambda h: np.linalg.lstsq(np.c_[h**0, h, dose, h * dose], outcome)[0][3],
            np.c_[outcome, dose],
        ),
        "spread": (lambda h: np.log(scattered[h > 0].std() / scattered[h == 0].std()), scattered),
        "forgotten column": (lambda h: h[study.group].mean() - h[~study.group].mean(), []),
    }
    for question, (statistic, given) in questions.items():
        found = model.estimate(lambda y, f=statistic: f(1.0 * (y == study.target)), given).iloc[0]
        yield {
            "question": question,
            **scored(found["lower"], found["upper"], statistic(1.0 * member)),
        }


def curved():
    records = pd.DataFrame(
        {"table": name, **line}
        for name in filter(protocol.study_of, PRACTICE)
        for trial in range(STUDY_TRIALS)
        for line in curved_trial(name, trial)
    )
    lines = [
        {
            "Statistic": question,
            "Coverage": with_error(part, "coverage"),
            "Width": f"{part['width'].mean():.2f}",
        }
        for question, part in records.groupby("question", sort=False)
    ]
    return {"curved": markdown(lines)}


def speed(size=10_000):
    rng, seconds = np.random.default_rng(0), {}
    truth, given = rng.integers(3, size=size), rng.normal(size=(size, 3))
    X, y = (
        rng.normal(size=(size, 20)) + 2 * np.eye(3, 20)[truth],
        keep_labels(truth, np.arange(0, size, 30)),
    )
    model = nb.DDDClassifier()
    steps = {
        "fit": lambda: model.fit(X, y),
        "`estimate`, with three columns and a statistic that costs nothing": lambda: model.estimate(
            lambda y: y[1], given
        ),
        "weighted shares of a population, by group": lambda: model.posterior_.class_shares(
            by=given[:, 0] > 0, weights=np.exp(given[:, 1]), population=True
        ),
    }
    for name, step in steps.items():
        start = time.process_time()
        step()
        seconds[name] = time.process_time() - start
    table = pd.DataFrame({"CPU seconds": seconds})
    return {
        "time": table.assign(ratio=table["CPU seconds"] / seconds["fit"]).to_markdown(
            floatfmt=".2f"
        )
    }
