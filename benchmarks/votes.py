"""Votes from language models, people and simulated sources, beside crowd-kit."""

import functools
import resource
import time

import numpy as np
import pandas as pd
from scipy.stats import beta
from sklearn.datasets import load_digits

import nebc_bayes as nb
from benchmarks.kept import kept
from benchmarks.metrics import scores

TASKS = "emotion", "politeness", "persuasion"
TRUSTED, TRIALS = 50, 4
PEERS_UNIFORM = 0.02  # mixed into a peer's probabilities, which are often exactly 0


def tabulated(lines):
    """Turn a generator of scores into the table of their means and standard errors."""

    @functools.wraps(lines)
    def table(*arguments):
        runs = pd.DataFrame(lines(*arguments)).groupby(["case", "method"], sort=False)
        cells = runs.mean().map("{:.3g}".format) + " ± " + runs.sem().map("{:.2g}".format)
        cells = cells.replace({" ± nan": "", "nan": ""}, regex=True).reset_index()
        return {lines.__name__: cells.to_markdown(index=False, disable_numparse=True)}

    return table


def long_form(wide):
    return (
        wide.rename_axis(index="row", columns="source").stack().dropna().reset_index(name="label")
    )


def some_trusted(truth, count, rng):
    return truth.where(rng.permutation(len(truth)) < count)


@kept("crowd-kit")
def peers(votes, y, classes):
    from crowdkit.aggregation import DawidSkene, MajorityVote

    votes = votes.rename(columns={"row": "task", "source": "worker"})
    gold = y.dropna().rename_axis("task") if y.notna().any() else None
    found = {
        "majority vote": MajorityVote().fit(votes).probas_,
        "Dawid-Skene": DawidSkene().fit(votes, true_labels=gold).probas_,
    }

    def mixed(probs):
        probs = probs.reindex(columns=classes).fillna(0).reindex(y.index).fillna(1 / len(classes))
        return (1 - PEERS_UNIFORM) * probs.to_numpy() + PEERS_UNIFORM / len(classes)

    return [(name, mixed(probs)) for name, probs in found.items()]


def compare(case, X, truth, votes, y, rows=None):
    """Yield every method's scores on the rows with no trusted label, and return the fit."""
    model = nb.DDDClassifier().fit(X, y, votes=votes)
    codes = pd.Categorical(truth, model.classes_).codes
    for name, probs in [("ours", model.label_distributions_), *peers(votes, y, model.classes_)]:
        for part, mask in (rows or {"": y.isna()}).items():
            yield {"case": f"{case}{part}", "method": name, **scores(probs[mask], codes[mask])}
    right = (votes["label"] == truth[votes["row"]].to_numpy()).groupby(votes["source"]).mean()
    quality = model.source_quality()
    covered = right[quality.index].between(quality["lower"], quality["upper"])
    yield {"case": case, "method": "ours", "sources covered": 100 * covered.mean()}


def tasks(folder):
    for name in TASKS:
        table = pd.read_csv(folder / f"{name}.csv")
        X = nb.TableEncoder(embed=True).fit_transform(table[["text"]])
        yield X, table["truth"], table.drop(columns=["text", "truth"])


@tabulated
def models(folder):
    for X, truth, wide in tasks(folder):
        yield from compare("none trusted", X, truth, long_form(wide), truth.where(truth.isna()))
        for trial in range(TRIALS):
            y = some_trusted(truth, TRUSTED, np.random.default_rng([trial, 1]))
            yield from compare(f"{TRUSTED} trusted", X, truth, long_form(wide), y)


@tabulated
def unchecked(folder):
    """How often the intervals hold with no trusted label, and with a few."""

    def line(case, X, truth, votes, trusted=0):
        y = some_trusted(truth, trusted, np.random.default_rng([len(truth), 7]))
        model = nb.DDDClassifier(classes=np.unique(truth)).fit(X, y, votes=votes)
        right = (votes["label"] == truth[votes["row"]].to_numpy()).groupby(votes["source"]).mean()
        found = scores(
            model.label_distributions_[y.isna()],
            pd.Categorical(truth, model.classes_).codes[y.isna()],
        )
        claims = {
            "accuracy": (model.posterior_.expected_accuracy(), found["accuracy"] / 100),
            "shares": (model.posterior_.class_shares(), truth.value_counts(True).sort_index()),
            "sources": (model.source_quality().sort_index(), right),
        }
        held = {
            f"{name} covered": 100 * np.mean((bounds["lower"] <= true) & (true <= bounds["upper"]))
            for name, (bounds, true) in claims.items()
        }
        return {"case": case, "method": f"{trusted} trusted", "ECE": found["ECE"], **held}

    for X, truth, wide in tasks(folder):
        for trusted in 0, 10:
            yield line("five models", X, truth, long_form(wide), trusted)
        for names in wide.columns[:3], wide.columns[-3:]:
            yield line("three models", X, truth, long_form(wide[names]))
        for name in wide:
            yield line("one model", X, truth, long_form(wide[[name]]))
    yield line("music", *songs(folder))


@tabulated
def shares(folder):
    """Thin each class, and set the shares' intervals beside Jeffreys's from the labels alone."""
    for number, (X, truth, wide) in enumerate(tasks(folder)):
        for trial in range(2 * TRIALS):
            rng, (codes, classes) = np.random.default_rng([trial, number, 2]), truth.factorize()
            kept = rng.random(len(truth)) < rng.uniform(0.2, 1, len(classes))[codes]
            y, true = some_trusted(truth[kept], TRUSTED, rng), truth[kept].value_counts(True)
            model = nb.DDDClassifier(classes=classes).fit(X[kept], y, votes=wide[kept])
            ours = model.posterior_.class_shares().loc[true.index]
            counts = y.value_counts().reindex(true.index, fill_value=0)
            alone = beta(counts + 0.5, TRUSTED - counts + 0.5).interval(0.9)
            for name, (lower, upper) in ("ours", (ours.lower, ours.upper)), ("labels alone", alone):
                covered, width = true.between(lower, upper).mean(), np.mean(upper - lower)
                yield {"case": "shares", "method": name, "coverage": 100 * covered, "width": width}


@tabulated
def single(folder):
    for X, truth, wide in tasks(folder):
        for trial, name in enumerate(wide):
            y = some_trusted(truth, TRUSTED, np.random.default_rng([trial, 3]))
            right = 100 * (wide[name] == truth)[y.isna()].mean()
            yield {"case": name, "method": "the model itself", "accuracy": right}
            for method, votes in ("ours", wide[[name]]), ("without its votes", None):
                model = nb.DDDClassifier(classes=truth.unique()).fit(X, y, votes=votes)
                codes = pd.Categorical(truth, model.classes_).codes[y.isna()]
                found = scores(model.label_distributions_[y.isna()], codes)
                yield {"case": name, "method": method, **found}


def songs(folder):
    X = pd.read_csv(folder / "music.csv", index_col="id").sort_index()
    votes = pd.read_csv(folder / "music-votes.csv").set_axis(["row", "source", "label"], axis=1)
    truth = X.pop("truth")
    return (X - X.mean()) / X.std(), truth, votes


@tabulated
def music(folder):
    X, truth, votes = songs(folder)
    voted = X.index.isin(votes["row"])
    parts = {", with votes": voted, ", with none": ~voted}
    yield from compare("music", X, truth, votes, truth[:0].reindex(X.index), parts)


def simulated_crowd(rng, size, num_classes, num_sources, per_row, biased):
    """A fifth of the sources answer at random and a twentieth against the truth.

    The others err evenly, or if `biased` each by confusions of its own. The shares are unequal.
    """
    truth = rng.choice(num_classes, size, p=rng.dirichlet(np.full(num_classes, 5)))
    X = rng.normal(size=(size, num_classes + 4)) + 1.5 * np.eye(num_classes + 4)[truth]
    kind, right = rng.random(num_sources), np.eye(num_classes)
    accuracy = np.select(
        [kind < 0.2, kind < 0.25], [1 / num_classes, 0.05], rng.beta(6, 2, len(kind))
    )
    confusions = np.where(
        right, accuracy[:, None, None], (1 - accuracy[:, None, None]) / (num_classes - 1)
    )
    if biased:
        confusions = rng.standard_gamma(4 * confusions) + 1e-9
    step = rng.integers(1, num_sources // per_row, (size, per_row)).cumsum(axis=1)
    row = np.arange(size).repeat(per_row)
    source = (step + rng.integers(num_sources, size=(size, 1))).ravel() % num_sources
    race = confusions[source, truth[row]] / rng.exponential(size=(len(row), num_classes))
    label = race.argmax(axis=1)
    return X, pd.Series(truth), pd.DataFrame({"row": row, "source": source, "label": label})


@tabulated
def crowd():
    for trial in range(TRIALS):
        for case in "even errors", "own confusions":
            rng = np.random.default_rng([trial, 4])
            X, truth, votes = simulated_crowd(rng, 4_000, 4, 400, 2, case != "even errors")
            yield from compare(case, X, truth, votes, some_trusted(truth, 0, rng))


@tabulated
def doubt():
    X, truth = load_digits(return_X_y=True)
    for wrong in 30, 60, 120:
        for trial in range(TRIALS):
            rng, y = np.random.default_rng([trial, 5]), np.full(len(truth), -1)
            rows = rng.choice(len(y), 300, replace=False)
            y[rows] = (truth[rows] + (np.arange(300) < wrong) * rng.integers(1, 10, 300)) % 10
            total = nb.DDDClassifier().fit(X, y).suspect_labels()["label_doubt"].sum()
            yield {
                "case": f"{wrong} of 300 wrong",
                "method": "ours",
                "doubt / wrong": total / wrong,
            }


@tabulated
def size():
    for rows in 50_000, 200_000:
        X, truth, votes = simulated_crowd(np.random.default_rng(6), rows, 5, 1_000, 5, False)
        start = time.process_time()
        right = nb.DDDClassifier().fit(X, votes=votes).transduction_ == truth
        seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF)
        found = {"accuracy": 100 * right.mean(), "CPU seconds": seconds, "GB": peak.ru_maxrss / 1e6}
        yield {"case": f"{len(votes):,} votes", "method": "ours", **found}
