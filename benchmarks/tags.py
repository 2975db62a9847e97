"""Several tags on a row: average precision, the intervals of the shares, and the time.

    python -m benchmarks.tags FOLDER [--trials 10] [--only quality time] [--write]

FOLDER holds debtags.csv. Each trial labels 150 random rows whole, and scores the others.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.multioutput import MultiOutputClassifier

import nebc_bayes as nb
from benchmarks import data
from benchmarks.report import PAGE, publish

NUM_LABELS = 150
TABLES = ["debtags", "segments", "rules"]
# Which of a display's seven segments each digit lights.
SEGMENTS = ["abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg"]


def load(name, folder):
    if name == "debtags":
        table = pd.read_csv(folder / "debtags.csv", keep_default_na=False)
        words = nb.TableEncoder().fit_transform(table[["description"]])
        return words, table["tags"].str.get_dummies("|").to_numpy()
    if name == "segments":
        X, y = data.load("digits")
        return X, np.array([[each in lit for each in "abcdefg"] for lit in SEGMENTS], int)[y]
    rng = np.random.default_rng(0)  # Each of 8 tags has a bent rule on two columns of its own.
    X = rng.normal(size=(1_200, 20))
    measures = X[:, :8] + 1.5 * abs(X[:, 8:16]) + rng.normal(0, 0.4, (1_200, 8))
    return X, (measures > np.linspace(2, 2.7, 8)).astype(int)


def trial_scores(X, truth, trial):
    rows = np.random.default_rng(trial).choice(len(truth), NUM_LABELS, replace=False)
    Y, alone = np.full(truth.shape, -1), nb.DDDClassifier(classes=[0, 1])
    Y[rows], model = truth[rows], nb.MultiLabelDDD()
    logistic = MultiOutputClassifier(LogisticRegression(max_iter=1000))
    logistic.fit(np.asarray(X)[rows], Y[rows])
    probs = {
        "A logistic regression a tag": np.array(logistic.predict_proba(np.asarray(X)))[:, :, 1].T,
        "A DDDClassifier a tag": np.array([alone.fit(X, y).label_distributions_ for y in Y.T]).T[1],
        "MultiLabelDDD": model.fit(X, Y).label_distributions_,
    }
    hidden, shares, true = Y[:, 0] < 0, model.tag_shares(), truth.mean(axis=0)
    return {
        **{name: average_precision_score(truth[hidden], p[hidden]) for name, p in probs.items()},
        "shares covered": np.mean((shares["lower"] <= true) & (true <= shares["upper"])),
        "their width": np.mean(shares["upper"] - shares["lower"]),
    }


def times(size=20_000, count=20):
    """Return the seconds of new fits to 50 columns and 500 labelled rows."""
    X, y = make_classification(
        size, 50, n_informative=20, n_classes=count, n_clusters_per_class=1, random_state=0
    )
    truth, hidden = (np.random.default_rng(0).random((count, count)) < 0.2)[y], np.ones(size, bool)
    hidden[:: size // 500], seconds = False, {}
    for model, labels in [
        (nb.DDDClassifier(), np.where(hidden, -1, y)),
        (nb.MultiLabelDDD(), np.where(hidden[:, None], -1, truth)),
    ]:
        start, cpu = time.perf_counter(), time.process_time()
        model.fit(X, labels)
        seconds["wall", type(model).__name__] = time.perf_counter() - start
        seconds["CPU", type(model).__name__] = time.process_time() - cpu
    return seconds


def quality(folder, trials):
    def means(X, truth):
        return pd.DataFrame(trial_scores(X, truth, trial) for trial in range(trials)).mean()

    return pd.DataFrame({name: means(*load(name, folder)) for name in TABLES})


def speed(_, trials):
    seconds = pd.DataFrame(times() for _ in range(min(trials, 3))).median()
    table = seconds.set_axis(pd.MultiIndex.from_tuples(seconds.index)).unstack()
    return table.assign(ratio=table["MultiLabelDDD"] / table["DDDClassifier"])


def main():
    parts = {"quality": quality, "time": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--write", action="store_true", help="update the docs")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in args.only:
        text = parts[name](args.folder, args.trials).to_markdown(floatfmt="#.3g")
        publish(name, text, args.write, PAGE.with_name("tags.md"))


if __name__ == "__main__":
    main()
