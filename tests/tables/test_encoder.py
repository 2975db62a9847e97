import datetime
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale

from nebc_bayes import DataWarning, DDDClassifier, TableEncoder
from nebc_bayes.tables.blocks import marked_blocks

N = np.arange(40)
SCATTERED = 10_000 + N * 7_919 % 9_973
FIRST, LAST = (
    ["Ada", "Bo", "Cy", "Di", "Ed"],
    ["Fox", "Gray", "Hill", "Ito", "Jay", "Kim", "Li", "Wu"],
)
PEOPLE = [f"{FIRST[n % 5]} {LAST[n % 8]}" for n in N]
DAYS = pd.date_range("2024-01-01", periods=40)


def table(**columns):
    return pd.DataFrame({"height": N * 0.37} | columns)


@pytest.mark.parametrize(
    ("name", "values", "treatment"),
    [
        ("a", N % 3 == 0, "categories"),
        ("a", pd.Categorical(N % 3), "categories"),
        ("a", pd.array(N % 3, "Int64"), "numbers"),
        ("a", [f"{n},5 €" for n in N], "numbers"),
        ("a", pd.to_timedelta(N % 7, "h"), "numbers"),
        ("doors", ["2", "3", "4", "5more"] * 10, "categories"),
        ("a", DAYS, "dates, in days"),
        ("a", [f"the tree leans {n} degrees" for n in N], "text, by TF-IDF"),
        ("a", [f"12 May: saw {n} nests in it" for n in N], "text, by TF-IDF"),
        ("a", [f"Senior Data Engineer, Team {n}" for n in N], "text, by TF-IDF"),
        ("a", [f"这棵树向东倾斜{n}度" for n in N], "text, by TF-IDF"),
        ("a", [[n, 1.5] for n in N], "coordinates"),
        ("a", [np.arange(8.0) + n for n in N], "vectors"),
        ("a", PEOPLE, "left out (identifier)"),
        ("Name", [f"{name}, Mr. Owen" for name in PEOPLE], "left out (identifier)"),
        ("a", [f"user{n}@example.org" for n in N], "left out (identifier)"),
        ("a", [f"lib-tree-utils{n}" for n in N], "left out (identifier)"),
        ("a", [f"{'' if n % 4 else 'PC '}{SCATTERED[n]}" for n in N], "left out (identifier)"),
        ("a", [f"{'' if n else 'C'}{SCATTERED[n]}" for n in N], "left out (identifier)"),
        ("a", [f"{SCATTERED[n]}{'' if n % 9 else '-1234'}" for n in N], "left out (identifier)"),
        ("a", [f"{n % 14}{'' if n % 7 else 'B'}" for n in N], "categories"),
        ("a", [[1] * (n + 1) for n in N], "left out (records, or lists that are not vectors"),
        ("a", [{"x": n} for n in N], "left out (records"),
        ("a", [datetime.time(n % 24) for n in N], "left out (times"),
        ("a", None, "left out (empty)"),
        ("a", "[]", "left out (empty)"),
        ("a", ["1", ""] * 20, "categories"),
        ("a", [1.0, np.nan] * 20, "categories"),
        ("a", ["2024-01-01", ""] * 20, "categories"),
        ("a", ["AA", "Aa", "aa", "aa"] * 10, "categories, in which letter case counts"),
        ("a", ["AaBb", "aabb", "AABB", "ccdd"] * 10, "categories, in which letter case counts"),
        ("a", ["02139", "10001", "94110", "00501"] * 10, "categories"),
        ("zip code", [2139, 10001, 94110, 501] * 10, "categories"),
        ("a", ["1", "2", "2-", "3-"] * 10, "categories"),
        ("a", [f"{n % 6 + 1}{'+- '[n // 14]}" for n in N], "categories"),
        ("a", [f"{n * 7.5}{'-' * (n % 2)}" for n in N], "numbers"),
        ("a", [f"{50 + 0.3 * n:.1f} kg" for n in N], "numbers in kg"),
        ("a", [f"{n}°C" for n in N], "numbers in °C"),
        ("a", [f"{n % 9},5 mg/dl" for n in N], "numbers in mg/dl"),
        ("a", ["1A", "2A", "3A", "4A"] * 10, "categories"),
        ("a", [f"{n / 8:.2f}V" for n in N], "numbers in V"),
        ("a", pd.cut(N, 3), "categories"),
        ("a", ["10-19", "20-29"] * 20, "categories"),
        ("a", [f"Market {n % 4}" for n in N], "categories"),
        ("a", DAYS.strftime("%b %d"), "left out (times"),
        ("a", DAYS.strftime("%d/%m/%y"), "left out (times"),
        ("a", ["1 year", "2 years"] * 20, "categories"),
        ("a", [f"T{n % 30}" for n in N], "left out (too many categories)"),
        ("a", DAYS.strftime("%Y/%m/%d %I:%M:%S %p GMT-3"), "dates"),
    ],
)
def test_each_column_is_told_for_what_it_is(name, values, treatment):
    assert TableEncoder().fit(table(**{name: values})).columns_[name].startswith(treatment)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([f"{n}.5 kg" if n % 2 else f"{n}00 g" for n in N], "in several units"),
        ([f"{100 + n}/{60 + n % 7}" for n in N], "several to a cell"),
        ([f"52.{n}, 13.{n}" for n in N], "several to a cell"),
        ([f"my photos/tree {n}.JPG" for n in N], "image files.*name it under images"),
        ([f"{n % 30:05}" for n in N], "codes with too many.*categorical"),
    ],
)
def test_a_column_that_a_user_would_miss_is_left_out_with_a_warning(values, message):
    with pytest.warns(DataWarning, match=message):
        assert list(TableEncoder().fit_transform(table(a=values))) == ["height"]
    assert list(TableEncoder(ignore="a").fit_transform(table(a=values))) == ["height"]


def test_letters_that_lose_their_case_are_pointed_out():
    with pytest.warns(DataWarning, match="'M', 'm', and a capital"):
        assert len(TableEncoder().fit(table(a=[*"MmFF"] * 10)).rules_[1].categories) == 2
    with pytest.warns(DataWarning, match="'NY', 'ny', and a capital"):
        TableEncoder().fit(table(a=["NY", "ny", "CA", "CA"] * 10))


def test_a_unit_is_fixed_by_the_fit():
    encoder = TableEncoder(standardize=False).fit(pd.DataFrame({"a": ["1.5 kg", "2kg", "3"]}))
    assert encoder.transform(pd.DataFrame({"a": ["4 kg", 5]}))["a"].tolist() == [4, 5]
    with pytest.raises(ValueError, match="'4 lb' .* not a finite number in kg"):
        encoder.transform(pd.DataFrame({"a": ["4 lb"]}))


@pytest.mark.parametrize("slips", [["about 30000"], ["1O500"], ["12 kg", "15 kg"], ["<5", ">9"]])
def test_a_measurement_with_slips_is_not_taken_for_codes(slips):
    with pytest.raises(ValueError, match=f"'{slips[0]}' in row 0 of column 'mass'"):
        TableEncoder().fit(table(mass=[*slips, *map(str, SCATTERED[len(slips) :])]))


def test_numbers_become_z_scores_and_words_indicators():
    frame = table(site=["a", "b"] * 20).set_axis(N[::-1] // 2)
    features = TableEncoder().fit_transform(frame)
    assert_allclose(features, np.c_[scale(frame["height"]), pd.get_dummies(frame["site"])])
    assert features.index.equals(frame.index)
    assert_allclose(TableEncoder(standardize=False).fit_transform(frame)["height"], frame["height"])


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y %H:%M", "%d %b %Y", "%B %d, %Y", "%d%b%Y"]
    + ["%Y/%m/%d", "%a %d/%m/%Y", "%H:%M %m/%d/%Y", "%Y-%m-%d %H:%M WIB"],
)
def test_dates_mean_the_same_in_any_clear_form(form):
    encoder = TableEncoder(standardize=False)
    frame = pd.DataFrame({"seen": DAYS.strftime(form)})
    assert encoder.fit_transform(frame)["seen"].tolist() == (19_723 + N).tolist()
    # Alone, the second of January would not show its order.
    assert encoder.transform(frame[1:2])["seen"].tolist() == [19_724]


@pytest.mark.parametrize(
    ("stamp", "hours"),
    [
        ("1970/01/02 03:00:00 PM GMT-3", 18),
        ("1970/01/02 3:00 PM GMT+5:30", 9.5),
        ("Fri Jan 02 1970 15:00:00 GMT+0100 (Central European Standard Time)", 14),
        ("Fri Jan 02 15:00:00 +0200 1970", 13),
        ("January 2nd, 1970 at 3:00 PM EST", 15),
        ("1970-01-02T15:00:00-01:00", 16),
        ("1970-01-02 15:00:00 UTC", 15),
    ],
)
def test_a_time_stamp_keeps_its_offset_to_itself(stamp, hours):
    frame = pd.DataFrame({"seen": [stamp, "1970-01-01 00:00"]})
    found = TableEncoder(standardize=False).fit_transform(frame)["seen"]
    assert_allclose(24 * found, [24 + hours, 0], atol=1e-6)


def test_a_date_of_unknown_order_is_refused_in_new_rows():
    encoder = TableEncoder().fit(pd.DataFrame({"seen": DAYS}))
    with pytest.raises(ValueError, match="day and month can be confused"):
        encoder.transform(pd.DataFrame({"seen": ["01/02/2024"]}))


def test_gaps_take_the_fitted_median():
    encoder = TableEncoder(standardize=False).fit(table(seen=DAYS))
    with pytest.warns(DataWarning, match=r"'height', 'seen' \(2 in all"):
        features = encoder.transform(pd.DataFrame({"height": [None], "seen": [pd.NaT]}))
    assert_allclose(features, [[19.5 * 0.37, 19_723 + 19.5]])


MIXED = table(
    site=["a", "b", None, "c"] * 10,
    seen=DAYS,
    note=[f"leans {n} degrees {'east' if n % 3 else 'west'}" if n % 9 else None for n in N],
    v=[np.arange(6.0) - n if n % 7 else None for n in N],
)
FITTED = TableEncoder().fit(MIXED)
FEATURES = FITTED.transform(MIXED).to_numpy(float)


@given(st.lists(st.integers(0, 39), min_size=1, max_size=5), st.permutations(list(MIXED)))
def test_a_row_has_the_same_features_in_any_company_and_order(rows, columns):
    features = FITTED.transform(MIXED.iloc[rows][columns].assign(extra="x"))
    assert_allclose(features.to_numpy(float), FEATURES[rows])


def test_texts_and_vectors_have_length_1_even_when_missing():
    assert list(FITTED.vector_columns_) == ["note", "v"]
    for name, (start, stop) in FITTED.vector_columns_.items():
        assert_allclose(np.linalg.norm(FEATURES[:, start:stop], axis=1), 1)
        assert all(n.startswith(f"{name}[") for n in FITTED.get_feature_names_out()[start:stop])


def test_the_classifier_is_told_which_features_belong_together():
    features = FITTED.transform(MIXED)
    assert marked_blocks(features[:20]) == FITTED.vector_columns_
    moved = marked_blocks(features.drop(columns=["height", "v[3]"]))
    assert moved == {"note": tuple(edge - 1 for edge in FITTED.vector_columns_["note"])}
    model = make_pipeline(TableEncoder(), DDDClassifier()).fit(MIXED, N // 20)
    assert {"text: note", "text: v"} <= set(model[-1].base_weights_.index)


def test_it_is_cloned_and_pickled_like_any_transformer():
    assert_allclose(clone(FITTED).fit_transform(MIXED).to_numpy(float), FEATURES)
    assert_allclose(pickle.loads(pickle.dumps(FITTED)).transform(MIXED).to_numpy(float), FEATURES)


def test_a_long_tail_is_shortened_only_beside_text():
    frame = MIXED.assign(size=1.5**N + 0.5)
    assert TableEncoder().fit(frame).columns_["size"] == "numbers, on a logarithmic scale"
    assert TableEncoder(features="size").fit(frame).columns_["size"] == "numbers"


def test_arrays_and_numbered_columns_are_taken():
    rows = np.array([[0.5, "a"], [1.5, "b"], [4.0, "a"]], dtype=object)
    assert list(TableEncoder().fit(rows).transform(rows)) == ["0", "1=a", "1=b"]
    assert list(TableEncoder(ignore=[1]).fit_transform(pd.DataFrame(rows))) == ["0"]


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: TableEncoder(text="hieght").fit(table()), "Did you mean 'height'"),
        (lambda: TableEncoder(ignore="height").fit(table()), "No column can be used"),
        (lambda: TableEncoder(decimal=";").fit(table()), "decimal"),
        (lambda: TableEncoder().fit(table()[["height", "height"]]), "More than one column"),
        (lambda: TableEncoder().fit(table()[:0]), "Give it rows"),
        (lambda: TableEncoder().fit(table(), [0, 1]), "40 rows and y has 2"),
        (lambda: DDDClassifier().fit(MIXED, N % 2), r"'site' .* nb.TableEncoder\(\)"),
        (lambda: DDDClassifier().fit(MIXED[["v"]], N % 2), r"'v' .* nb.TableEncoder\(\)"),
        (lambda: TableEncoder().fit(table(z=1j * N)), "Complex data not supported: split 'z'"),
        (lambda: FITTED.transform(table()), "X lacks 'site'"),
        (lambda: FITTED.transform(MIXED.assign(v=[[1, 2]] * 40)), "row 0 .* list of 6 finite"),
    ],
)
def test_bad_input_is_refused_with_its_cause(act, message):
    with pytest.raises(ValueError, match=message):
        act()


LABELS = np.where(N < 30, N % 3, -1)


@pytest.mark.parametrize(
    "copy",
    [
        np.array(["x", "y", "z"])[np.where(N < 2, 2, N % 3)],
        10 * (N % 3),
    ],
    ids=["with two errors", "as codes"],
)
def test_a_near_copy_of_the_label_draws_a_warning(copy):
    with pytest.warns(DataWarning, match="'old' is nearly a copy of the label"):
        TableEncoder().fit(table(old=copy), LABELS)


FEW = np.where(N < 12, N % 2, -1)


@pytest.mark.parametrize(
    "column",
    [
        DAYS.where(N < 12),
        np.where(N < 4, "hard to say", ""),
        np.where(N < 12, 1.5 + N, 0),
        np.where(N < 13, "Ada", None),
        np.where((N < 10) | (N == 30), N / 8, np.nan),
        [np.ones(6) + n if n < 12 else None for n in N],
    ],
    ids=["time stamp", "remark", "seconds taken", "with a skipped row", "with gaps too", "vector"],
)
@pytest.mark.parametrize("y", [FEW, np.array(["a", "b", "Unknown"])[FEW]], ids=["-1", "Unknown"])
def test_a_column_that_labelling_filled_in_is_left_out_unless_it_is_asked_for(column, y):
    with pytest.warns(DataWarning, match="'tool' is left out .filled in on the labelled rows"):
        assert list(TableEncoder().fit_transform(table(tool=column), y)) == ["height"]
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # of the gaps
        assert TableEncoder(features="tool").fit(table(tool=column), y).rules_[0].column == "tool"


@pytest.mark.parametrize(
    ("column", "labels"),
    [
        (N % 3 + N / 100, LABELS),
        (np.array(["x", "y", "z"])[N % 3], np.where(N < 6, N % 3, -1)),
        (np.array(["x", "y", "z"])[np.where(N < 12, 0, N % 3)], LABELS),
        (np.array(["x", "y"])[N % 2], np.where(N == 0, 1, 0)),
        (np.where(N == 3, "x", ""), FEW),
        (np.where((N < 5) | (N == 30), "x", ""), FEW),
    ],
    ids=["a measurement", "too few labels", "only related", "one class nearly throughout"]
    + ["a rare tick", "a tick of a rare class"],
)
def test_an_honest_column_draws_none(column, labels):
    assert "left out" not in TableEncoder().fit(table(old=column), labels).columns_["old"]


@pytest.mark.parametrize(
    ("y", "unit"), [(N // 20, 1), (N % 2, 5), (None, 5), (np.where(N % 19, -1, N // 20), 5)]
)
def test_text_leads_unless_the_labels_clearly_follow_the_other_columns(y, unit):
    frame = table(note=[f"tree {n} leans {'east' if n % 2 else 'west'}" for n in N])
    heights = TableEncoder().fit_transform(frame, y)["height"].to_numpy(float)
    assert_allclose(heights, scale(frame["height"]) / unit)


def test_half_width_katakana_is_text():
    words = ["ｶｰﾄﾞｶﾞﾂｶｴﾏｾﾝ", "ﾆﾓﾂｶﾞﾄﾄﾞｷﾏｾﾝ", "ﾊﾟｽﾜｰﾄﾞｦﾜｽﾚﾀ", "ｾｲｷｭｳｶﾞﾁｶﾞｳ", "ﾍﾝﾋﾟﾝｼﾀｲ"]
    table = pd.DataFrame({"note": [first + second for first in words for second in words]})
    assert TableEncoder().fit(table).rules_[0].kind == "words"
