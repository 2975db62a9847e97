"""Tables of any library are read by their names, and `score` takes what `predict` does."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import nebc_bayes as nb
from nebc_bayes.observations.reading import read_observations
from nebc_bayes.observations.tag_table import read_tags

RNG, NAMES = np.random.default_rng(0), np.array(["ash", "elm", "oak"], object)
CODES = np.arange(60) % 3
X = pd.DataFrame(RNG.normal(size=(60, 3)) + 2 * np.eye(3)[CODES], columns=["a", "b", "c"])
Y = pd.Series(np.where(X.index < 15, NAMES[CODES], None))
PROBS = pd.DataFrame(0.1 + 0.7 * np.eye(3)[CODES], columns=NAMES)
VOTES = pd.DataFrame({name: np.where(RNG.random(60) < 0.7, NAMES[CODES], None) for name in "uv"})
LIBRARIES = [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas, lambda t: dict(t.items())]
QUICK = {"num_samples": 25, "sampler": "rho_lambda", "label_design": "random"}


@pytest.fixture(scope="module")
def expected():
    return nb.DDDClassifier(**QUICK).fit(X, Y, prior_proba=PROBS, votes=VOTES)


@pytest.mark.parametrize("library", LIBRARIES)
@settings(max_examples=3)
@given(order=st.permutations(range(3)))
def test_every_library_gives_the_same_fit_under_any_order_of_the_columns(expected, library, order):
    table = library(X.iloc[:, order])
    beside = {"prior_proba": library(PROBS.iloc[:, order]), "votes": library(VOTES)}
    model = nb.DDDClassifier(**QUICK).fit(table, library(Y.to_frame("y"))["y"], **beside)
    assert_allclose(model.label_distributions_, expected.label_distributions_, atol=0.01)
    assert model.feature_names_in_.tolist() == X.columns[order].tolist()
    assert model.score(table, NAMES[CODES], **beside) == 1


@given(st.sampled_from(LIBRARIES), st.permutations(range(3)))
def test_counts_costs_tags_and_long_votes_are_read_by_name(library, order):
    counts, costs = (
        (10 * PROBS).round(),
        pd.DataFrame([[0, 1, 2], [3, 0, 4], [5, 6, 0]], NAMES, NAMES),
    )
    options = {"classes": NAMES, "takes_counts": True}
    assert_array_equal(
        read_observations(library(counts.iloc[:, order]), 60, None, **options).counts, counts
    )
    tags = read_tags(library((PROBS > 0.5).iloc[:, order]), None, NAMES)
    assert_array_equal(tags, np.eye(3)[CODES])
    long = VOTES.reset_index(names="task").melt("task", var_name="worker", value_name="label")
    given_costs = costs.iloc[order, order]
    if library in LIBRARIES[1:3]:
        given_costs = library(given_costs.reset_index(drop=True))
    found = read_observations(Y, 60, None, votes=library(long.iloc[:, order]), costs=given_costs)
    assert_array_equal(found.costs, costs)
    assert (found.votes.said != read_observations(Y, 60, None, votes=VOTES).votes.said).nnz == 0


def test_a_dict_of_series_goes_by_their_index_and_may_leave_rows_out():
    index = pd.Index([f"r{n}" for n in range(60)])
    wide = VOTES.set_axis(index)
    each = {"u": wide["u"].dropna()[::-1], "v": wide["v"].sample(frac=1, random_state=0)}
    found, wanted = (read_observations(None, 60, index, votes=v).votes.said for v in (each, wide))
    assert (found != wanted).nnz == 0


def test_long_votes_go_by_position_if_x_has_no_index():
    y, lines = Y.set_axis(Y.index[::-1]), {"row": [59], "source": ["u"], "label": ["oak"]}
    with pytest.warns(nb.DataWarning, match="read as positions"):
        assert read_observations(y, 60, None, votes=lines).votes.has_vote.argmax() == 59


@pytest.mark.parametrize(
    "library", [*LIBRARIES, pl.LazyFrame, lambda table: dd.from_pandas(table, npartitions=2)]
)
def test_the_encoder_keeps_any_tables_names(library):
    table = X.assign(site=["north", "south"] * 30)
    encoder = nb.TableEncoder().fit(library(table))
    expected = nb.TableEncoder().fit_transform(table)
    pd.testing.assert_frame_equal(encoder.transform(library(table.iloc[:, ::-1])), expected)


def test_the_encoder_may_stand_before_tags():
    tags = (PROBS > 0.5).astype(float)[:30].reindex(X.index)
    pipeline = make_pipeline(nb.TableEncoder(), nb.MultiLabelDDD(num_samples=25)).fit(X, tags)
    assert pipeline.score(X, PROBS > 0.5) > 0.7
    lists = pd.Series([["a", "b"], ["a"], None] * 20)
    assert nb.TableEncoder().fit_transform(X, lists).shape == X.shape


LINKS = RNG.random((60, 60)) < np.where(CODES[:, None] == CODES, 0.4, 0.003)
BESIDE = {
    "affinity": 1.0 * (LINKS | LINKS.T),
    "prior_proba": PROBS.to_numpy(),
    "votes": NAMES[CODES],
}
NOISE = RNG.normal(size=(60, 3))


@pytest.mark.parametrize("name", BESIDE)
@pytest.mark.filterwarnings("ignore::nebc_bayes.DataWarning")
def test_hidden_labels_are_scored_with_all_that_the_fit_knew(name):
    X_folds, y_folds, cv = nb.hidden_label_folds(
        NOISE, np.where(X.index < 36, NAMES[CODES], None), 2
    )
    options = {"cv": cv, "params": {name: BESIDE[name]}, "error_score": "raise"}
    assert cross_val_score(nb.DDDClassifier(**QUICK), X_folds, y_folds, **options).mean() > 0.9


@pytest.mark.parametrize("name", ["prior_proba", "votes"])
@pytest.mark.filterwarnings("ignore::nebc_bayes.DataWarning")
def test_inputs_can_be_routed_to_the_score(name):
    with sklearn.config_context(enable_metadata_routing=True):
        model = nb.DDDClassifier(**QUICK).set_fit_request(**{name: True})
        model.set_score_request(**{name: True})
        assert (
            cross_val_score(model, NOISE, NAMES[CODES], cv=2, params={name: BESIDE[name]}).mean()
            > 0.9
        )


def test_counts_of_too_many_classes_are_refused_at_once():
    with pytest.raises(ValueError, match="1,001 classes; the limit is 1,000"):
        read_observations(np.full((4, 1001), 2), 4, None, takes_counts=True)
