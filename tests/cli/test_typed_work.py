"""No cell that a person typed into an output is lost by running the command again."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nebc_bayes import _cache
from tests.votes.crowds import blobs

X, CODES, _ = blobs(45, apart=3)
TRUTH = np.array(["ash", "elm", "oak"])[CODES]
TABLE = pd.DataFrame(X.round(3), columns=list("abcd")).assign(
    id=[f"T{n}" for n in range(45)],
    tree=np.where(np.arange(45) < 12, TRUTH, None),
    rule=np.where(np.arange(45) % 4, None, TRUTH),
    remark=None,
)
FIT = ["fit", "table.csv", "--label", "tree", "--num-samples", 25, "--out", "out.csv"]


def cells_of(name):
    return pd.read_csv(name, dtype=str, keep_default_na=False)


def forget():
    shutil.rmtree(_cache.user_cache_path("nebc-bayes") / "written")


@pytest.mark.parametrize(
    "flags", [["--votes", "rule", "--accept", 0.8], ["--tags", ";", "--id", "id"]]
)
def test_whatever_is_typed_anywhere_is_kept(run, flags):
    TABLE.to_csv("table.csv", index=False)
    assert run(*FIT, *flags).code == 0
    written = cells_of("out.csv")

    def is_kept(table):
        table.to_csv("out.csv", index=False)
        return "would overwrite out.csv" in run(*FIT, *flags, "--dry-run").err

    @given(st.integers(0, 44), st.sampled_from(list(written)), st.data())
    def typing(row, column, data):
        cell = data.draw(st.sampled_from(["oak", "ask again", "0.4321", "True", "False"]))
        typed = written.copy()
        typed.loc[row, column] = cell
        assert is_kept(typed) == (written.loc[row, column] != cell)

    typing()
    assert not is_kept(pd.DataFrame(written[::-1]).replace({"False": "FALSE"}))
    forget()
    assert not is_kept(written)
    for column in written:
        assert is_kept(written.assign(**{column: [*written[column][:-1], "ask again"]}))


def test_the_only_copy_of_an_answer_is_kept(run):
    TABLE.to_csv("table.csv", index=False)
    Path("ask.csv").write_text("id,tree\nT20,oak\n")
    assert run(*FIT, "--answers", "ask.csv").code == 0
    assert "holds labels that this run lacks, as in its row 22" in run(*FIT).err
    Path("ask.csv").write_text("id,tree\nT20,elm\n")  # A correction is no loss.
    assert run(*FIT, "--answers", "ask.csv", "--dry-run").code == 0
    TABLE.assign(a=TABLE["a"] + 1).to_csv("table.csv", index=False)
    assert run(*FIT, "--answers", "ask.csv", "--id", "id", "--dry-run").code == 0


def test_an_untouched_output_that_only_copies_a_table_is_replaced(run):
    TABLE.to_csv("table.csv", index=False)
    assert run(*FIT).code == 0
    TABLE.assign(a=TABLE["a"] + 1)[3:].to_csv("table.csv", index=False)
    assert run(*FIT, "--dry-run").code == 0
