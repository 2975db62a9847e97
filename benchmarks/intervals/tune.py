"""Fit the label model's priors, with each practice table left out in turn.

    python -m benchmarks.intervals.tune [--cache DIR] [--write]

Each number is tried at its `OTHER_VALUES`, with the others held as `START` has them, and takes
the value with the least loss. `--write` saves the choices, which the benchmarks read and the
library copies. The seeds are not those of any published figure.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from benchmarks.data import PRACTICE
from benchmarks.intervals.cases import cases, try_priors
from nebc_bayes.calibration.priors import Priors

CHOICES = Path(__file__).with_name("priors.json")
ALL = "all"
TRIALS = {"5pc": 5, "100r": 4, "400r": 2, "30pc": 2, "chosen": 2, "audit": 2}
FIRST_SEED = 100
START = Priors(2.2, 2.5, 0.5, 0.75, 2.0)
OTHER_VALUES = Priors((1.8, 2.6), (2.0,), (0.7,), (0.65, 0.85), (1.5, 2.5))


def loss(results):
    """Sum over the cells: the logs of the three proper scores, and any shortfall in coverage.

    A shortfall weighs heavily, since coverage on new tables is what the intervals promise.
    """
    mean = results.groupby("cell").mean(numeric_only=True)
    scores = 5 * np.log(mean["log loss"]) + np.log(mean["count score"] * mean["hit score"])
    shortfall = (90 - mean[["count coverage", "hit coverage"]]).clip(lower=0).sum(axis=1)
    return (scores + shortfall / 10).sum()


def results_of(found, priors):
    rows = [{"table": case.name, "cell": case.cell, **try_priors(case, priors)} for case in found]
    return pd.DataFrame(rows)


def fit_priors(found):
    """Return the priors fitted to all tables, and to all but each one."""
    start = results_of(found, START)
    choices = {table: {} for table in [ALL, *start["table"].unique()]}
    for name, values in tqdm(OTHER_VALUES._asdict().items(), disable=None):
        tried = {getattr(START, name): start}
        tried |= {value: results_of(found, START._replace(**{name: value})) for value in values}
        for table, chosen in choices.items():
            losses = {value: loss(rows[rows["table"] != table]) for value, rows in tried.items()}
            chosen[name] = min(losses, key=losses.get)
    return choices


def priors_without(table):
    """Return the priors as they were fitted without this table, or with all if it is new."""
    choices = json.loads(CHOICES.read_text())
    return Priors(**choices.get(table, choices[ALL]))


def save(choices):
    lines = [f' "{table}": {json.dumps(chosen)}' for table, chosen in choices.items()]
    CHOICES.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", metavar="DIR", help="keep the fits here")
    parser.add_argument("--write", action="store_true", help=f"save the priors in {CHOICES.name}")
    arguments = parser.parse_args()
    seeds = {cell: range(FIRST_SEED, FIRST_SEED + count) for cell, count in TRIALS.items()}
    found = [case for cell in seeds for case in cases(PRACTICE, cell, seeds[cell], arguments.cache)]
    choices = fit_priors(found)
    print(Priors(**choices[ALL]))
    if arguments.write:
        save(choices)


if __name__ == "__main__":
    main()
