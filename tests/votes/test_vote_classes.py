"""Which class a vote names, and which answers are classes."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

import nebc_bayes as nb
from nebc_bayes.observations.reading import read_observations

SIZE = 120


def votes_on(*names, sources=3):
    """Return the true classes, and sources that are right nine times in ten."""
    names, rng = np.array(names, object), np.random.default_rng(0)
    errors = (rng.random((SIZE, sources)) < 0.1) * rng.integers(1, len(names), (SIZE, sources))
    votes = names[(np.arange(SIZE)[:, None] + errors) % len(names)]
    return np.resize(names, SIZE), pd.DataFrame(votes).add_prefix("m")


def read(votes, y=None, **options):
    found = read_observations(y, SIZE, None, votes=votes, **options)
    return found.classes.tolist(), found.votes.said.toarray().tolist()


@pytest.mark.parametrize(
    "names", [("A", "A*", "B"), ("AA", "Aa", "aa"), ("C", "C#", "C++"), ("1.1", "1.10", "2")]
)
@pytest.mark.filterwarnings("ignore:.*are taken as different classes")
def test_names_that_could_be_meant_as_different_are_never_merged(names):
    truth, votes = votes_on(*names)
    plain = votes.replace(dict(zip(names, "xyz", strict=True)))
    for options in {}, {"classes": names}, {"y": np.where(np.arange(SIZE) < 2, truth, None)}:
        with pytest.warns(nb.DataWarning) if "y" in options else nullcontext():
            assert read(votes, **options) == ([*names], read(plain)[1])


@pytest.mark.parametrize(
    "wrap",
    ["Category: {}", "**Label:** {}", "The answer is {}.", "<answer>{}</answer>", "“{}”", "['{}']"],
)
@pytest.mark.parametrize("every", [1, 3])
def test_a_wrapped_answer_is_that_answer(wrap, every):
    votes = votes_on("account", "billing", "delivery")[1]
    wrapped = votes["m0"].mask(votes.index % every == 0, votes["m0"].map(wrap.format))
    shouted = votes["m1"].mask(votes.index % 2 == 0, votes["m1"].str.upper())
    assert read(votes.assign(m0=wrapped, m1=shouted)) == read(votes)
    assert read(wrapped.to_frame())[1] == read(votes[["m0"]])[1]


@pytest.mark.parametrize("no", [0, -1])
def test_truth_values_are_votes_for_two_numbered_classes(no):
    truth, votes = votes_on(no, 1)
    worded = {
        "m0": votes["m0"] == 1,
        "m1": votes["m1"].map({no: "No.", 1: "+1"}),
        "m2": votes["m2"],
    }
    expected = read(votes, unlabeled=None)
    assert expected[0] == [no, 1]
    assert read(pd.DataFrame(worded), unlabeled=None)[1] == expected[1]
    y = np.where(np.arange(SIZE) < 9, truth, None)
    assert read(pd.DataFrame(worded), y, unlabeled=None) == expected


def test_signed_votes_under_the_default_marker_are_explained():
    with pytest.raises(ValueError, match="only the class 1, as -1 means none.*unlabeled=None"):
        read(votes_on(-1, 1)[1])


def test_minus_one_beside_zero_is_a_rules_silence():
    votes = votes_on(-1, 0, 1)[1]
    with pytest.warns(nb.DataWarning, match="name no class.*'-1'"):
        assert read(votes, unlabeled=None) == read(votes)


def test_unknown_is_a_class_only_if_the_sources_agree_on_it():
    with pytest.warns(nb.DataWarning, match="'unknown' is taken as a class"):
        assert read(votes_on("ash", "elm", "unknown")[1])[0] == ["ash", "elm", "unknown"]
    votes = votes_on("ash", "elm")[1]
    with pytest.warns(nb.DataWarning, match="name no class.*'unknown'"):
        found = read(votes.mask(np.random.default_rng(1).random(votes.shape) < 0.4, "unknown"))
    assert found[0] == ["ash", "elm"]


@pytest.mark.parametrize(
    ("answer", "sources", "message"),
    [
        ("NO_LABEL", 1, "name no class.*NO_LABEL"),
        ("API_ERROR", 1, "'API_ERROR' may be a tool's word"),
        ("probably ash", 1, "'probably ash' contains 'ash'"),
        ("oak", 2, "only 'm0' gives 'oak'"),
    ],
)
def test_a_doubtful_answer_is_dropped_or_questioned(answer, sources, message):
    votes = votes_on("ash", "elm", sources=sources)[1]
    votes.loc[:20, "m0"] = answer
    with pytest.warns(nb.DataWarning, match=message):
        read(votes)


def test_a_source_has_one_vote_on_a_row():
    answers = ["ash", "elm", "ash", "ash", "elm"]
    lines = pd.DataFrame({"task": [0, 0, 0, 1, 1], "worker": "model", "label": answers})
    assert np.array(read(lines, classes=["ash", "elm"])[1])[:2, :2].tolist() == [[1, 0], [0.5, 0.5]]


def test_what_is_no_table_of_votes_is_refused():
    truth, votes = votes_on("ash", "elm")
    with pytest.raises(ValueError, match="'m1' look like probabilities.*prior_proba"):
        read(votes.assign(m1=np.linspace(0, 1, SIZE)), classes=["ash", "elm"])
    long = {"item": range(SIZE), "annotator": ["u1", "u2", "u3"] * 40, "answer": truth}
    with pytest.raises(ValueError, match="seems to name rows or people.*'source'"):
        read(pd.DataFrame(long))
    assert read(votes.rename(columns={"m0": "annotator"})) == read(votes)
