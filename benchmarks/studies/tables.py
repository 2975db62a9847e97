"""Measure the analyses on tables whose every label is known."""

from itertools import product

import numpy as np
import pandas as pd

from benchmarks.data import FURTHER, PRACTICE, UNSEEN, load
from benchmarks.studies import protocol, scoring

TRIALS = {"100r": 4, "400r": 4, "5pc": 1, "30pc": 1, "audit": 1}
OTHER_TRIALS = {"100r": 1, "400r": 1}
BATCH_TRIAL = 1  # The allowances for a batch's own error were set with trial 0 in view.


def markdown(lines):
    return pd.DataFrame(lines).to_markdown(index=False, disable_numparse=True)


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


def new_batches(records):
    methods = ["ours", "mean prediction", "QuaPy's EM", "QuaPy's adjusted count"]
    return [
        {"Labels": f"`{cell}`{tables}", "Coverage": with_error(part, "coverage")}
        | {f"Error: {method}": f"{part[method].mean():.3f}" for method in methods}
        | {"False warnings": f"{part['warned'].mean():.0f}%"}
        | {"`accept` fell short": with_error(part, "short"), "took": f"{part['taken'].mean():.0f}%"}
        for (tables, cell), part in records.groupby(["tables", "cell"])
    ]


def studies():
    sets = ("", PRACTICE, TRIALS), (", other tables", FURTHER + UNSEEN, OTHER_TRIALS)
    records = pd.DataFrame(
        {"tables": tables, "table": name, "cell": cell, "with_group": with_group, **record}
        for tables, names, trials in sets
        for cell, name in product(trials, filter(protocol.study_of, names))
        for trial, with_group in product(range(trials[cell]), (True, False))
        for record in scoring.study(name, cell, trial, with_group)
    )
    return {"studies": markdown(intervals(records)), "accept": markdown(acceptance(records))}


def null():
    lines = []
    for cell in "100r", "400r":
        records = pd.DataFrame(
            {"table": name, **record}
            for name in filter(protocol.study_of, PRACTICE)
            for record in scoring.nulls(name, cell)
        )
        claims = {claim: with_error(records, claim) for claim in records.columns[1:]}
        lines.append({"Labels": f"`{cell}`", **claims})
    return {"null": markdown(lines)}


def batches():
    large = [n for n in PRACTICE + FURTHER + UNSEEN if len(load(n)[1]) >= protocol.FEWEST_ROWS]
    records = pd.DataFrame(
        {"tables": ", other tables" * (name not in PRACTICE), "table": name, "cell": cell, **record}
        for name, cell in product(large, ("100r", "400r"))
        for record in scoring.batches(name, cell, BATCH_TRIAL)
    )
    return {"batches": markdown(new_batches(records))}
