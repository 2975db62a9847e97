"""The labelling loop.

From no labels, each run takes rounds of 20. This sets the result against random labels, and fits
and checks the forecast that each round makes, and one that follows many random labels.
"""

from itertools import pairwise, starmap
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtri

import nebc_bayes as nb
from benchmarks.data import keep_labels, load, load_pbmc
from nebc_bayes.labelling.forecast import outlook

TABLES = [
    *("digits", "pbmc", "penbased", "segment", "satimage", "vehicle", "australian", "chess"),
    *("german", "magic", "splice", "yeast3", "ring", "contraceptive"),
]
BATCH, ROUNDS, TRIALS, TEXT_TRIALS = 20, 4, 2, 6
MANY = 240  # labels
RARE = 0.01  # of the rows


def read(name, folder):
    if name != "debian":
        return load_pbmc(folder) if name == "pbmc" else load(name)
    table = pd.read_csv(Path(folder) / "debian.csv")
    return nb.TableEncoder().fit_transform(table[["description"]]), pd.factorize(table.section)[0]


def take(X, rows):
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]


def classifier(design):
    return nb.DDDClassifier(label_design=design, num_samples=64)


def loop(model, X, y):
    """Yield the labelled rows of each round. Fit the model, once they have two classes."""
    rows = np.zeros(0, int)
    for _ in range(ROUNDS):
        started = len(set(y[rows])) > 1
        rows = np.append(
            rows, model.rows_to_label(BATCH) if started else nb.starter_rows(X, BATCH, rows)
        )
        if len(set(y[rows])) > 1:
            model.fit(X, keep_labels(y, rows))
        yield rows


def state(model, y, rows):
    """Return a fit's outlook, which rows it has right, and its labelled rows."""
    error = 1 - model.posterior_.expected_accuracy()["mean"]
    return outlook([model.record_], BATCH, error), model.transduction_ == y, rows


def with_gain(before, after):
    ahead, right, rows = before
    accuracy = np.delete(right, rows).mean()
    return ahead, np.delete(after[1], rows).mean() - accuracy, accuracy, 1 - ahead.error


def one_trial(X, y, rng):
    """Return the accuracies with chosen and random labels, and each forecast beside the truth."""
    kept = np.sort(rng.choice(len(y), int(0.9 * len(y)), replace=False))  # so that trials differ
    X, y, model = take(X, kept), y[kept], classifier("chosen")
    rounds = [state(model, y, rows) for rows in loop(model, X, y) if len(set(y[rows])) > 1]
    forecasts = list(starmap(with_gain, pairwise(rounds)))
    at_random, model = [], model.set_params(label_design="random")
    for _ in range(2):
        while len(set(y[rows := rng.choice(len(y), BATCH * ROUNDS, replace=False)])) < 2:
            pass
        at_random.append(
            np.delete(model.fit(X, keep_labels(y, rows)).transduction_ == y, rows).mean()
        )
    rows = rng.choice(len(y), MANY, replace=False)
    before = state(model.fit(X, keep_labels(y, rows)), y, rows)
    rows = np.append(rows, model.rows_to_label(BATCH))
    model.set_params(label_design="chosen").fit(X, keep_labels(y, rows))
    forecasts.append(with_gain(before, state(model, y, rows)))
    return (100 * np.delete(*rounds[-1][1:]).mean(), 100 * np.mean(at_random)), forecasts


def rare_class(X, y, k, rng):
    """Thin class k to 1% of the rows. Return how many are found, and the chance of any."""
    others = np.flatnonzero(y != k)
    rare = rng.choice(np.flatnonzero(y == k), round(RARE * len(others)), replace=False)
    kept = np.sort(np.append(others, rare))
    *_, rows = loop(classifier("chosen"), take(X, kept), y[kept])
    return np.sum(y[kept][rows] == k), 1 - (1 - len(rare) / len(kept)) ** len(rows)


def fit_forecast(forecasts):
    """Weighted least squares for the rate, and the spread at which 90% of the intervals hold."""
    noise = np.array([ahead.noise for ahead in forecasts["outlook"]])
    terms = np.array([ahead.learnable for ahead in forecasts["outlook"]]) / noise
    learned = (forecasts["gain"] - [ahead.corrected for ahead in forecasts["outlook"]]) / noise
    rate = terms @ learned / (terms @ terms)
    spread = np.quantile(np.abs(learned - rate * terms), 0.9) / ndtri(0.95)
    return round(rate, 3), round(spread, 3)


def check_forecast(forecasts):
    print("LEARNING_RATE = {}\nGAIN_SPREAD = {}".format(*fit_forecast(forecasts)))
    for name, own in forecasts.groupby("data"):
        others = forecasts[forecasts["data"] != name]
        rate, spread = fit_forecast(others)
        forecasts.loc[own.index, ["expected", "margin", "usual"]] = [
            (
                ahead.gain(rate),
                ndtri(0.95) * spread * ahead.noise,
                others["gain"].median(),
            )
            for ahead in own["outlook"]
        ]
    points = 100 * forecasts.drop(columns=["data", "outlook"]).astype(float)
    miss = (points["gain"] - points["expected"]).abs()
    thirds = points.groupby(
        pd.qcut(points["expected"], 3, ["smallest", "middle", "largest"]), observed=True
    )
    table = thirds[["expected", "gain"]].mean().rename_axis("third of the forecasts")
    return (
        table.set_axis(["points forecast", "points gained"], axis=1).to_markdown(floatfmt=".1f")
        + f"\n\nOver {len(points)} batches the forecast gain misses by {miss.mean():.1f} points on "
        f"average, and a constant by {(points.gain - points.usual).abs().mean():.1f}.\nIts 90% "
        f"interval holds {np.mean(miss <= points.margin):.0%} of the time.\nThe expected accuracy "
        f"averages {points.now.mean():.1f}% where the truth is {points.accuracy.mean():.1f}%, "
        f"and misses by {(points.now - points.accuracy).abs().mean():.1f} points on average."
    )


def run(folder):
    accuracies, forecasts = {}, []
    for name in ["debian", *TABLES]:
        X, y = read(name, folder)
        seeds = range(TEXT_TRIALS if name == "debian" else TRIALS)
        trials = [one_trial(X, y, np.random.default_rng(seed)) for seed in seeds]
        accuracies[name] = np.mean([pair for pair, _ in trials], axis=0)
        forecasts += [(name, *line) for _, lines in trials for line in lines]
        print(name, accuracies[name].round(1), flush=True)
    columns = ["data", "outlook", "gain", "accuracy", "now"]
    return pd.DataFrame(accuracies, ["chosen", "random"]).T, pd.DataFrame(
        forecasts, columns=columns
    )


def tables(folder):
    (accuracies, forecasts), rng = run(folder), np.random.default_rng(0)
    tables = accuracies.loc[TABLES]
    means = {
        "Debian's descriptions": accuracies.loc["debian"],
        f"{len(TABLES)} tables": tables.mean(),
    }
    text = pd.DataFrame(means).T.to_markdown(floatfmt=".1f")
    text += f"\n\nChosen labels are ahead on {(tables.chosen > tables.random).sum()} of the tables."
    for name in ("debian", "digits", "penbased"):
        X, y = read(name, folder)
        found, chance = np.transpose([rare_class(X, y, k, rng) for k in range(6)])
        text += (
            f"\nWith one class of {name} thinned to 1% of the rows, they find it in "
            f"{(found > 0).sum()} of 6 runs, where random ones would in {chance.sum():.1f}."
        )
    return {"chosen": text, "forecast": check_forecast(forecasts)}
