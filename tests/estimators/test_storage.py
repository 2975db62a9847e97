import datetime
import json
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_index_equal
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import nebc_bayes as nb
from nebc_bayes.storage import file
from tests.estimators.clusters import CLASSIFIERS, TRUTH, features, labels

pytestmark = [pytest.mark.interchange, pytest.mark.usefixtures("quick_compilation")]
DATA = Path(__file__).parents[1] / "data"
X, Y = features(), labels("ash", "élm", None)
FRAME = pd.DataFrame(X, [f"tree {n}" for n in range(40)], ["height", "girth"])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.nc"


def reloaded(model, path):
    nb.save(model, path)
    return nb.load(path)


def assert_same_answers(loaded, model, new):
    assert type(loaded) is type(model)
    assert_frame_equal(loaded.results(), model.results(), check_exact=True)
    assert_frame_equal(loaded.results(new), model.results(new), check_exact=True)


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize(
    ("data", "new", "options"),
    [
        (FRAME, FRAME + 0.01, {"class_proportions": {"ash": 0.4, "élm": 0.6}}),
        (sp.csr_array(X), sp.csr_array(X + 0.01), {"length_scales": [1.0, 2.0]}),
        (rbf_kernel(X), rbf_kernel(X + 0.01, X), {"graph": "precomputed"}),
    ],
    ids=["frame", "sparse", "graph"],
)
def test_a_loaded_classifier_gives_the_same_answers(kind, data, new, options, path):
    model = kind(**options).fit(data, Y)
    loaded = reloaded(model, path)
    assert_same_answers(loaded, model, new)
    assert loaded.get_params() == model.get_params()
    public = {name for name in vars(model) if not name.startswith("_")}
    assert public <= set(vars(loaded))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "options",
    [
        {"base": "logistic", "class_proportions": [0.4, 0.6]},
        {"base": np.array([[0.9, 0.1], [0.2, 0.8]])[TRUTH], "sampler": "collapsed"},
        {"base": "uniform", "alpha": 0},
        {"alpha": np.inf},
        {"base": "logistic", "sampler": "joint", "num_samples": 8, "num_chains": 1, "alpha": 1},
    ],
    ids=["logistic", "array", "uniform", "limit", "joint"],
)
@pytest.mark.filterwarnings("ignore::nebc_bayes.DataWarning")
def test_a_loaded_posterior_is_the_fitted_one(options, path):
    model = nb.DDDClassifier(**options).fit(X, Y)
    loaded = reloaded(model, path)
    assert_same_answers(loaded, model, X + 0.01)
    assert_array_equal(loaded.posterior_.labels, model.posterior_.labels)
    assert loaded.summary() == model.summary()


def test_a_loaded_model_can_be_saved_and_fitted_again(path):
    model = nb.DDDClassifier().fit(X, Y)
    loaded = reloaded(reloaded(model, path), path)
    assert_same_answers(loaded, model, X + 0.01)
    assert_array_equal(loaded.fit(X, Y).label_distributions_, model.label_distributions_)


def test_loaded_length_scales_transform_alike(path):
    model = nb.LengthScaleLearner().fit(FRAME, Y)
    loaded = reloaded(model, path)
    assert_array_equal(loaded.transform(FRAME), model.transform(FRAME))
    assert loaded.get_feature_names_out().tolist() == ["height", "girth"]


@pytest.mark.parametrize(
    "names",
    [(3, 2**40), (False, True), (1.0, 2.0), ("01", "1"), (datetime.date.min, datetime.date.max)],
)
def test_classes_keep_their_type(names, path):
    loaded = reloaded(nb.HarmonicClassifier(classes=names).fit(X, labels(*names, None)), path)
    assert repr(loaded.classes_.tolist()) == repr(list(names))


DAYS = pd.date_range("2024-03-01", periods=40, name="day")
PDT = datetime.timezone(datetime.timedelta(hours=-7), "PDT")
ODD_VALUES = [Decimal("1.10"), UUID(int=7), b"\xff", datetime.time(7), (1, "a"), None, 1j, pd.NaT]
ODD_VALUES += [DAYS[0].tz_localize(PDT), pd.Timedelta(5), pd.Period("2024Q1"), DAYS[0].date()]
INDEXES = [
    pd.RangeIndex(5, 85, 2, name="row"),
    pd.Index([7] * 40, "uint8", name=("a", 1)),
    pd.Index([2**60 + 1, None] * 20, "Int64"),
    pd.Index(["a", None] * 20, "string"),
    pd.Index((ODD_VALUES * 4)[:40], object),
    *(DAYS.tz_localize(zone) for zone in (None, "UTC", "Europe/Oslo", "+05:30", PDT)),
    *([DAYS.tz_localize("dateutil/Europe/Oslo")] if pd.__version__ >= "3" else []),
    pd.DatetimeIndex([*DAYS[1:], None]).as_unit("s"),
    pd.bdate_range("2024-03-01", periods=40),
    pd.timedelta_range("1h", periods=40, freq="90min"),
    DAYS.to_period("W"),
    pd.IntervalIndex.from_arrays(DAYS, DAYS + pd.Timedelta("1h"), "left"),
    pd.CategoricalIndex(["b", None] * 20, ["c", "b"], ordered=True),
    pd.CategoricalIndex(pd.cut(np.arange(40), 3)),
    pd.MultiIndex.from_arrays([["a", None] * 20, DAYS - DAYS[0], DAYS.tz_localize(PDT)]),
]


@pytest.mark.parametrize("index", INDEXES, ids=lambda index: str(index.dtype)[:30])
def test_the_index_is_kept(index, path):
    kept = reloaded(nb.HarmonicClassifier().fit(FRAME.set_axis(index), Y), path).results().index
    assert_index_equal(kept, index, exact=True)
    assert repr(kept) == repr(index)  # with the frequency and the zone's name


def test_a_full_disk_is_an_error_that_names_the_file(path, small_disk):
    model = nb.HarmonicClassifier().fit(X, Y)
    with pytest.raises(OSError, match="File too large.*model.nc"), small_disk():
        nb.save(model, path)
    assert list(path.parent.iterdir()) == []


def test_arviz_opens_the_draws(path):
    import arviz

    model = nb.DDDClassifier().fit(X, Y)
    nb.save(model, path)
    stored = arviz.from_netcdf(str(path))
    counts = stored.posterior["class_counts"]
    assert_array_equal(counts.to_numpy().reshape(-1, 2), model.posterior_.class_counts())
    summary = arviz.summary(stored, var_names=["class_counts"])
    assert_index_equal(summary.index, pd.Index(["class_counts[ash]", "class_counts[élm]"]), False)


def test_the_first_format_still_opens():
    """Never replace these files: they stand for those that users have kept."""
    expected = json.loads((DATA / "stored_v1.json").read_text(encoding="utf-8"))
    model, rules, _ = file.read_model(DATA / "stored_v1.nc")
    for rule, written in zip(json.loads(json.dumps(rules)), expected["column_rules"], strict=True):
        assert rule.items() >= written.items()
    assert model.classes_.tolist() == expected["classes"]
    assert (model.alpha_, model.gamma_) == (expected["alpha"], expected["gamma"])
    assert model.posterior_.class_counts().tolist() == expected["class_counts"]
    assert_allclose(model.results()["p_elm"], expected["fitted_p_elm"], atol=1e-8)
    new = pd.DataFrame(expected["new_rows"], columns=model.feature_names_in_)
    assert_allclose(model.results(new)["p_elm"], expected["new_p_elm"], atol=1e-5)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda good: good[: len(good) // 2], "damaged, cut short"),
        (lambda good: good[:9000] + bytes([good[9000] ^ 1]) + good[9001:], "damaged"),
        (lambda good: b"\0" + good[1:], "damaged"),
        (lambda good: b"", "not a stored model"),
        (lambda good: b"height,girth\n1,2\n", "not a stored model"),
    ],
    ids=["cut", "one bit", "first byte", "empty", "table"],
)
def test_a_spoilt_file_is_refused(spoil, message, path):
    path.write_bytes(spoil((DATA / "stored_v1.nc").read_bytes()))
    with pytest.raises(ValueError, match=message):
        nb.load(path)


def test_a_newer_file_asks_for_an_upgrade(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(file, "FORMAT_VERSION", file.FORMAT_VERSION + 1)
        nb.save(nb.HarmonicClassifier().fit(X, Y), path)
    with pytest.raises(ValueError, match=f"in format {file.FORMAT_VERSION + 1}.*Upgrade"):
        nb.load(path)


def test_what_would_need_pickle_is_refused(path):
    with pytest.raises(ValueError, match="GaussianNB is code"):
        nb.save(nb.DDDClassifier(base=GaussianNB()).fit(X, Y), path)
    with pytest.raises(ValueError, match="random_state holds a RandomState"):
        nb.save(nb.DDDClassifier(random_state=np.random.RandomState(0)).fit(X, Y), path)
    with pytest.raises(TypeError, match="got Pipeline"):
        nb.save(make_pipeline(nb.HarmonicClassifier()).fit(X, Y), path)
    with pytest.raises(NotFittedError):
        nb.save(nb.HarmonicClassifier(), path)
    assert not list(path.parent.iterdir())


def test_a_failed_save_leaves_the_earlier_file(path, monkeypatch):
    def fill_the_disk(tree, draft, **options):
        draft.write(b"half")
        raise OSError("No space left on device")

    path.write_bytes(b"earlier")
    monkeypatch.setattr(xr.DataTree, "to_netcdf", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        nb.save(nb.HarmonicClassifier().fit(X, Y), path)
    assert [kept.read_bytes() for kept in path.parent.iterdir()] == [b"earlier"]


def test_half_precision_is_stored_in_a_type_that_netcdf_has(path):
    X, base = np.arange(8.0)[:, None], np.repeat([[0.9, 0.1], [0.1, 0.9]], 4, axis=0).astype("f2")
    model = nb.DDDClassifier(base=base, alpha=np.inf).fit(X, [0, *[-1] * 6, 1])
    loaded = reloaded(model, path)
    assert (loaded.base.dtype, loaded.base.tolist()) == ("f2", base.tolist())
    with h5py.File(path) as file:
        assert all(array.dtype != "f2" for array in file["model"].values())
