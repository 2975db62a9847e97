"""Votes as users have them."""

import numpy as np
import pandas as pd
import pytest

import nebc_bayes as nb
from nebc_bayes.observations.reading import read_observations

INDEX = pd.Index([f"row {n}" for n in range(12)])
WIDE = pd.DataFrame({"ann": ["cat", "dog", None] * 4, "rule": ["cat", "", "dog"] * 4}, INDEX)


def read(votes, y=None, classes=None, index=INDEX):
    found = read_observations(y, 12, index, classes=classes, votes=votes)
    return found.classes.tolist(), found.votes.sources.tolist(), found.votes.said.toarray().tolist()


def test_wide_and_long_tables_in_any_order_and_spelling_are_the_same_votes():
    long = WIDE.reset_index(names="row").melt("row", var_name="source", value_name="label")
    expected = read(WIDE)
    assert expected[:2] == (["cat", "dog"], ["ann", "rule"])
    assert np.sum(expected[2]) == 16
    assert read(WIDE[::-1]) == read(WIDE.astype("category")) == read(long) == expected
    assert read(pd.concat([long, long])) == expected
    assert read(long.assign(row=INDEX.get_indexer(long["row"])), index=None) == expected
    assert read(WIDE.assign(rule=["Cat.", " ", "**DOG**"] * 4), classes=["cat", "dog"]) == expected
    assert read(WIDE.assign(rule=["cat", "", "Dog."] + ["cat", "", "dog"] * 3), []) == expected


def test_numbers_are_one_class_however_they_are_written():
    votes = {"a": [1, 2, -1] * 4, "b": [1.0, np.nan, 2.0] * 4, "c": ["1", "2", "2.0"] * 4}
    classes, _, said = read(votes, [1, 2] + [None] * 10)
    assert classes == [1, 2]
    assert np.sum(said) == 28


@pytest.mark.parametrize("answer", ["I'm sorry, I can't help with that.", "N/A", "unsure"])
def test_a_refusal_is_reported_and_no_class_even_if_all_sources_give_it(answer):
    votes = WIDE.copy()
    votes[:4] = answer
    with pytest.warns(nb.DataWarning, match=r"8 votes name no class.*\(8\)"):
        assert read(votes)[0] == ["cat", "dog"]


def test_trusted_labels_tell_whether_another_answer_is_a_class():
    votes = pd.Series(["maybe"] * 4 + ["cat", "dog"] * 4, INDEX)
    with pytest.warns(nb.DataWarning, match="name no class.*'maybe'"):
        assert read(votes, ["cat", "dog"] * 2 + [None] * 8)[0] == ["cat", "dog"]
    with pytest.warns(nb.DataWarning, match=r"name \['maybe'\], which no trusted label does"):
        assert read(votes, [None] * 8 + ["cat", "dog"] * 2)[0] == ["cat", "dog", "maybe"]


@pytest.mark.parametrize(
    ("votes", "message"),
    [
        (WIDE.to_numpy()[:5], "a row for each of the 12 rows"),
        (WIDE.set_axis(["ann", "ann"], axis=1), "one column for each source"),
        ({"row": ["row 99"], "source": ["ann"], "label": ["cat"]}, "row 99"),
        ({"row": ["row 1"], "source": [None], "label": ["cat"]}, "needs a source"),
        (WIDE.where(WIDE == "neither"), "Neither y nor votes names a class"),
    ],
)
def test_votes_that_cannot_be_placed_are_refused(votes, message):
    with pytest.raises(ValueError, match=message):
        read(votes)
