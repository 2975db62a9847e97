"""Carrying cell types from a labelled batch to others."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import nebc_bayes as nb
from benchmarks.data import draw_labels, keep_labels, load
from benchmarks.kept import kept

TRANSFERS = {"blood-batches": ("5p", "3pv2"), "cell-lines": ("celseq2", "dropseq")}
ALIKE = "australian", "german", "magic", "ring", "splice", "penbased", "yeast3", "contraceptive"
THINNINGS = 2


def read(name, folder):
    table = pd.read_csv(Path(folder) / f"{name}.csv")
    truth = pd.factorize(table["truth"], sort=True)[0]
    return table.filter(like="pc").to_numpy(), truth, table["batch"].to_numpy()


def draws(truth, batch, labelled):
    """Yield the rows as they are, and then with each class of the other batches thinned."""
    yield np.arange(len(truth))
    for rng in np.random.default_rng(0).spawn(THINNINGS):
        rates = rng.uniform(0.15, 1, (len(set(batch)), truth.max() + 1))
        chances = rates[pd.factorize(batch)[0], truth]
        yield np.flatnonzero((batch == labelled) | (rng.random(len(truth)) < chances))


@kept("harmonypy")
def harmonised(X, batch):
    import harmonypy

    found = harmonypy.run_harmony(X, pd.DataFrame({"batch": batch}), "batch", verbose=False).Z_corr
    return np.asarray(found if len(found) == len(X) else found.T)


def regression(X, y, truth):
    model = LogisticRegression(C=0.1, max_iter=1000).fit(X[y >= 0], y[y >= 0])
    return {"accuracy": 100 * model.score(X[y < 0], truth[y < 0])}


def scored(X, y, truth, batch):
    """Without batches, the intervals are those of all unlabelled rows. With them, of each batch."""
    model, hidden = nb.DDDClassifier().fit(X, y, batches=batch), y < 0
    accuracy, size = np.mean((model.transduction_ == truth)[hidden]), len(model.classes_)
    counts, true = (
        model.posterior_.class_count_intervals(),
        np.bincount(truth[hidden], minlength=size),
    )
    found = {
        "accuracy": 100 * accuracy,
        "counts held": 100 * np.mean((counts["lower"] <= true) & (true <= counts["upper"])),
        "bound held": 100 * (accuracy >= model.posterior_.expected_accuracy()["lower"]),
    }
    if batch is not None:
        shares = model.posterior_.class_shares(by=batch).loc[np.unique(batch[hidden])]
        real = pd.crosstab(batch, truth, normalize="index").stack()[shares.index]
        found["shares by batch held"] = (
            100 * real.between(shares["lower"] - 1e-9, shares["upper"] + 1e-9).mean()
        )
    return found


def transfers(folder):
    for name, labelled_ones in TRANSFERS.items():
        everything = read(name, folder)
        for labelled in labelled_ones:
            for rows in draws(*everything[1:], labelled):
                X, truth, batch = (part[rows] for part in everything)
                y = np.where(batch == labelled, truth, -1)
                methods = {
                    "logistic regression": regression(X, y, truth),
                    "the same after Harmony": regression(harmonised(X, batch), y, truth),
                    "batches not named": scored(X, y, truth, None),
                    "**batches named**": scored(X, y, truth, batch),
                }
                yield from ({"data": name, "method": n, **found} for n, found in methods.items())


def accuracy(X, y, truth, batch):
    return 100 * np.mean(
        (nb.DDDClassifier().fit(X, y, batches=batch).transduction_ == truth)[y < 0]
    )


def is_pointed_out(X, y, members, batch):
    """Return whether a notable group with no label is mostly of these rows."""
    groups = nb.DDDClassifier().fit(X, y, batches=batch).unlabeled_groups()
    return 100 * any(
        members[rows].mean() > 0.5 for rows in groups.query("chance >= 0.5")["members"]
    )


def variants(folder):
    """Yield each case's figure with the batches named, and what it is set against."""
    X, truth, batch = read("blood-batches", folder)
    for trial in range(4):
        ranks = (
            pd.Series(np.random.default_rng(trial).random(len(X))).groupby([batch, truth]).rank()
        )
        y = np.where(ranks <= 10, truth, -1)
        yield (
            "Ten labels a class in every batch: % right",
            accuracy(X, y, truth, batch),
            accuracy(X, y, truth, None),
        )
    for name in ALIKE:
        table, classes = load(name)
        for trial, cell in enumerate(["100r", "100r", "5pc"]):
            y, dealt = (
                keep_labels(classes, draw_labels(classes, cell, trial)),
                np.random.default_rng(trial).integers(3, size=len(classes)),
            )
            yield (
                "Tables dealt into three batches at random: % right",
                accuracy(table, y, classes, dealt),
                accuracy(table, y, classes, None),
            )
    for k in range(truth.max() + 1):
        rows = (batch == "5p") | ((batch == "3pv2") & (truth == k))
        given = X[rows], np.where(batch == "5p", truth, -1)[rows], truth[rows]
        yield "A batch of one class: % right", accuracy(*given, batch[rows]), accuracy(*given, None)
        # Without a batch effect, each class of each batch has the mean that it has in all.
        means = pd.DataFrame(X).groupby(truth).transform("mean")
        alike = (X + means - pd.DataFrame(X).groupby([batch, truth]).transform("mean")).to_numpy()
        for labelled in TRANSFERS["blood-batches"]:
            rows = (batch != labelled) | (truth != k)
            given = np.where(batch == labelled, truth, -1)[rows], truth[rows] == k
            found = (
                is_pointed_out(X[rows], *given, batch[rows]),
                is_pointed_out(alike[rows], *given, None),
            )
            yield "A class that the labelled batch lacks: % pointed out", *found


def tables(folder):
    found = pd.DataFrame(transfers(folder)).groupby(["data", "method"], sort=False).mean()
    cases = pd.DataFrame(variants(folder), columns=["", "batches named", "without"])
    return {
        "transfers": found.reset_index().round(1).fillna("").to_markdown(index=False),
        "variants": cases.groupby("", sort=False).mean().to_markdown(floatfmt=".1f"),
    }


def speed(size=100_000, count=10):
    rng, seconds = np.random.default_rng(0), {}
    truth, batch = rng.integers(10, size=size), rng.integers(count, size=size)
    X = rng.normal(size=(size, 30)) + rng.normal(size=(10, 30))[truth]
    X += rng.normal(0, 0.5, (count, 30))[batch]
    y = np.where((batch == 0) & (rng.random(size) < 0.05), truth, -1)
    for name, batches in ("without", None), ("with the batches named", batch):
        start = time.process_time()
        nb.DDDClassifier().fit(X, y, batches=batches).summary()
        seconds[name] = time.process_time() - start
    table = pd.DataFrame({"CPU seconds": seconds})
    return {
        "time": table.assign(ratio=table["CPU seconds"] / seconds["without"]).to_markdown(
            floatfmt=".2f"
        )
    }
