"""What commit 18a29da stored and documented. Never replace these files."""

import numpy as np
import pytest

import nebc_bayes as nb
from tests.data.format1.make import CASES, FOLDER, answers, fit
from tests.data.format2 import make as format2

pytestmark = pytest.mark.filterwarnings(
    "ignore::nebc_bayes.DataWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)
EXPECTED = dict(np.load(FOLDER / "answers.npz"))


def assert_released_answers(name, model, but=(), **options):
    found = answers(name, model, **options)
    for key, expected in EXPECTED.items():
        if key.startswith(f"{name}/") and key.split("/")[1] not in but:
            np.testing.assert_allclose(found[key.split("/")[1]], expected, atol=1e-4, err_msg=key)


@pytest.mark.parametrize("name", CASES)
def test_a_stored_model_keeps_its_answers_through_both_formats(name, tmp_path):
    model = nb.load(FOLDER / f"{name}.nc")
    assert_released_answers(name, model)
    nb.save(model, tmp_path / "again.nc")
    assert_released_answers(name, nb.load(tmp_path / "again.nc"))


# These models are as they were released. The others' defaults have improved.
UNCHANGED = ["uniform", "array_collapsed", *(n for n in CASES if CASES[n][0] != "DDDClassifier")]


@pytest.mark.parametrize("name", UNCHANGED)
def test_the_same_seed_gives_the_released_answers(name):
    options = {"exact": True} if CASES[name][0] == "DDDClassifier" else {}
    # Queries have a better rule, and the ρ/λ sweep visits the rows in another order.
    changed = ["own_query_rank", *["labels", "counts", "accuracy"] * (name == "uniform")]
    # The release left sparse columns uncentred, so that the same X had two answers.
    released = "ParametricNeBC_dense" if name == "ParametricNeBC_sparse" else name
    assert_released_answers(released, fit(name), but=changed, **options)


@pytest.mark.parametrize("name", format2.CASES)
def test_a_model_in_format_2_keeps_its_answers(name):
    expected = np.load(format2.FOLDER / "answers.npz")
    for key, found in format2.answers(name, nb.load(format2.FOLDER / f"{name}.nc")).items():
        np.testing.assert_allclose(found, expected[key], atol=1e-4, err_msg=key)
