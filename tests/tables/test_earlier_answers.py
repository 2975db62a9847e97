import pytest
from hypothesis import given
from hypothesis import strategies as st

from nebc_bayes.tables.earlier_answers import EARLIER_ANSWER, LIKE_AN_ANSWER, earlier_answers

CLASSES = ["ash", "elm"]
OURS = [
    *("predicted", "confidence", "p_ash", "p_elm", "unreached", "far", "prediction_set"),
    *("lower", "upper", "entropy_evidence", "query_rank"),
]
THEIRS = ["height", "p_notes", "p_value"]
TELLING = {"predicted", "p_ash", "p_elm", "entropy_evidence"}


@given(st.data())
def test_ours_are_found_however_they_were_moved_or_deleted(data):
    kept = data.draw(st.sets(st.sampled_from(OURS)).filter(lambda names: names & TELLING))
    order = data.draw(st.permutations(sorted(kept)))
    assert set(earlier_answers([*THEIRS[:2], *order, *THEIRS[2:]], CLASSES)) == kept


def test_a_class_that_was_renamed_since_is_found():
    assert earlier_answers(OURS + THEIRS, ["oak", "yew"]) == dict.fromkeys(OURS, EARLIER_ANSWER)


def test_of_two_with_one_name_the_prefixed_is_ours():
    names = [*OURS, "nebc_confidence", "nebc_p_ash"]
    assert set(names) - set(earlier_answers(names, CLASSES)) == {"confidence", "p_ash"}


def test_what_may_be_another_models_answer_is_not_replaced():
    assert earlier_answers(OURS[:4], CLASSES) == dict.fromkeys(OURS[:4], LIKE_AN_ANSWER)


@pytest.mark.parametrize(
    "names",
    [["confidence"], ["lower", "upper", "far"], ["unreached"], ["confidence", "query_rank"]],
)
def test_the_users_own_columns_are_left_alone(names):
    assert earlier_answers(THEIRS + names, CLASSES) == {}
