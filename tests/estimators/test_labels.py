import numpy as np
import pandas as pd
import pytest

import nebc_bayes as nb
from nebc_bayes._labels import MAX_CLASSES
from nebc_bayes.observations.labels import encode_labels
from tests.estimators.clusters import features, labels


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        ([7, -1, 3], [3, 7]),
        ([7.0, np.nan, 3.0], [3.0, 7.0]),
        ([2**60 + 1, None, 2**60], [2**60, 2**60 + 1]),
        ([True, None, False], [False, True]),
        (["b", "", "a"], ["a", "b"]),
        (["b", "  ", "a"], ["a", "b"]),
        (["b", np.nan, "a"], ["a", "b"]),
        ([["b"], [], ["a"]], ["a", "b"]),
        (pd.Series([np.array([7]), np.array([]), (3,)]), [3, 7]),
        (['["b"]', "[]", "['a']"], ["a", "b"]),
        (['{"choices": ["b"]}', '{"choices": []}', "a"], ["a", "b"]),
        (["[5, 9]", None, "[0, 4]"], ["[0, 4]", "[5, 9]"]),
        (["CD4-", None, "CD4+"], ["CD4+", "CD4-"]),
        (np.array(["b", -1, "a"]), ["a", "b"]),
        (pd.array([True, pd.NA, False]), [False, True]),
        (pd.Series([7, None, 3], dtype="UInt8"), [3, 7]),
        (pd.Series(["b", None, "a"], dtype="string[pyarrow]"), ["a", "b"]),
        (pd.Categorical([7, None, 3]), [3, 7]),
    ],
)
def test_classes_keep_their_type_and_gaps_are_unlabelled(y, classes):
    found, codes = encode_labels(y, -1)
    assert repr(found.tolist()) == repr(classes)
    assert codes.tolist() == [1, -1, 0]


@pytest.mark.parametrize(
    ("y", "marker", "classes"),
    [
        ([1, 0, -1], 0, [-1, 1]),
        (["b", "?", "-1"], "?", ["-1", "b"]),
        ([1, "?", 0], "?", [0, 1]),
        (np.uint8([1, 255, 0]), 255, [0, 1]),
    ],
)
def test_another_marker_replaces_minus_one(y, marker, classes):
    found, codes = encode_labels(y, marker)
    assert (found.tolist(), codes.tolist()) == (classes, [1, -1, 0])


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        *((word, f'add unlabeled="{word}"') for word in ("nan", "Unknown", "<NA>", "None")),
        *((f"ash{sign}elm", "several classes in one cell") for sign in ("#", ", ", "\n", " or ")),
        ("Ash", "taken as different classes"),
    ],
)
def test_a_doubtful_class_is_pointed_out_until_it_is_declared(odd, message):
    y = ["ash", "elm", odd, None]
    with pytest.warns(nb.DataWarning, match=message):
        assert odd in encode_labels(y, -1)[0]
    assert len(encode_labels(y, -1, y[:3])[0]) == 3


def test_one_pair_in_two_orders_is_pointed_out():
    with pytest.warns(nb.DataWarning, match="'a#b' .* and 'b#a' .* different classes"):
        encode_labels(["a#b", "b#a", "c"], -1)


def test_minus_one_beside_missing_values_may_be_a_class():
    with pytest.warns(nb.DataWarning, match="If -1 is a class, pass unlabeled=None"):
        assert encode_labels([-1, 0, 1, np.nan], -1)[1].tolist() == [-1, 0, 1, -1]


def test_declared_classes_are_sorted_and_must_cover_the_labels():
    classes, codes = encode_labels(["c", None], -1, ["c", "a"])
    assert (classes.tolist(), codes.tolist()) == (["a", "c"], [1, -1])
    with pytest.raises(ValueError, match="'b', which classes does not"):
        encode_labels(["b", "c"], -1, ["c", "a"])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0.5, 1.25, 3.0], "continuous.* 0.5 are measurements"),
        ([0, "a"], r"mix types \(int, str\)"),
        (np.arange(MAX_CLASSES + 1).repeat(3), "the limit is 1,000"),
        ([f"T{n}" for n in range(30)], "looks like an identifier"),
        ([["a", "b"], ["a"], ["b"]], "If a row can have several, use MultiLabelDDD"),
        (['["a", "b"]', "a", "b"], "If a row can have several, use MultiLabelDDD"),
        ([{"value": "a"}, {"value": "b"}], "neither a name nor a list of names"),
        (np.eye(3), "1d array"),
    ],
)
def test_what_is_not_a_class_is_refused(y, message):
    with pytest.raises(ValueError, match=message):
        encode_labels(y, -1)


FRAME = pd.DataFrame(features(), [f"tree {n}" for n in range(40)], ["height", "girth"])


def test_a_data_frame_keeps_its_index_and_names():
    model = nb.HarmonicClassifier().fit(FRAME, labels("ash", "elm"))
    assert model.feature_names_in_.tolist() == ["height", "girth"]
    assert model.results().loc["tree 30", "p_elm"] == pytest.approx(1)
    assert model.results(FRAME.iloc[[30, 5]])["predicted"].to_dict() == {
        "tree 30": "elm",
        "tree 5": "ash",
    }
    with pytest.raises(ValueError, match="same order"):
        model.predict(FRAME[["girth", "height"]])


def test_labels_must_line_up_with_the_rows():
    y = pd.Series(labels(), FRAME.index)
    with pytest.raises(ValueError, match="same index in different orders"):
        nb.HarmonicClassifier().fit(FRAME, y[::-1])
    with pytest.raises(ValueError, match="40 rows and y has 39 labels"):
        nb.HarmonicClassifier().fit(FRAME, y[:-1])


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["north", "south"] * 20, "'site' holds text or dates"),
        (pd.Categorical(["north", "south"] * 20), "'site' holds text or dates"),
        (pd.date_range("2024", periods=40), "'site' holds text or dates"),
        (pd.array([1, None] * 20), "NaN in row 1, column 'site'"),
    ],
)
def test_an_unusable_column_is_named(column, message):
    with pytest.raises(ValueError, match=message):
        nb.HarmonicClassifier().fit(FRAME.assign(site=column), labels())


@pytest.mark.parametrize(
    ("shape", "limit"), [((10**7 + 1, 2), "10,000,000"), ((2, 10**5 + 1), "100,000")]
)
def test_oversized_features_are_refused(shape, limit):
    with pytest.raises(ValueError, match=f"the limit .*is {limit}"):
        nb.HarmonicClassifier().fit(np.broadcast_to(0.0, shape), [0, 1])
