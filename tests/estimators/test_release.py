"""What commits 18a29da, c847fe1 and a9e975e stored. Never replace these files."""

import json
import re

import numpy as np
import pytest
import xarray as xr

import nebc_bayes as nb
from nebc_bayes.samplers import driver
from nebc_bayes.storage import tags
from tests.data.format1.make import CASES, FOLDER, answers
from tests.data.format2 import make as format2
from tests.data.format2 import make_kinds
from tests.data.format3 import make as format3

pytestmark = [
    pytest.mark.interchange,
    pytest.mark.usefixtures("quick_compilation"),
    pytest.mark.filterwarnings(
        "ignore::nebc_bayes.DataWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
    ),
]
EXPECTED = dict(np.load(FOLDER / "answers.npz"))


def widened(lower, upper, confidence):
    """The releases' bounds now take in the confidence of each row that has no label."""
    unlabelled = confidence < 1
    return np.minimum(lower, confidence), np.maximum(upper, confidence * unlabelled)


def assert_released_answers(name, model):
    found = answers(name, model)
    expected = {key.split("/")[1]: v for key, v in EXPECTED.items() if key.startswith(f"{name}/")}
    for rows in ("own", "new") * ("own_lower" in expected):
        bounds = (expected[f"{rows}_{column}"] for column in ("lower", "upper", "confidence"))
        expected[f"{rows}_lower"], expected[f"{rows}_upper"] = widened(*bounds)
    for key in expected.keys() - {"own_query_rank"}:
        np.testing.assert_allclose(found[key], expected[key], atol=1e-4, err_msg=key)


@pytest.mark.parametrize("name", CASES)
def test_a_stored_model_keeps_its_answers_through_both_formats(name, tmp_path):
    model = nb.load(FOLDER / f"{name}.nc")
    assert_released_answers(name, model)
    nb.save(model, tmp_path / "again.nc")
    assert_released_answers(name, nb.load(tmp_path / "again.nc"))


@pytest.mark.parametrize("name", format2.CASES)
def test_a_model_in_format_2_keeps_its_answers(name):
    expected = np.load(format2.FOLDER / "answers.npz")
    for key, found in format2.answers(name, nb.load(format2.FOLDER / f"{name}.nc")).items():
        old = expected[key]
        if not key.endswith("shares"):
            old[:, 3], old[:, 4] = widened(old[:, 3], old[:, 4], old[:, :3].max(axis=1))
        np.testing.assert_allclose(found, old, atol=1e-4, err_msg=key)


@pytest.mark.parametrize("name", make_kinds.NAMES)
def test_every_kind_of_model_in_format_2_keeps_its_answers_when_saved_again(name, tmp_path):
    expected, model = np.load(format2.FOLDER / "answers_of_kinds.npz"), make_kinds.load(name)
    nb.save(model, tmp_path / "again.nc")
    for version in model, nb.load(tmp_path / "again.nc"):
        for key, found in make_kinds.answers(name, version).items():
            np.testing.assert_allclose(found, expected[key], atol=1e-4, err_msg=key)
    with xr.open_datatree(tmp_path / "again.nc", engine="h5netcdf") as tree:
        kinds = []
        json.loads(
            tree["model"].attrs["entries"], object_hook=lambda v: kinds.append(v.get("record"))
        )
    assert {kind[0] for kind in kinds if kind} <= set(tags.RECORDS)


def released_confidence(expected, name, number):
    probs = expected[f"{name}/new"]
    if name == "tags":
        return np.maximum(probs, 1 - probs)[:, number]
    costs = format3.KINDS.get(name, [{}])[0].get("costs", 1 - np.eye(probs.shape[1]))
    return probs[np.arange(len(probs)), (probs @ costs).argmin(axis=1)]


@pytest.mark.parametrize("name", format3.NAMES)
def test_every_kind_of_model_in_format_3_keeps_its_answers_when_saved_again(name, tmp_path):
    expected, model = np.load(format3.FOLDER / "answers.npz"), format3.load(name)
    nb.save(model, tmp_path / "again.nc")
    for version in model, nb.load(tmp_path / "again.nc"):
        for key, found in format3.answers(name, version).items():
            if re.fullmatch(r"tags/\d/labels", key) and driver._GENERATOR != "threefry2x32":
                assert found.shape == expected[key].shape  # They are swept again, by other keys.
            elif key.endswith("new_bounds"):
                sure = released_confidence(expected, name, int(key.split("/")[1]))
                wide = widened(*expected[key].T, sure)
                np.testing.assert_allclose(found.T, wide, atol=1e-4, err_msg=key)
            elif found.dtype.kind == "U":
                np.testing.assert_array_equal(found, expected[key], err_msg=key)
            else:
                np.testing.assert_allclose(found, expected[key], atol=1e-4, err_msg=key)


@pytest.mark.parametrize("tag", tags.RECORDS | tags.FUNCTIONS)
def test_a_tag_names_one_class_and_no_module(tag):
    assert tags.tag_of(tags.tagged(tag)) == tag
    assert tag.isidentifier()
