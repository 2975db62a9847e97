"""Measure the analyses on tables whose every label is known, for docs/analyses.md."""

import argparse
from itertools import product

import joblib
import numpy as np
import pandas as pd

from benchmarks.data import FURTHER, PRACTICE, UNSEEN, load
from benchmarks.report import PAGE, publish
from benchmarks.studies import protocol, scoring

TRIALS = {"100r": 4, "400r": 4, "5pc": 1, "30pc": 1, "audit": 1}
OTHER_TRIALS = {"100r": 1, "400r": 1}


def with_error(records, column):
    """Return the mean over tables, and its standard error."""
    means = records.groupby("table")[column].mean()
    return f"{means.mean():.0f} ± {means.sem():.0f}%"


def ratio(records, column, peer):
    """Return the geometric mean over tables of ours over the peer's."""
    means = records.groupby(["table", "method"])[column].mean().unstack()
    return f"{np.exp(np.log(means['ours'] / means[peer]).mean()):.2f}" if peer in means else ""


def intervals(records):
    lines = []
    for (tables, cell, question), part in records.dropna(subset="method").groupby(
        ["tables", "cell", "question"], sort=False
    ):
        ours = part[part["method"] == "ours"]
        lines.append(
            {
                "Labels": f"`{cell}`{tables}",
                "Question": question,
                "Coverage, group in X": with_error(ours[ours["with_group"]], "coverage"),
                "Not in X": with_error(ours[~ours["with_group"]], "coverage"),
                "Width ÷ labels'": ratio(part, "width", "labels"),
                "Score ÷ labels'": ratio(part, "score", "labels"),
                "Score ÷ `ppi_py`'s": ratio(part, "score", "ppi_py"),
            }
        )
    return lines


def acceptance(records):
    return [
        {
            "Labels": f"`{cell}`{tables}",
            "Fits that fell short": with_error(part, "short"),
            "Rows accepted": f"{part['taken'].mean():.0f}%",
            "By hindsight": f"{part['hindsight'].mean():.0f}%",
            "Foreseen with 300 more labels": f"{part['foreseen'].mean():.0f}%",
        }
        for (tables, cell), part in records.groupby(["tables", "cell"], sort=False)
    ]


def null(records):
    groups = records.groupby(["tables", "cell"], sort=False)
    return [{f"`{cell}`{tables}": with_error(part, "rejected") for (tables, cell), part in groups}]


def new_batches(records):
    methods = ["ours", "mean prediction", "QuaPy's EM", "QuaPy's adjusted count"]
    return [
        {"Labels": f"`{cell}`", "Coverage": with_error(part, "coverage")}
        | {f"Error: {method}": f"{part[method].mean():.3f}" for method in methods}
        | {"False warnings": f"{part['warned'].mean():.0f}%"}
        for cell, part in records.groupby("cell")
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="update the docs")
    parser.add_argument("--cache", metavar="DIR", help="keep each fit's scores here")
    arguments = parser.parse_args()
    study, batches = map(
        joblib.Memory(arguments.cache, verbose=0).cache, (scoring.study, scoring.batches)
    )

    def show(name, lines):
        table = pd.DataFrame(lines).to_markdown(index=False, disable_numparse=True)
        publish(name, table, arguments.write, PAGE.with_name("analyses.md"))

    sets = ("", PRACTICE, TRIALS), (", other tables", FURTHER + UNSEEN, OTHER_TRIALS)
    records = pd.DataFrame(
        {"tables": tables, "table": name, "cell": cell, "with_group": with_group, **record}
        for tables, names, trials in sets
        for cell, name in product(trials, filter(protocol.study_of, names))
        for trial, with_group in product(range(trials[cell]), (True, False))
        for record in study(name, cell, trial, with_group)
    )
    show("studies", intervals(records))
    show("null", null(records))
    show("accept", acceptance(records))
    large = [name for name in PRACTICE if len(load(name)[1]) >= protocol.FEWEST_ROWS]
    records = pd.DataFrame(
        {"table": name, "cell": cell, **record}
        for name, cell in product(large, ("100r", "400r"))
        for record in batches(name, cell, 0)
    )
    show("batches", new_batches(records))


if __name__ == "__main__":
    main()
