"""From a raw table to its answers: text, mixed columns, the labelling loop and `TableEncoder`.

    python -m benchmarks.text debian.csv [--label section --text description] [--only loop]

The file is a fully labelled CSV. The text rows run the command itself, through files.
"""

import argparse
import tempfile
import warnings
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import nebc_bayes as nb
from benchmarks import data
from nebc_bayes.cli.main import main as nebc_bayes

ROUNDS, BATCH = 4, 20
NUM_LABELS = ROUNDS * BATCH
PARTS = ["text", "embed", "loop", "loop-embed", "rare", "raw", "remarks"]


def fit(table, label, *flags):
    errors = StringIO()
    with redirect_stderr(errors):
        code = nebc_bayes(["fit", str(table), "--label", label, "--quiet", *map(str, flags)])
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


def logistic(features, truth, rows):
    """Rows of length 1 need a light penalty. This scale makes it that of C = 10."""
    features = features * np.sqrt(10)
    model = LogisticRegression(max_iter=1000).fit(features[rows], truth[rows])
    return 100 * model.score(features[~rows], truth[~rows])


def random_labels(folder, table, args, flags):
    texts, truth = table[[args.text]], table[args.label].to_numpy()
    features = nb.TableEncoder(embed=bool(flags)).fit_transform(texts).to_numpy(float)
    for trial in range(args.trials):
        alone, mixed = (
            with_random_labels(folder, columns, args.label, trial, flags)["accuracy"]
            for columns in (table[[args.text, args.label]], table)
        )
        yield {
            "logistic regression": logistic(features, truth, random_rows(table, trial)),
            "text alone": alone,
            "all columns": mixed,
            "all columns − text alone": mixed - alone,
        }


def loops(folder, table, args, flags, rare=False):
    """The loop is all but deterministic, so each trial takes another nine tenths of the rows."""
    for trial in range(args.trials):
        part = table[[args.text, args.label]].sample(frac=0.9, random_state=trial)
        if rare:
            smallest = part[part[args.label] == part[args.label].value_counts().idxmin()]
            part = part.drop(smallest.index[len(part) // 100 :])
        chosen = with_the_loop(folder, part, args.label, args.text, flags)
        random = with_random_labels(folder, part, args.label, trial, flags)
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
        print(f"  {name}: raw {encoded:.1f}, prepared {prepared:.1f}", flush=True)
        yield {"raw": encoded, "prepared": prepared, "raw − prepared": encoded - prepared}


def remarks(texts):
    """Practice tables with 100 random labels, alone and beside a text that tells nothing."""
    for name in data.PRACTICE[::3]:
        y, raw = data.load(name)[1], data.keel_table(name).iloc[:, :-1]
        partial = data.keep_labels(y, data.draw_labels(y, "100r", 0))
        alone, beside = (
            accuracy(encoded_model(table, partial), y, partial)
            for table in (raw, raw.assign(remark=np.resize(texts, len(raw))))
        )
        yield {"alone": alone, "beside text": beside, "beside text − alone": beside - alone}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--label", default="section")
    parser.add_argument("--text", default="description")
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    args = parser.parse_args()
    table = read(args.table)
    warnings.simplefilter("ignore", nb.DataWarning)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        parts = {
            "text": random_labels(folder, table, args, []),
            "embed": random_labels(folder, table, args, ["--embed"]),
            "loop": loops(folder, table, args, []),
            "loop-embed": loops(folder, table, args, ["--embed"]),
            "rare": loops(folder, table, args, [], rare=True),
            "raw": raw_tables(),
            "remarks": remarks(table[args.text].to_numpy()),
        }
        for part in args.only:
            trials = pd.DataFrame(parts[part])
            print(f"\n{part}: mean ± standard error of {len(trials)}")
            for score, values in trials.items():
                print(f"  {score:28} {values.mean():5.1f} ± {values.sem():.1f}", flush=True)


if __name__ == "__main__":
    main()
