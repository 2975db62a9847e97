"""What a user waits for: imports, `fit`, `results()` and the intervals, in a new process."""

import os
from functools import partial
from tempfile import mkdtemp

import numpy as np
import pandas as pd

from benchmarks.speed import inputs
from benchmarks.speed.cold import FOLDER, in_turns, run
from benchmarks.speed.tables import tabulated

OURS = "**nebc-bayes**, with the intervals"
BY_CPU = "BY_CPU" in os.environ  # for a machine that does other work meanwhile
_ROUNDS = 3
_STORE = FOLDER / "model.nc"


def _row(name, job, reference):
    if BY_CPU:
        times = {
            "CPU seconds": f"{job['cpu']:.3g}",
            "CPU ratio": f"{job['cpu'] / reference['cpu']:.2f}",
        }
    else:
        times = {
            "Seconds": f"{job['seconds']:.3g}",
            "Ratio": f"{job['seconds'] / reference['seconds']:.2f}",
            "CPU seconds": f"{job['cpu']:.3g}",
        }
    row = {"Job": name, **times, "Peak GB": f"{job['peak']:.2f}"}
    if "accuracy" in job:
        row["Right"] = f"{job['accuracy']:.1%}"
    return row


def _table(jobs, reference):
    return [_row(name, job, jobs[reference]) for name, job in jobs.items()]


def _stage(job, name):
    return {key: job[f"{name} {key}"] for key in ("seconds", "cpu", "peak")}


def _beside_peers(data):
    peer = "graphlearning's graph and Poisson learning"
    kinds = {OURS: "classify", peer: "poisson", "`LabelSpreading`": "spreading"}
    jobs = [partial(run, kind, data) for kind in kinds.values()]
    ours, *peers = zip(kinds, in_turns(jobs, _ROUNDS), strict=True)
    table = "the same, up to `results()`", _stage(ours[1], "table")
    return _table(dict([ours, table, *peers]), peer)


@tabulated
def fashion():
    return _beside_peers(inputs.public("fashion"))


@tabulated
def digits():
    return _beside_peers(inputs.public("digits"))


@tabulated
def classes():
    jobs = {f"{k:,} classes": run("classify", inputs.many_classes(k)) for k in (10, 100, 500)}
    return _table(jobs, "100 classes")


@tabulated
def tags():
    jobs = {f"{count} tags": run("classify_tags", inputs.many_tags(count)) for count in (8, 80)}
    return _table(jobs, "8 tags")


@tabulated
def texts():
    jobs = {f"{n:,} texts": run("classify_texts", inputs.many_texts(n)) for n in (20_000, 200_000)}
    return _table(jobs, "20,000 texts")


@tabulated
def explanations():
    jobs = {f"among {n:,} rows": run("explain", inputs.many_rows(n)) for n in (2_000, 20_000)}
    return _table(jobs, "among 2,000 rows")


@tabulated
def loop():
    data = inputs.public("fashion")
    first = run("two_rounds", data)
    second = {"seconds": first["second"], "cpu": first["second_cpu"], "peak": first["peak"]}
    rows = _table({"Python, first round": first, "second round": second}, "Python, first round")

    table, asked, caches = FOLDER / "fashion.parquet", FOLDER / "ask.csv", mkdtemp(dir=FOLDER)
    with np.load(data) as file:
        known = inputs.as_table(file["X"], file["y"]).assign(id=np.arange(len(file["y"])))
        truth = file["truth"]
    known.to_parquet(table)
    fit = "command", "fit", table, "--label", "kind", "--ignore", "id", "--no-standardize"
    first = run(*fit, "--next", asked, caches=caches)
    answers = pd.read_csv(asked, dtype=str)
    answers.assign(kind=[f"c{truth[int(row)]}" for row in answers["id"]]).to_csv(asked, index=False)
    second = run(*fit, "--answers", asked, "--next", FOLDER / "ask2.csv", caches=caches)
    name = "Command line, first round"
    return rows + _table({name: first, "second round": second}, name)


@tabulated
def growth():
    jobs = {f"{n:,} rows": run("classify", inputs.many_rows(n)) for n in (100_000, 1_000_000)}
    return _table(jobs, "100,000 rows")


@tabulated
def streaming():
    fit = "fit", inputs.small_table(), "--label", "kind", "--num-samples", 50, "--quiet"
    run("command", *fit, "--save", _STORE)
    out = "--out", FOLDER / "streamed.parquet", "--force"
    jobs = {
        f"{size:,} rows": run("command", "predict", _STORE, inputs.parquet_folder(size), *out)
        for size in (500_000, 5_000_000)
    }
    return _table(jobs, "500,000 rows")
