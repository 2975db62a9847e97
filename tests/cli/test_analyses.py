"""--by, --accept, and the shares that `predict` prints."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

import nebc_bayes as nb


def table(seed, share):
    rng = np.random.default_rng(seed)
    north = np.arange(300) % 2 == 0
    elm = rng.random(300) < np.where(north, share, share / 3)
    frame = pd.DataFrame(rng.normal(size=(300, 2)) + np.outer(elm, [3, 0]), columns=["a", "b"])
    frame["site"] = np.where(north, "north", "$south$")
    return frame.assign(species=np.where(elm, "elm", "ash"))


def test_groups_accepted_rows_and_a_new_batch(run):
    trees, later = table(0, 0.6), table(1, 0.2)
    trees["species"] = trees.species.where(np.random.default_rng(2).random(300) < 0.3)
    trees.assign(accepted=1).to_csv("trees.csv", index=False)
    later.drop(columns="species").to_csv("later.csv", index=False)
    flags = ["--label", "species", "--ignore", "site", "--num-samples", 50, "--accept", 0.9]
    files = ["--out", "out.csv", "--save", "model.nc", "--report", "report.html"]
    fitted = run("fit", "trees.csv", *flags, "--by", "site", *files)
    assert (fitted.code, fitted.err) == (0, "")

    model, out = nb.load("model.nc"), pd.read_csv("out.csv")
    shares = model.posterior_.class_shares(by=trees.site.to_numpy(), versus="$south$")
    assert re.search(r"elm +{:.1%} +{:.1%} +{:.1%}".format(*shares.iloc[1]), fitted.out)
    assert "Shares by group" in Path("report.html").read_text("utf-8")
    assert out.auto_accepted.tolist() == model.accept(0.9).tolist()
    assert f"{out.auto_accepted.sum()} of the {trees.species.isna().sum()} unlabelled" in fitted.out
    assert out.accepted.eq(1).all()

    whole = run("predict", "model.nc", "later.csv", "--out", "whole.csv")
    mean, lower, upper = map(float, re.search(r"elm +(\S+)% +(\S+)% +(\S+)%", whole.out).groups())
    assert abs(mean - 100 * later.species.eq("elm").mean()) < upper - lower < 15
    later.assign(b=later.b + 9).drop(columns="species").to_csv("odd.csv", index=False)
    odd = run("predict", "model.nc", "odd.csv", "--out", "odd-out.csv", "--stream")
    assert "more than its classes' shares" in odd.err
