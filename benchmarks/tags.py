"""Several tags on a row: average precision, and the answers about them.

Each trial labels 150 random rows whole, and scores the others.
"""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.multioutput import MultiOutputClassifier

import nebc_bayes as nb
from benchmarks import data
from benchmarks.kept import kept

NUM_LABELS, TRIALS, PRECISION, BATCH = 150, 10, 0.8, 20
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


@kept("scikit-learn")
def logistic(X, Y, rows):
    model = MultiOutputClassifier(LogisticRegression(max_iter=1000)).fit(X[rows], Y[rows])
    return np.array(model.predict_proba(X))[:, :, 1].T


def holds(table, true, lower="lower", upper="upper"):
    return np.mean((table[lower] <= true) & (true <= table[upper]))


def answer_scores(X, truth, trial):
    """Fit two thirds of the rows. The batch is of the rest, with one tag thrice as likely."""
    rng = np.random.default_rng([trial, 1])
    old, new = np.split(rng.permutation(len(truth)), [2 * len(truth) // 3])
    X, X_new = (X.iloc[rows] if hasattr(X, "iloc") else X[rows] for rows in (old, new))
    (truth, later), Y = (truth[old], truth[new]), np.full((len(old), truth.shape[1]), -1)
    Y[:NUM_LABELS], first, second = truth[:NUM_LABELS], *np.triu_indices(truth.shape[1], 1)
    model = nb.MultiLabelDDD().fit(X, Y)

    def pairs(tags):
        return (np.asarray(tags)[:, first] & np.asarray(tags)[:, second]).mean(axis=0)

    odds = 1 + 2 * later[:, trial % later.shape[1]]
    batch = rng.choice(len(new), len(new) // 2, replace=False, p=odds / odds.sum())
    shares = model.tag_shares_of(X_new.iloc[batch] if hasattr(X, "iloc") else X_new[batch])
    right, taken = (model.transduction_ == truth).all(axis=1), model.accept(PRECISION)
    forecast, asked = model.forecast(BATCH), model.rows_to_label(BATCH)
    found = {
        "`estimate` of each two tags' joint share: covered": holds(
            model.estimate(pairs, []), pairs(truth)
        ),
        "`tag_shares_of` a batch: covered": holds(shares, later[batch].mean(axis=0)),
        f"`accept({PRECISION})`: share of the rows": taken[NUM_LABELS:].mean(),
        "it fell short": taken.any() and right[taken].mean() < PRECISION,
        "`forecast`: accuracy covered": holds(forecast, right[NUM_LABELS:].mean()),
    }
    Y[asked] = truth[asked]
    after = (model.fit(X, Y).transduction_ == truth).all(axis=1)
    gain = (after.sum() - right.sum()) / (len(old) - NUM_LABELS)
    return found | {"gain covered": holds(forecast, gain, "gain_lower", "gain_upper")}


def trial_scores(X, truth, trial):
    rows = np.random.default_rng(trial).choice(len(truth), NUM_LABELS, replace=False)
    Y, alone = np.full(truth.shape, -1), nb.DDDClassifier(classes=[0, 1])
    Y[rows], model = truth[rows], nb.MultiLabelDDD()
    probs = {
        "A logistic regression a tag": logistic(np.asarray(X), Y, rows),
        "A DDDClassifier a tag": np.array([alone.fit(X, y).label_distributions_ for y in Y.T]).T[1],
        "MultiLabelDDD": model.fit(X, Y).label_distributions_,
    }
    hidden, shares, true = Y[:, 0] < 0, model.tag_shares(), truth.mean(axis=0)
    return {
        **{name: average_precision_score(truth[hidden], p[hidden]) for name, p in probs.items()},
        "shares covered": holds(shares, true),
        "their width": np.mean(shares["upper"] - shares["lower"]),
    }


def means(scores, folder):
    tables = {name: load(name, folder) for name in TABLES}
    each = {name: [scores(*tables[name], trial) for trial in range(TRIALS)] for name in tables}
    return pd.DataFrame({name: pd.DataFrame(found).mean() for name, found in each.items()})


def quality(folder):
    return {"quality": means(trial_scores, folder).to_markdown(floatfmt="#.3g")}


def answers(folder):
    return {"answers": means(answer_scores, folder).to_markdown(floatfmt=".2f")}
