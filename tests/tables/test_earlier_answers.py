import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nebc_bayes.tables.cells import Cells
from nebc_bayes.tables.earlier_answers import earlier_answers

RNG = np.random.default_rng(0)
LABELS = pd.Series(["ash", "elm"] * 4)
CHANCE = np.r_[[1, 0] * 4, RNG.uniform(size=22)]
OURS = pd.DataFrame(
    {
        "predicted": np.where(CHANCE > 0.5, "ash", "elm"),
        "confidence": np.maximum(CHANCE, 1 - CHANCE),
        "p_ash": CHANCE,
        "p_elm": 1 - CHANCE,
        "unreached": False,
        "far": CHANCE < 0.1,
        "prediction_set": "ash | elm",
        "lower": CHANCE / 2,
        "upper": (1 + CHANCE) / 2,
        "entropy_evidence": CHANCE / 3,
        "query_rank": np.nan,
    }
)
THEIRS = pd.DataFrame(
    {"height": RNG.normal(size=30), "p_notes": "seen", "p_value": RNG.uniform(size=30)}
)
WEAK = {"far", "lower", "upper"}


def found(frame, labels=LABELS):
    return earlier_answers(Cells(frame), labels)


@given(st.data())
def test_ours_are_found_however_they_were_moved_deleted_or_saved(data):
    kept = data.draw(st.sets(st.sampled_from(list(OURS))).filter(lambda names: names - WEAK))
    order = data.draw(st.permutations([*sorted(kept), *THEIRS]))
    frame = pd.concat([OURS, THEIRS], axis=1)[list(order)]
    if data.draw(st.booleans()):  # as a German spreadsheet saves it
        frame = frame.round(3).map(
            lambda cell: str(cell).replace(".", ",").replace("False", "FALSCH")
        )
    assert set(found(frame)) == kept


def test_a_class_that_was_renamed_since_is_found():
    frame = OURS.drop(columns="predicted")
    for renamed in ({"ash": "oak"}, {"ash": "oak", "elm": "yew"}):
        assert found(frame, LABELS.replace(renamed)) == list(frame)


def test_rows_that_were_labelled_since_do_not_hide_them():
    labels = pd.Series(["ash", "elm"] * 10)
    assert found(OURS[["predicted", "confidence"]], labels) == ["predicted", "confidence"]


def test_of_two_with_one_name_the_prefixed_is_ours():
    frame = OURS.assign(nebc_confidence=OURS["confidence"], nebc_p_ash=CHANCE)
    assert set(frame) - set(found(frame)) == {"confidence", "p_ash"}


@pytest.mark.parametrize(
    "columns",
    [
        {"predicted": ["elm", "ash"] * 15, "confidence": 0.8, "p_ash": 0.2, "p_elm": 0.8},
        {"confidence": [1, 1, 0.5] * 10},
        {"lower": CHANCE, "upper": CHANCE, "far": True},
        {"unreached": np.arange(30)},
    ],
    ids=["another model's", "a labeller's", "bounds", "counts"],
)
def test_the_users_own_columns_are_left_alone(columns):
    assert found(THEIRS.assign(**columns)) == []


def test_a_column_that_only_shares_a_name_is_kept_in_an_output():
    assert "upper" not in found(OURS.assign(upper=100 * CHANCE))
