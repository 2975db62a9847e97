"""From a raw table to its answers: text, mixed columns, the labelling loop and `TableEncoder`.

The rows on Debian's descriptions run the command itself, through files.
"""

import tempfile
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import nebc_bayes as nb
from benchmarks import data
from benchmarks.kept import kept
from nebc_bayes.cli.main import main as nebc_bayes

ROUNDS, BATCH = 4, 20
NUM_LABELS = ROUNDS * BATCH
LABEL, TEXT, TRIALS = "section", "description", 8
FEATURES = {"TF-IDF": [], "`--embed`": ["--embed"]}


def fit(table, label, *flags):
    """The trials share their scratch files, so each overwrites those of the one before."""
    errors, flags = StringIO(), ["--quiet", "--force", *map(str, flags)]
    with redirect_stderr(errors):
        code = nebc_bayes(["fit", str(table), "--label", label, *flags])
    if code:
        raise SystemExit(errors.getvalue())


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def scores(out, label, truth):
    """Return the accuracy on the unlabelled rows, and the labels and recall of the rarest class."""
    result = read(out)
    hidden, right = (result[label] == "").to_numpy(), result["predicted"].to_numpy() == truth
    rare = truth == pd.Series(truth).value_counts().idxmin()
    return {
        "accuracy": 100 * right[hidden].mean(),
        "rare labels": (rare & ~hidden).sum(),
        "rare recall": 100 * right[rare].mean(),
    }


def random_rows(table, trial):
    rows = np.random.default_rng(trial).choice(len(table), NUM_LABELS, replace=False)
    return np.isin(np.arange(len(table)), rows)


def with_random_labels(folder, table, label, trial, flags):
    shown = table[label].where(random_rows(table, trial))
    table.assign(**{label: shown}).to_csv(folder / "table.csv", index=False)
    fit(folder / "table.csv", label, "--out", folder / "out.csv", *flags)
    return scores(folder / "out.csv", label, table[label].to_numpy())


def with_the_loop(folder, table, label, text, flags):
    table.assign(**{label: ""}).to_csv(folder / "table.csv", index=False)
    truth, answers = dict(zip(table[text], table[label], strict=True)), []
    for number in range(ROUNDS):
        ask = folder / f"ask{number}.csv"
        ask.unlink(missing_ok=True)
        fit(folder / "table.csv", label, *answers, "--next", ask, "--batch", BATCH, *flags)
        asked = read(ask)
        texts = asked[text].where(asked[text].isin(truth), asked[text].str.removeprefix("'"))
        asked.assign(**{label: texts.map(truth)}).to_csv(ask, index=False)
        answers += ["--answers", ask]
    fit(folder / "table.csv", label, *answers, "--out", folder / "out.csv", *flags)
    return scores(folder / "out.csv", label, table[label].to_numpy())


@kept("scikit-learn")
def logistic(features, truth, rows):
    """Rows of length 1 need a light penalty. This scale makes it that of C = 10."""
    features = features * np.sqrt(10)
    model = LogisticRegression(max_iter=1000).fit(features[rows], truth[rows])
    return 100 * model.score(features[~rows], truth[~rows])


def random_labels(folder, table, flags):
    texts, truth = table[[TEXT]], table[LABEL].to_numpy()
    features = nb.TableEncoder(embed=bool(flags)).fit_transform(texts).to_numpy(float)
    for trial in range(TRIALS):
        alone, mixed = (
            with_random_labels(folder, columns, LABEL, trial, flags)["accuracy"]
            for columns in (table[[TEXT, LABEL]], table)
        )
        yield {
            "logistic regression": logistic(features, truth, random_rows(table, trial)),
            "text alone": alone,
            "all columns": mixed,
        }


def loops(folder, table, flags, rare=False):
    """The loop is all but deterministic, so each trial takes another nine tenths of the rows."""
    for trial in range(TRIALS):
        part = table[[TEXT, LABEL]].sample(frac=0.9, random_state=trial)
        if rare:
            smallest = part[part[LABEL] == part[LABEL].value_counts().idxmin()]
            part = part.drop(smallest.index[len(part) // 100 :])
        chosen = with_the_loop(folder, part, LABEL, TEXT, flags)
        random = with_random_labels(folder, part, LABEL, trial, flags)
        yield {
            **{f"loop, {name}": value for name, value in chosen.items()},
            **{f"random, {name}": value for name, value in random.items()},
            "loop − random": chosen["accuracy"] - random["accuracy"],
        }


def encoded_model(table, partial):
    return make_pipeline(nb.TableEncoder(), nb.DDDClassifier()).fit(table, partial)[-1]


def accuracy(model, y, partial):
    return 100 * (model.transduction_ == y)[partial < 0].mean()


def raw_tables():
    """Each practice table with 100 random labels, as its file has it and as `data` prepares it."""
    for name in data.PRACTICE:
        (X, y), raw = data.load(name), data.keel_table(name).iloc[:, :-1]
        partial = data.keep_labels(y, data.draw_labels(y, "100r", 0))
        models = encoded_model(raw, partial), nb.DDDClassifier().fit(X, partial)
        encoded, prepared = (accuracy(model, y, partial) for model in models)
        yield {"raw": encoded, "prepared": prepared}


def remarks(texts):
    """Practice tables with 100 random labels, alone and beside a text that tells nothing."""
    for name in data.PRACTICE[::3]:
        y, raw = data.load(name)[1], data.keel_table(name).iloc[:, :-1]
        partial = data.keep_labels(y, data.draw_labels(y, "100r", 0))
        alone, beside = (
            accuracy(encoded_model(table, partial), y, partial)
            for table in (raw, raw.assign(remark=np.resize(texts, len(raw))))
        )
        yield {"alone": alone, "beside text": beside}


def with_error(values):
    return f"{values.mean():.1f} ± {values.sem():.1f}"


def accuracy_table(folder):
    table, titles = (
        read(folder / "debian.csv"),
        {
            "logistic regression": "Logistic regression, same features",
            "text alone": "The descriptions alone",
            "all columns": "With `package`, `size` and `arch`",
        },
    )
    with tempfile.TemporaryDirectory() as scratch:
        lines = {
            name: pd.DataFrame(random_labels(Path(scratch), table, flags)).apply(with_error)
            for name, flags in FEATURES.items()
        }
    raw, beside = (pd.DataFrame(each) for each in (raw_tables(), remarks(table[TEXT].to_numpy())))
    text = pd.DataFrame(lines).T[list(titles)].rename(columns=titles).to_markdown()
    plain, added = raw.mean(numeric_only=True), beside.mean(numeric_only=True)
    others = (
        f"With 100 random labels, once each, the {len(raw)} practice tables score "
        f"{plain['raw']:.1f} raw through\n`TableEncoder`, and {plain['prepared']:.1f} when "
        f"prepared as z-scores and indicators. {len(beside)} of them score {added['alone']:.1f} "
        f"alone, and\n{added['beside text']:.1f} with a column of unrelated text added."
    )
    return {"text": f"{text}\n\n{others}"}


def rounds_table(folder):
    table, lines = read(folder / "debian.csv"), {}
    cases = {name: (flags, False) for name, flags in FEATURES.items()}
    cases["TF-IDF, with the rarest class cut from 3.5% of the rows to 1%"] = [], True
    for name, case in cases.items():
        with tempfile.TemporaryDirectory() as scratch:
            mean = (trials := pd.DataFrame(loops(Path(scratch), table, *case))).mean()
        recalls = mean["loop, rare recall"], mean["random, rare recall"]
        lines[name] = {
            "Rounds": f"{mean['loop, accuracy']:.1f}",
            "Random": f"{mean['random, accuracy']:.1f}",
            "Gain ± standard error": with_error(trials["loop − random"]),
            "Rarest class's recall, rounds and random": "{:.0f}, {:.0f}".format(*recalls),
            "Its labels in the rounds": f"{mean['loop, rare labels']:.1f}",
        }
    return {"rounds": pd.DataFrame(lines).T.rename_axis("%").to_markdown(disable_numparse=True)}
