import pandas as pd
import pytest

from nebc_bayes import DataWarning


def table(labels):
    return "height,species\n" + "".join(f"{n}.5,{label}\n" for n, label in enumerate(labels))


def test_labels_are_text(read):
    with pytest.warns(DataWarning) as caught:
        assert read(table(["01", "1", "NA", ""])).labels.tolist() == ["01", "1", "NA", None]
    assert [str(w.message)[:4] for w in caught if w.category is DataWarning] == ["'01'", "'NA'"]


def test_a_list_of_one_item_is_a_label(read):
    pd.DataFrame({"height": [0.5, 1, 2], "species": [["ash"], [], ["elm"]]}).to_parquet("t.parquet")
    assert read(None, name="t.parquet").labels.tolist() == ["ash", None, "elm"]


def test_whole_numbers_in_a_column_with_gaps_gain_no_decimals(read):
    pd.DataFrame({"height": [0.5, 1, 2], "species": [1, None, 2]}).to_parquet("table.parquet")
    assert read(None, name="table.parquet").labels.tolist() == ["1", None, "2"]


@pytest.mark.parametrize("marker", ["-1", "?", "NA", "unknown"])
def test_a_likely_marker_is_a_class_with_a_warning_until_it_is_named(read, marker):
    content = table(["ash", marker, "elm"])
    with pytest.warns(DataWarning, match="is taken as a class.*unlabeled="):
        assert read(content).labels.tolist() == ["ash", marker, "elm"]
    assert read(content, "--unlabeled", marker).labels.tolist() == ["ash", None, "elm"]
    assert read(content, "--classes", "ash", "elm", marker).labels.count() == 3


@pytest.mark.parametrize(
    "slip", ["Silver birch", "silver_birch", "silver brich", "silver birh", "silver birch."]
)
def test_a_likely_misspelling_draws_a_warning(read, slip):
    with pytest.warns(DataWarning, match="are taken as different classes"):
        assert read(table(["silver birch", slip, "elm"])).labels.nunique() == 3


@pytest.mark.parametrize("names", [["type 1", "type 2"], ["grade A", "grade B"], ["cat", "rat"]])
def test_honest_neighbours_draw_none(read, names):
    assert read(table(names)).labels.tolist() == names


def test_many_whole_numbers_draw_a_warning_unless_they_number_the_classes(read):
    assert read(table([*range(50)] * 3)).labels.nunique() == 50
    with pytest.warns(DataWarning, match="If they are a measurement"):
        read(table([*range(20, 70)] * 3))


@pytest.mark.parametrize(
    ("labels", "flags", "message"),
    [
        ([n * 0.37 for n in range(30)], [], "looks like a continuous measurement"),
        ([f"T{n}" for n in range(30)], [], "looks like an identifier"),
        ([*range(1001)] * 3, [], "1,001 classes; the limit is 1,000"),
        (["", ""], [], "has no labels"),
        (["ash", ""], [], "only one class, 'ash'"),
        (["ash", "oak"], ["--classes", "ash", "elm"], "'oak', which classes does not"),
    ],
)
def test_what_cannot_be_the_labels_is_refused(read, labels, flags, message):
    with pytest.raises(ValueError, match=message):
        read(table(labels), *flags)
