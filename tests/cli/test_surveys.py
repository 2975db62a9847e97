"""--weights and --imputations."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

RNG, TRUTH = np.random.default_rng(0), np.array(["ash", "elm"] * 60)
TABLE = pd.DataFrame(
    {
        "height": RNG.normal(5 * (TRUTH == "elm")).round(2),
        "site": RNG.choice(["north", "south", ""], 120),
        "soil": RNG.choice(["clay", "sand"], 120),
        "weight": np.where(TRUTH == "elm", 1.5, 0.5) + RNG.uniform(-0.1, 0.1, 120).round(2),
        "species": np.where(np.arange(120) < 40, TRUTH, ""),
    }
)
FIT = ["fit", "table.csv", "--label", "species", "--num-samples", 25]


@pytest.mark.parametrize("tags", [[], ["--tags", ";"]])
def test_weights_reach_the_terminal_the_report_and_the_imputations(run, tags):
    TABLE.to_csv("table.csv", index=False)
    asked = "--weights", "weight", "--by", "site", "soil", "--given", "height"
    done = run(*FIT, *tags, *asked, "--imputations", "long.csv", "--report", "report.html")
    assert "Left out (weights): 'weight'" in done.out
    assert 70 < float(re.search(r"Weighted shares of all.*?elm +([\d.]+)%", done.out, re.S)[1]) < 80
    assert "(missing)" in done.out
    assert re.search("[Ww]eighted share", Path("report.html").read_text("utf-8"))
    long = pd.read_csv("long.csv").set_index([".imp", ".id"])
    assert list(long) == [
        "site",
        "soil",
        "weight",
        "height",
        *(["ash", "elm"] if tags else ["species"]),
    ]
    labels = (long["elm"].map({0: "ash", 1: "elm"}) if tags else long["species"]).unstack()
    assert labels.shape == (51, 120)
    assert labels.loc[0].count() == 40
    assert (labels[1:] == TRUTH).mean(axis=None) > 0.9


@pytest.mark.parametrize(
    ("name", "factor", "warned"), [("weight", 1, 1), ("weight", 70, 0), ("SampleWeight", 900, 1)]
)
def test_a_column_that_is_plainly_a_surveys_weight_is_pointed_out(run, name, factor, warned):
    TABLE.assign(weight=factor * TABLE["weight"] + 0.001).rename(columns={"weight": name}).to_csv(
        "table.csv"
    )
    assert run(*FIT, "--dry-run").err.count("Give it to --weights") == warned


def test_a_missing_weight_is_refused_before_the_fit(run):
    TABLE.assign(weight=TABLE["weight"][1:]).to_csv("table.csv", index=False)
    assert "--weights needs a number" in run(*FIT, "--weights", "weight", "--dry-run").err
