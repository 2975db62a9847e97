"""Dask DataFrames in Python."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import nebc_bayes as nb
from nebc_bayes.calibration import matching
from nebc_bayes.io.row_sample import sample_pieces
from nebc_bayes.observations.record import Observations

FEATURES = [*"abc"]


def fit_on_sample(frame):
    return nb.DDDClassifier().fit(frame[FEATURES], frame["kind"], sample=182)


@pytest.fixture(scope="module")
def model(table):
    return fit_on_sample(dd.from_pandas(table, npartitions=5))


def test_a_fit_takes_every_label_and_one_sample_however_rows_are_cut(table, model, tmp_path):
    dd.from_pandas(table, npartitions=12).to_parquet(tmp_path)
    # Read on its own, the narrow column is one that Dask would cut into other partitions.
    X, y = dd.read_parquet(tmp_path)[FEATURES], dd.read_parquet(tmp_path, columns=["kind"])["kind"]
    stored = nb.DDDClassifier().fit(X, y, sample=182)
    rows = model.results().index
    assert len(rows) == 200
    assert set(table.index[table["kind"].notna()]) < set(rows)
    pd.testing.assert_frame_equal(stored.results(), model.results())
    assert any("200 of 1,200" in note for note in model.posterior_.approximations)


def test_every_unlabelled_row_is_as_likely_to_be_sampled():
    pieces, hits = np.split(np.arange(10), [3, 3]), np.zeros(10)

    def over_pieces(function, *more):
        return map(function, pieces, *more)

    for seed in range(1000):
        taken, _ = sample_pieces(over_pieces, lambda rows: [rows < 0] * 2, np.take, 4, seed)
        hits[np.concatenate(taken)] += 1
    assert hits.sum() == 4000
    assert np.abs(hits - 400).max() < 4 * np.sqrt(1000 * 0.4 * 0.6)


def test_class_counts_cover_all_rows_and_the_error_of_the_sample(table, model):
    posterior, truth = model.posterior_, table["truth"][table["kind"].isna()].value_counts()
    counts, intervals = posterior.class_counts(), posterior.class_count_intervals(0.99)
    assert (counts.sum(axis=1) == 1182).all()
    assert intervals["mean"].sum() == pytest.approx(1182)
    assert truth[intervals.index].between(intervals["lower"], intervals["upper"]).all()
    # What the rows left out add, beside the variance of a finite population's estimated total.
    fitted = (posterior.labels[:, :, model.rows_.y < 0] == 0).sum(axis=2).ravel()
    share = fitted.mean() / 182
    expected = 1182**2 * share * (1 - share) / 182 * (1 - 182 / 1182)
    assert np.var(counts[:, 0] - fitted * 1182 / 182) == pytest.approx(expected, rel=0.2)


def test_known_proportions_are_those_of_all_rows(table):
    y = np.array([0] * 10 + [1] * 10 + [-1] * 80)
    observed = Observations(np.arange(2), y, shares=np.array([0.9, 0.1]), rows_left_out=900)
    # Of 1,000 rows 900 and 100 are in the classes, so 890 and 90 of the 980 with no label.
    np.testing.assert_allclose(matching._left(observed), np.array([890, 90]) / 980)

    some, shares = table.sort_values("kind")[:100], np.array([0.55, 0.33, 0.12])
    model = nb.DDDClassifier(class_proportions=shares)
    model.fit(some[FEATURES], some["kind"], rows_left_out=900)
    if_of_the_sample = (6 + 982 * (100 * shares - 6) / 82) / 1000
    error = np.abs(model.posterior_.class_shares()["mean"] - shares).max()
    assert error < np.abs(if_of_the_sample - shares).max() / 4


@pytest.mark.parametrize("kind", [nb.DDDClassifier, nb.HarmonicClassifier])
def test_results_are_lazy_and_belong_to_the_fit_that_was_asked(table, kind):
    some, read = table.sort_values("kind")[:100], []
    model = kind().fit(some[FEATURES], some["kind"])

    def part(rows):
        read.append(rows)
        return table[FEATURES][rows]

    spans = [slice(0, 40), slice(40, 40), slice(40, 70)]
    lazy = model.results(dd.from_map(part, spans, meta=table[FEATURES][:0]))
    expected = model.results(table[FEATURES][:70])
    model.fit(-some[FEATURES], some["kind"])
    assert not read
    pd.testing.assert_series_equal(lazy.dtypes, expected.dtypes)
    pd.testing.assert_frame_equal(lazy.compute(), expected)


def test_mistakes_are_refused_before_any_work(table, model):
    frame = dd.from_pandas(table, npartitions=2)
    with pytest.raises(ValueError, match="feature names"):
        model.results(frame[["a", "b"]])
    with pytest.raises(ValueError, match=r"answered lazily, by results\(X\)"):
        model.predict(frame[FEATURES])
    with pytest.raises(ValueError, match="y must be Dask's too"):
        nb.DDDClassifier().fit(frame[FEATURES], table["kind"])
    with pytest.raises(ValueError, match="applies to a Dask DataFrame"):
        nb.DDDClassifier().fit(table[FEATURES], table["kind"], sample=10)


def test_a_killed_worker_loses_no_row(table, model, failing_cluster):
    lazy = model.results(dd.from_pandas(table[FEATURES], npartitions=8), level=0.8)
    found = failing_cluster.compute(lazy).result()
    pd.testing.assert_frame_equal(found, model.results(table[FEATURES], level=0.8), atol=1e-9)
