"""Fit nebc_bayes/shares/constants.py and again with each data set left out.

    python -m benchmarks.intervals.tune

Each stage searches a grid for its own constants, with the others as they stand. The constants
that each set gets when it is left out go to left_out.json, from which the benchmark takes them.
"""

import argparse
import itertools
import json
from pathlib import Path

import pandas as pd

from benchmarks.data import PRACTICE
from benchmarks.intervals.cases import cases, try_constants
from nebc_bayes.shares.constants import CONSTANTS

LEFT_OUT = Path(__file__).with_name("left_out.json")
# Cells with their trials, the interval that is judged, and the grid.
STAGES = [
    ({"5pc": 3}, "count", {"em_steps": [4.0, 8.0], "even_error": [0.3, 0.4]}),
    (
        {"5pc": 3},
        "count",
        {"em_spread": [0.6, 1.0], "spread": [0.55, 0.65], "even_odds": [0.25, 0.5]},
    ),
    ({"1pc": 1}, "count", {"most_spread": [1.0, 1.4, 2.0]}),
    ({"30pc": 1}, "count", {"decay": [0.3, 0.45, 0.6]}),
    (
        {"100r": 3, "400r": 1},
        "count",
        {"widening": [1.12, 1.25]},
    ),
    ({"5pc": 3, "100r": 1}, "hit", {"accuracy_prior": [2.0, 6.0, 12.0]}),
    ({"chosen": 2}, "hit", {"chosen_error_spread": [0.4, 0.6]}),
]
# The practice tables have few sets of images, whose classes tend to be even.
IMAGES = ["digits", "digit1", "usps", "coil"]


def constants_without(name):
    """Return the constants as fitted with this data set left out."""
    return CONSTANTS._replace(**json.loads(LEFT_OUT.read_text()).get(name, {}))


def best(table, interval):
    """Minimise the interval score, log loss and errors, and pay for each point of lost coverage."""
    mean = table.groupby("candidate").mean(numeric_only=True)
    tables = table[table["table"].isin(PRACTICE)]  # on images the intervals nearly always hold
    shortfall = (90 - tables.groupby("candidate")[f"{interval} coverage"].mean()).clip(lower=0)
    return (
        mean[f"{interval} score"] * (1 + 0.02 * shortfall)
        + 2 * mean["log loss"]
        - 0.03 * mean["accuracy"]
    ).idxmin()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--cache", help="a folder to keep the fits in; empty it if the base changes"
    )
    cache, fitted, left_out = (
        parser.parse_args().cache,
        {},
        {name: {} for name in PRACTICE + IMAGES},
    )
    for cells, interval, grid in STAGES:
        fits = [
            case
            for cell, trials in cells.items()
            for case in cases(PRACTICE + IMAGES * (cell in ("1pc", "5pc")), cell, trials, cache)
        ]
        candidates = [dict(zip(grid, v, strict=True)) for v in itertools.product(*grid.values())]
        table = pd.DataFrame(
            {"candidate": number, "table": case.name}
            | try_constants(case, CONSTANTS._replace(**fitted | candidate))
            for number, candidate in enumerate(candidates)
            for case in fits
        )
        fitted |= candidates[best(table, interval)]
        for name, constants in left_out.items():
            constants |= candidates[best(table[table["table"] != name], interval)]
        means = table.groupby("candidate").mean(numeric_only=True).round(3)
        print(pd.DataFrame(candidates).join(means).to_string(), fitted, sep="\n", flush=True)
    lines = (f" {json.dumps(name)}: {json.dumps(values)}" for name, values in left_out.items())
    LEFT_OUT.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
