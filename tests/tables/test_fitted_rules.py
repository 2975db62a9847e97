"""A fitted rule decides nothing again: a row has the same features anywhere."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

import nebc_bayes as nb
from nebc_bayes.storage.migrations.format2 import with_rules
from nebc_bayes.tables.rules import restore

pytestmark = pytest.mark.filterwarnings("ignore::nebc_bayes.DataWarning")

# Each table is fitted to its own cells, and then meets those of all tables.
CELLS = {
    "german": (["4.200", "300", "5,1"], ["31.01.2024", "02.03.2024"]),
    "english": (["4,200", "300", "5.1"], ["01/31/2024", "02/03/2024"]),
    "plain": ([4200, 300, 5], ["2024-01-31T10:00+05:00", "2024-03-02 08:00"]),
    "kilos": (["4.200 kg", "300kg", "5,1 kg"], ["31 Jan 2024", "2 Mar 2024"]),
}
OTHERS = {
    "site": ["AA", "Aa", "aa", ""],
    "note": ["leans east 🌲", "leans west", "west wind", None],
}
ROW = st.fixed_dictionaries(
    {
        "amount": st.sampled_from([*(c for cells in CELLS.values() for c in cells[0]), "", 1.25]),
        "seen": st.sampled_from([*(c for cells in CELLS.values() for c in cells[1]), ""]),
        **{name: st.sampled_from(cells) for name, cells in OTHERS.items()},
    }
)


def table(name):
    columns = dict(zip(["amount", "seen"], CELLS[name], strict=True)) | OTHERS
    return pd.DataFrame({key: (cells * 6)[:12] for key, cells in columns.items()})


def stored(encoder, frame, folder):
    model = make_pipeline(encoder, nb.HarmonicClassifier()).fit(frame, [0, 1] * 6)
    nb.save(model, folder / "model.nc")
    return nb.load(folder / "model.nc")[0]


def features(encoder, rows):
    """Return None for a refusal, which loses nothing."""
    try:
        return encoder.transform(pd.DataFrame(rows)).to_numpy(float)
    except ValueError:
        return None


@pytest.fixture(scope="module")
def encoders(tmp_path_factory):
    fitted = {name: nb.TableEncoder(text="note", standardize=False) for name in CELLS}
    folder = tmp_path_factory.mktemp("models")
    return {name: (each, stored(each, table(name), folder)) for name, each in fitted.items()}


@given(name=st.sampled_from(list(CELLS)), rows=st.lists(ROW, min_size=2, max_size=2))
def test_a_row_is_read_alike_alone_in_a_batch_and_after_loading(encoders, name, rows):
    encoder, loaded = encoders[name]
    together = features(encoder, rows)
    if together is None:
        assert features(loaded, rows) is None
    else:
        assert_allclose(np.vstack([features(loaded, [row]) for row in rows]), together)


@pytest.mark.parametrize("name", CELLS)
def test_no_fitted_row_is_refused_alone(encoders, name):
    alone = [encoders[name][1].transform(table(name)[n : n + 1]) for n in range(2)]
    assert [row["amount"].iloc[0] for row in alone] == [4200, 300]
    assert alone[0]["seen"].iloc[0] // 1 == 19_753


def test_a_table_with_the_other_mark_is_read_unless_a_cell_is_ambiguous():
    encoder = nb.TableEncoder(standardize=False).fit(pd.DataFrame({"a": ["1.5", "2"], "b": [1, 2]}))
    german = pd.DataFrame({"a": ["7", "4.200"], "b": ["0,5", "1"]})
    assert_allclose(encoder.transform(german[:1]), [[7, 0.5]])
    with pytest.raises(ValueError, match="has another decimal mark. Give decimal"):
        encoder.transform(german)
    assert_allclose(encoder.set_params(decimal=",").transform(german), [[7, 0.5], [4200, 1]])


@given(
    cents=st.lists(st.integers(-(10**10), 10**10), min_size=1, max_size=4),
    marks=st.sampled_from([",.", ".,", " ,", "'."]),
    form=st.sampled_from(["{}", "€ {}", "{} kg"]),
)
def test_a_number_is_read_back_from_any_notation(cents, marks, form):
    text = [form.format(f"{n / 100:,.2f}".translate(str.maketrans(",.", marks))) for n in cents]
    encoder = nb.TableEncoder(numeric="a", standardize=False)
    assert_allclose(100 * encoder.fit_transform(pd.DataFrame({"a": text}))["a"], cents)


def test_a_stored_encoder_keeps_its_settings_and_its_account(tmp_path):
    encoder = nb.TableEncoder(decimal=",", ignore=["note"], categorical="site", standardize=False)
    loaded = stored(encoder, table("german"), tmp_path)
    assert loaded.get_params() == encoder.get_params()
    assert loaded.columns_.equals(encoder.columns_)


def test_rules_of_format_2_still_take_the_mark_and_the_order_from_each_table():
    old = [
        {"kind": "number", "column": "amount", "fill": 1.0},
        {"kind": "date", "column": "seen", "fill": 1.0, "day_first": None},
    ]
    rules = with_rules({"column_rules": old})["column_rules"]
    encoder = nb.TableEncoder.of_rules(list(map(restore, rules)))
    assert_allclose(encoder.transform(table("german"))[:2], [[4200, 19_753], [300, 19_784]])
    shown_elsewhere = table("german")[:1].assign(unused="0,5")
    assert encoder.transform(shown_elsewhere)["amount"].tolist() == [4200]
    assert_allclose(encoder.transform(table("english"))[:2], [[4200, 19_753], [300, 19_756]])
