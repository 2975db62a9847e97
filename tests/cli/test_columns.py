import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from nebc_bayes import DataWarning, TableEncoder

N = np.arange(12)
SCATTERED = 100 + N * 37 % 101


def table(**columns):
    base = {"height": N * 0.37, "species": ["ash", "elm", *[""] * 10]}
    return pd.DataFrame(base | columns).to_csv(index=False)


@pytest.mark.parametrize(
    ("name", "values", "why"),
    [
        ("Tree ID", N // 2, "identifier"),
        ("treeId", SCATTERED, "identifier"),
        ("n", N + 1, "identifier"),
        ("serial no", SCATTERED, "identifier"),
        ("tag", [f"{n:05}" for n in SCATTERED], "identifier"),
        ("tag", [f"T{n}" for n in N], "identifier"),
        ("", N, "identifier"),
        ("ticket", [f"{'' if n % 4 else 'PC '}{SCATTERED[n]}" for n in N], "identifier"),
        ("seen", [f"{n + 1}:30" for n in N], "times, or dates that are not clear"),
        ("seen", [f"{n % 2 + 1}/3/2024" for n in N], "times, or dates that are not clear"),
        ("year", 2024, "constant"),
        ("site", "north", "constant"),
        ("spare", "", "empty"),
    ],
)
def test_what_is_no_measurement_is_left_out_and_said_to_be(read, name, values, why):
    head, rest = table(**{name: values}).split("\n", 1)
    data = read(f"{head},end\n" + rest.replace("\n", ",\n"), "--ignore", "end")
    assert list(data.features) == ["height"]
    assert f"Left out ({why}): {name or 'unnamed 3'!r}" in data.account()


def test_an_index_that_dask_stored_is_no_feature(read):
    rows = pd.DataFrame({"height": N * 0.37, "species": ["ash", "elm", None] * 4}, N % 6)
    rows.rename_axis("__null_dask_index__").to_parquet("t.parquet")
    assert read(None, name="t.parquet").left_out == {"index": "identifier"}


def test_a_possible_identifier_is_not_used_silently(read):
    with pytest.warns(DataWarning, match="'patient' has another whole number in nearly every row"):
        assert list(read(table(patient=SCATTERED)).features) == ["height", "patient"]
    assert list(read(table(patient=SCATTERED), "--ignore", "patient").features) == ["height"]


def test_categories_become_indicators_whatever_their_case(read):
    data = read(table(site=["North", "north ", "south", ""] * 3))
    assert data.features.iloc[:4, 1:].to_dict("list") == {
        "site=": [0, 0, 0, 1],
        "site=north": [1, 1, 0, 0],
        "site=south": [0, 0, 1, 0],
    }
    assert "Used as categories: 'site'" in data.account()


@pytest.mark.parametrize(
    ("flags", "used"),
    [
        ([], ["height", "soil"]),
        (["--features", "SOIL", "id"], ["id", "soil"]),
        (["--ignore", "height"], ["soil"]),
        (["--numeric", "id", "seen"], ["height", "id", "soil", "seen"]),
        (["--categorical", "soil"], ["height", "soil=0", "soil=1"]),
    ],
)
def test_flags_override_the_rules(read, flags, used):
    assert list(read(table(id=N, soil=N % 2, seen="1970-01-03"), *flags).features) == used


def test_only_clear_dates_become_days(read):
    dates = ["1970-01-03", "1970-01-04T13:00+01:00"] * 6
    assert set(read(table(seen=dates), "--numeric", "seen").features["seen"]) == {2, 3.5}
    with pytest.raises(ValueError, match="day and month can be confused"):
        read(table(seen="01/02/2024"), "--numeric", "seen")


def test_a_missing_number_becomes_the_median(read):
    with pytest.warns(DataWarning, match=r"Missing values in 'mass' \(3 in all"):
        data = read(table(mass=["", "NA", "#DIV/0!", *[1.5, 2.5, 90.5] * 3]))
    assert data.features["mass"].tolist()[:4] == [2.5, 2.5, 2.5, 1.5]


def test_a_wild_value_does_not_flatten_its_column(read):
    data = read(table(mass=[*N[:-1] + 0.5, 1e9], site=["a", "b"] * 6))
    expected = [np.std(N * 0.37), np.std(N[:-1]), 1, 1]
    assert data.length_scales() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--features", "species"], "cannot also be a feature"),
        (
            ["--numeric", "height", "--ignore", "height"],
            "is under ignore and numeric, which disagree",
        ),
        (["--groups", "species"], "cannot also be a feature, or have another flag's role"),
        (["--ignore", "height"], "No column can be used"),
        (["--ignore", "hieght"], "Did you mean 'height'"),
    ],
)
def test_impossible_choices_are_refused(read, flags, message):
    with pytest.raises(ValueError, match=message):
        read(table(), *flags)


def test_too_many_categories_are_refused(read):
    content = "tag,species\n" + "".join(f"T{n},{n % 2}\n" for n in range(1001))
    with pytest.raises(ValueError, match="1,001 categories; the limit is 1,000"):
        read(content, "--categorical", "tag")


def test_text_is_used_and_a_flag_makes_text_of_anything(read):
    content = table(remark=[f"leans {n} degrees" for n in N], tag=[f"oak-{n}" for n in N])
    assert "Used as text, by TF-IDF: 'remark'" in read(content).account()
    assert "tag[oak]" in read(content, "--text", "tag").features


def test_the_command_line_and_the_encoder_give_the_same_points(read):
    content = table(
        id=N,
        site=["North", "south", ""] * 4,
        seen=[f"{n + 10}/1/2024" for n in N],
        remark=[f"leans {n % 7} degrees to the {'east' if n % 2 else 'west'}" for n in N],
    )
    data = read(content)
    features = TableEncoder().fit_transform(pd.read_csv("table.csv").drop(columns="species"))
    assert list(features) == list(data.features)
    assert_allclose(data.points().toarray(), features.to_numpy(float))
    # The model divides by its length scales, and distances need no centre.
    scaled = data.features.to_numpy(float) / data.length_scales()
    assert_allclose(np.diff(scaled, axis=0), np.diff(features.to_numpy(float), axis=0), atol=1e-9)


@pytest.mark.parametrize("name", ["table.parquet", "table.csv"])
def test_a_column_of_vectors_is_one_block(read, name):
    vectors = np.random.default_rng(0).normal(size=(12, 8))
    frame = pd.DataFrame({"v": vectors.tolist(), "species": ["ash", "elm", *[None] * 10]})
    frame.to_parquet(name) if name.endswith("parquet") else frame.to_csv(name, index=False)
    data = read(None, name=name)
    assert_allclose(data.points(), vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    assert "Used as vectors: 'v'" in data.account()


def test_a_dry_run_fetches_no_model(run, read):
    read(table(remark=[f"leans {n} degrees" for n in N]))
    done = run("fit", "table.csv", "--label", "species", "--dry-run", "--embed", "./nowhere")
    assert (done.code, done.err) == (0, "")
    assert "the sentence model embeds the text" in done.out
