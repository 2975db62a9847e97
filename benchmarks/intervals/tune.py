"""Fit nebc_bayes/calibration/offset_constants.py and again with each data set left out.

    python -m benchmarks.intervals.tune

Each stage scores a Sobol sample of its own constants, with the others as they stand, and takes the
geometric mean of the best quarter. That is steadier than the best one, which mostly follows noise.
The constants that each set gets when it is left out go to left_out.json, from which the benchmark
takes them.
"""

import argparse
import json
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from scipy.stats import qmc

from benchmarks.data import PRACTICE
from benchmarks.intervals.cases import cases, try_constants
from nebc_bayes.calibration.offset_constants import CONSTANTS

LEFT_OUT = Path(__file__).with_name("left_out.json")
# Cells with their trials, the interval that is judged, and each constant's range.
STAGES = [
    (
        {"5pc": 6, "skewed": 3},
        "count",
        {
            "shift_sd": (0.5, 1.5),
            "shift_spread": (0.6, 2.0),
            "spread": (0.5, 1.0),
            "even_odds": (0.1, 1.0),
            "even_error": (0.2, 0.6),
        },
    ),
    ({"1pc": 2}, "count", {"most_spread": (1.0, 1.7)}),
    ({"30pc": 2}, "count", {"decay": (0.15, 0.6)}),
    ({"20r": 3, "100r": 3, "400r": 1}, "count", {"widening": (1, 1.5), "base_labels": (3, 100)}),
    ({"5pc": 3, "100r": 1}, "hit", {"accuracy_prior": (0.5, 8.0)}),
    ({"chosen": 2}, "hit", {"chosen_error_spread": (0.3, 1.2)}),
]
# The practice tables have few sets of images, whose classes tend to be even.
IMAGES = ["digits", "digit1", "usps", "coil"]


def constants_without(name):
    """Return the constants as fitted with this data set left out."""
    return CONSTANTS._replace(**json.loads(LEFT_OUT.read_text()).get(name, {}))


def points(ranges, power):
    """Return 2^power points that fill the ranges evenly, as logarithms."""
    sample = qmc.Sobol(len(ranges), seed=0).random_base2(power)
    return qmc.scale(sample, *np.log(list(ranges.values())).T)


def loss(table, interval):
    """Add the interval score, log loss and errors, and pay for each point of lost coverage."""
    mean = table.groupby("candidate").mean(numeric_only=True)
    tables = table[table["table"].isin(PRACTICE)]  # on images the intervals nearly always hold
    shortfall = (90 - tables.groupby("candidate")[f"{interval} coverage"].mean()).clip(lower=0)
    return (
        mean[f"{interval} score"] * (1 + 0.02 * shortfall)
        + 2 * mean["log loss"]
        - 0.03 * mean["accuracy"]
    )


def best(tried, losses, ranges):
    center = np.exp(tried[losses.nsmallest(len(tried) // 4).index].mean(axis=0))
    return dict(zip(ranges, center.round(2).tolist(), strict=True))


def score_all(case, candidates):
    return [
        {"candidate": number, "table": case.name} | try_constants(case, constants)
        for number, constants in enumerate(candidates)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--cache", help="a folder to keep the fits in; empty it if the base changes"
    )
    cache, fitted = parser.parse_args().cache, {}
    left_out = {name: {} for name in PRACTICE + IMAGES}
    for cells, interval, ranges in STAGES:
        fits = [
            case
            for cell, trials in cells.items()
            for case in cases(PRACTICE + IMAGES * (cell in ("1pc", "5pc")), cell, trials, cache)
        ]
        tried = points(ranges, min(2 + len(ranges), 6))
        changes = [dict(zip(ranges, point, strict=True)) for point in np.exp(tried)]
        candidates = [CONSTANTS._replace(**fitted | change) for change in changes]
        found = joblib.Parallel(-1)(joblib.delayed(score_all)(case, candidates) for case in fits)
        table = pd.DataFrame(row for rows in found for row in rows)
        fitted |= best(tried, loss(table, interval), ranges)
        for name, constants in left_out.items():
            constants |= best(tried, loss(table[table["table"] != name], interval), ranges)
        means = table.groupby("candidate").mean(numeric_only=True)
        print(pd.DataFrame(changes).join(means).round(3).to_string(), fitted, sep="\n", flush=True)
    lines = (f" {json.dumps(name)}: {json.dumps(values)}" for name, values in left_out.items())
    LEFT_OUT.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
