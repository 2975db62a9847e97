"""--batches, --among and predict --accept."""

import numpy as np
import pandas as pd

from tests.estimators.test_batches import BATCH, IS_NEW, cells

FIT = ["fit", "table.csv", "--label", "type", "--num-samples", 25]


def table(seed):
    X, y, truth = cells(seed)
    return pd.DataFrame(X.round(3)).add_prefix("pc").assign(
        site=BATCH, type=np.where(y < 0, None, y)
    ), truth


def test_labels_reach_another_batch_and_its_later_rows(run):
    table(0)[0].to_csv("table.csv", index=False)
    assert "try --batches 'site'" in run(*FIT, "--ignore", "site", "--out", "out.csv").out
    audit = "--next", "ask.csv", "--audit", 9, "--among", "site=new"
    done = run(*FIT, "--batches", "site", "--save", "model.nc", *audit)
    assert "Left out (batches of rows): 'site'" in done.out
    assert pd.read_csv("ask.csv")["site"].tolist() == ["new"] * 9
    assert "that some row has" in run(*FIT, *audit[:-1], "site=newer").err

    later, truth = table(1)
    later[IS_NEW].drop(columns="type").to_csv("later.csv", index=False)
    done = run("predict", "model.nc", "later.csv", "--out", "new.csv", "--accept", 0.9)
    answers = pd.read_csv("new.csv")
    assert f"{answers['auto_accepted'].sum()} of the 200 rows can be accepted" in done.out
    assert "Shares of the classes" in done.out
    assert answers["auto_accepted"].mean() > 0.5
    assert np.mean(answers["predicted"] == truth[IS_NEW]) > 0.97
    later.assign(site="newer").to_csv("later.csv", index=False)
    assert (
        "not seen the batch 'newer'"
        in run("predict", "model.nc", "later.csv", "--out", "x.csv").err
    )
