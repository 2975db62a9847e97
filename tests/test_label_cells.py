"""The one reader of a label's cell."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nebc_bayes._label_cells import read_cells

NAMES = st.text("abé/ ,'\"\\[]1", min_size=1, max_size=6).filter(lambda name: name == name.strip())
WRITERS = [
    list,
    np.array,
    repr,
    json.dumps,
    lambda names: str(np.array(names)),
    lambda names: {"choices": names},
    lambda names: repr({"choices": names}),
    lambda names: json.dumps({"choices": names}).replace("/", r"\/"),
]


@given(st.lists(NAMES, min_size=1, max_size=4, unique=True), st.sampled_from(WRITERS))
def test_a_list_is_the_same_however_a_program_wrote_it(names, write):
    assert read_cells([write(names)], ";")[0] == ";".join(sorted(names))
    assert read_cells([write(names[:1])])[0] == names[0]


@pytest.mark.parametrize("cell", ["[1, 27]", "[1,27]", "[ 1 27]", [27, 1], "1,27"])
def test_tags_may_be_numbers(cell):
    assert read_cells([cell], ",")[0] == "1,27"


@pytest.mark.parametrize("name", ["[0, 10]", "(0, 10]", "[other]", "(1)", "{x}", "c(x)", "list"])
def test_a_name_may_have_brackets(name):
    assert read_cells([name])[0] == name


@pytest.mark.parametrize(
    "cell",
    [
        '[{"value": "a", "user": 1}]',
        {"label": ["a"]},
        [["a", "b"]],
        'c("a", "b")',
        "[np.str_('a')]",
        '["a", "b"',
        "{a,b}",
    ],
)
def test_any_other_structure_is_refused_with_an_example(cell):
    with pytest.raises(ValueError, match=r'neither a name nor a list.*\["spam", "urgent"\]'):
        read_cells([cell], ",")


def test_a_listed_tag_is_never_split():
    with pytest.raises(ValueError, match="'red, round' has the separator ','"):
        read_cells([["red, round", "big"]], ",")
