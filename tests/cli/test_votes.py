"""--votes, --prior-proba and --labellers."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.votes.crowds import blobs, noisy

X, CODES, RNG = blobs(90, apart=1.5)
NAMES = np.array(["ash", "elm", "oak"])
TRUTH, TABLE = NAMES[CODES], pd.DataFrame(X.round(3), columns=list("abcd"))
FIT = ["fit", "table.csv", "--label", "tree", "--num-samples", 25]


def right(name):
    return np.mean(pd.read_csv(name)["predicted"] == TRUTH)


def test_votes_go_from_no_label_through_an_audit_to_new_rows(run):
    table = TABLE.assign(**{name: NAMES[noisy(CODES, 0.85, RNG)] for name in ("rule", "gpt")})
    table.loc[:2, "gpt"], table.loc[3:5, "rule"] = "I cannot say", "?"
    table.to_csv("table.csv", index=False)
    fit = [*FIT, "--votes", "rule", "GPT", "--unlabeled", "?"]
    start = run(*fit, "--next", "audit.csv", "--audit", 20)
    assert "No label is trusted" in start.out
    assert "3 votes name no class" in start.err
    asked = pd.read_csv("audit.csv")
    assert not {"rule", "gpt"} & {*asked}
    answers = asked["a"].map(dict(zip(TABLE["a"], TRUTH, strict=True)))
    asked.assign(tree=answers).to_csv("audit.csv", index=False)
    files = "--out", "out.csv", "--report", "report.html", "--save", "model.nc"
    done = run(*fit, "--answers", "audit.csv", *files)
    assert "picked at random" in done.out
    assert "gpt: " in done.out
    assert right("out.csv") > 0.88
    assert "Sources of votes" in Path("report.html").read_text("utf-8")

    voted = table.assign(**dict.fromkeys("abcd", 0.4)).rename(columns=str.title)
    voted.to_csv("voted.csv", index=False)
    table[list("abcd")].to_csv("plain.csv", index=False)
    for name in "voted", "plain":
        assert not run("predict", "model.nc", f"{name}.csv", "--out", f"{name}-out.csv").code
        assert right(f"{name}-out.csv") > 0.7


def test_labellers_may_disagree_and_are_asked_again(run):
    TABLE.to_csv("table.csv", index=False)
    run(*FIT, "--next", "ask.csv", "--batch", 30)
    asked = pd.read_csv("ask.csv")
    codes = asked["a"].map(dict(zip(TABLE["a"], CODES, strict=True))).to_numpy()
    bob = np.where(np.arange(30) < 6, (codes + 1) % 3, codes)
    for name, said, rows in (
        ("a1", codes, slice(15)),
        ("a2", codes, slice(15, 30)),
        ("bob", bob, slice(30)),
    ):
        asked.assign(tree=NAMES[said])[rows].to_csv(f"{name}.csv", index=False)
    fit = [*FIT, "--answers", "ann=a1.csv", "ann=a2.csv", "bob.csv"]
    assert "add --labellers" in run(*fit).err
    assert "an input" in run(*fit, "--labellers", "--next", "a1.csv").err

    done = run(*fit, "--labellers", "--next", "again.csv", "--disputed")
    assert "ann: " in done.out
    assert "agree 80% of the time" in done.out
    assert "6 rows are" in done.out
    assert {*pd.read_csv("again.csv")["a"]} == {*asked["a"][:6]}
    run(*fit, "--labellers", "--next", "more.csv")
    assert not {*pd.read_csv("more.csv")["a"]} & {*asked["a"]}


def test_another_models_probabilities_serve_the_fit_and_every_later_row(run):
    probs = {f"{name} score": 0.1 + 0.7 * (name == TRUTH) for name in NAMES[::-1]}
    table = TABLE.assign(tree=np.where(np.arange(90) % 6, None, TRUTH), **probs)
    table.to_csv("table.csv", index=False)
    flags = "--prior-proba", *probs
    run(*FIT, *flags, "--sample", 50, "--out", "out.csv", "--save", "model.nc")
    predict = "predict", "model.nc", "table.csv", "--out", "new.csv"
    assert "fitted with --prior-proba" in run(*predict).err
    run(*predict, *flags)
    assert right("out.csv") > 0.95
    assert right("new.csv") > 0.95


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--votes", "tree"], "both labels and votes"), (["--disputed"], "needs a file")],
)
def test_flags_that_contradict_are_refused(run, flags, message):
    TABLE.assign(tree=TRUTH).to_csv("table.csv", index=False)
    assert message in run(*FIT, *flags, "--out", "out.csv").err
