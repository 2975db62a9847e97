"""Labels are carried to a batch that has moved, and later rows are answered."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_score

import nebc_bayes as nb
from nebc_bayes.calibration.design import beyond_the_audit
from nebc_bayes.inference.batch_shift import without_shifts
from nebc_bayes.inference.rows import Features
from nebc_bayes.observations.record import Batches, Observations

MEANS, SHIFT = 5 * np.eye(4, 8), np.array([-1.5, 1.5, 0, 0, 2, 2, -2, 2])
BATCH, QUICK = np.repeat(["old", "new"], 200), {"num_samples": 50, "sampler": "rho_lambda"}
IS_NEW = BATCH == "new"


def cells(seed, shares=(0.7, 0.2, 0.1), shift=SHIFT, means=MEANS):
    rng = np.random.default_rng(seed)
    truth = np.append(np.arange(200) % 3, rng.choice(len(shares), 200, p=shares))
    return rng.normal(means[truth]) + np.outer(IS_NEW, shift), np.where(IS_NEW, -1, truth), truth


def shifts(X, y):
    observed = Observations(np.arange(3), y, batches=Batches(pd.Index([0, 1]), 1 * IS_NEW))
    return sp.csr_array(
        without_shifts(Features(X, X, X, X, "knn"), observed)[1].batches.shifts
    ).toarray()


@settings(max_examples=12)
@given(
    st.integers(0, 99),
    st.sampled_from([(0.7, 0.2, 0.1), (1, 0, 0), (0, 0, 1), (0.3, 0.3, 0.15, 0.25)]),
)
def test_the_shift_is_found_whatever_the_mix_and_beside_an_unknown_class(seed, shares):
    X, y, _ = cells(seed, shares)
    assert_allclose(shifts(X, y), [0 * SHIFT, SHIFT], atol=0.6)
    assert_allclose(shifts(sp.csr_array(X), y), shifts(X, y), atol=1e-6)
    assert np.abs(shifts(*cells(seed, shares, 0 * SHIFT)[:2])).max() < 0.45


def test_a_few_labels_in_each_batch_and_very_many_columns_will_do():
    X, _, truth = cells(0)
    wide = np.hstack(
        [X, np.random.default_rng(0).normal(0, 0.3, (400, 100)) + 0.5 * IS_NEW[:, None]]
    )
    found = shifts(wide, np.where(np.arange(400) % 200 < 12 + 3 * ~IS_NEW, truth, -1))[1]
    assert_allclose(found, [*SHIFT, *[0.5] * 100], atol=0.5)


@pytest.fixture(scope="module")
def model():
    X, y, _ = cells(0)
    return nb.DDDClassifier(**QUICK).fit(pd.DataFrame(X).add_prefix("pc"), y, batches=BATCH)


def test_labels_are_carried_over_and_each_batch_has_its_shares(model):
    X, y, truth = cells(0)
    assert np.mean(model.transduction_ == truth) > 0.98
    found = model.posterior_.class_shares(0.99, by=BATCH).loc["new"]
    assert pd.Series(np.bincount(truth[IS_NEW]) / 200).between(found["lower"], found["upper"]).all()
    assert "mostly of other batches" in model.summary()
    note = (
        nb.DDDClassifier(**QUICK)
        .fit(pd.DataFrame(X).assign(site=1.0 * IS_NEW).rename(columns=str), y)
        .summary()
    )
    assert "lie apart from them, as in the column 'site'" in note
    assert "give batches" in note


def test_where_classes_overlap_a_batchs_shares_move_its_answers():
    rng, batch = np.random.default_rng(0), np.arange(900) % 3
    truth = (rng.random(900) < np.array([0.5, 0.1, 0.9])[batch]).astype(int)
    X = rng.normal(size=(900, 2)) + np.outer(truth, [2, 0])
    y = np.where(rng.random(900) < 0.1, truth, -1)
    right = [
        np.mean(nb.DDDClassifier(**QUICK).fit(X, y, batches=b).transduction_ == truth)
        for b in (None, batch)
    ]
    assert right[1] > right[0] + 0.03  # Bayes's rule gains 0.06.


def test_new_rows_name_their_batch_and_a_stored_model_keeps_the_shifts(model, tmp_path):
    X, _, truth = cells(1)
    X = pd.DataFrame(X).add_prefix("pc")
    nb.save(model, tmp_path / "model.nc")
    stored, expected = nb.load(tmp_path / "model.nc"), model.predict_proba(X, batches=BATCH)
    assert np.mean(expected.argmax(axis=1) == truth) > 0.98
    assert_allclose(stored.predict_proba(X[IS_NEW], batches="new"), expected[IS_NEW], atol=1e-5)
    lazy = stored.results(dd.from_pandas(X[IS_NEW], 2), batches="new").compute()
    assert_allclose(lazy.filter(like="p_"), expected[IS_NEW], atol=1e-4)
    assert len(stored.explain(399))
    with pytest.raises(ValueError, match="new rows need their batch"):
        model.predict(X)
    with pytest.raises(ValueError, match="not seen the batch 'later'.*fit again"):
        model.predict(X, batches="later")
    with pytest.raises(ValueError, match="with none missing"):
        nb.DDDClassifier().fit(X, truth, batches=np.where(IS_NEW, None, "old"))


def test_hidden_labels_are_scored_in_their_batch():
    X, _, truth = cells(0)
    X_folds, y_folds, cv = nb.hidden_label_folds(X, np.where(np.arange(400) % 7, -1, truth), 2)
    options = {"cv": cv, "params": {"batches": BATCH}, "error_score": "raise"}
    assert cross_val_score(nb.DDDClassifier(**QUICK), X_folds, y_folds, **options).mean() > 0.95


def test_an_audit_speaks_only_for_the_rows_that_it_was_drawn_from():
    def beyond(seed, frame, batches=None):
        audit = np.isin(np.arange(400), np.random.default_rng(seed).choice(frame, 40, False))
        return beyond_the_audit(Observations(np.arange(2), audit - 1, audit=audit, batches=batches))

    assert np.mean([beyond(seed, 400) is None for seed in range(300)]) > 0.97
    assert all(beyond(seed, 300)[300:].all() for seed in range(30))
    odd = Batches(pd.Index([0, 1]), np.arange(400) % 2)
    assert beyond(0, np.arange(0, 400, 2), odd)[1::2].all()


def test_an_old_audit_does_not_vouch_for_appended_rows_and_a_new_one_can_be_aimed():
    X, _, truth = cells(0, shift=0 * SHIFT, means=MEANS / 2)
    audit = np.arange(400) < 200
    audit &= np.arange(400) % 3 == np.arange(400) // 3 % 3
    y, model = np.where(audit, truth, -1), nb.DDDClassifier(**QUICK)
    before = model.fit(X[:200], y[:200], audit=audit[:200]).posterior_.expected_accuracy()
    after = model.fit(X, y, audit=audit).posterior_.expected_accuracy()
    assert after["upper"] - after["lower"] > 1.5 * (before["upper"] - before["lower"])
    assert "drawn from a part of the rows" in model.summary()
    assert IS_NEW[model.rows_to_audit(30, among=IS_NEW)].sum() == 30


def months(seed, size, share, start):
    rng = np.random.default_rng(seed)
    truth, days = rng.random(size) < share, pd.to_timedelta(rng.integers(90, size=size), "D")
    X = pd.DataFrame(rng.normal(size=(size, 2)) + np.outer(truth, [2.5, 0]), columns=["a", "b"])
    return X.assign(day=pd.Timestamp(start) + days), 1 * truth


def test_later_rows_get_their_shares_and_their_accepted_list_despite_their_dates():
    (table, truth), (later, real) = months(0, 600, 0.25, "2025-01"), months(1, 600, 0.6, "2026-01")
    encoder, y = nb.TableEncoder().fit(table), np.where(np.arange(600) % 4, -1, truth)
    model = nb.DDDClassifier(**QUICK).fit(encoder.transform(table), y)
    with pytest.warns(nb.DataWarning, match="lies beyond them in 'day'"):
        found = model.class_shares_of(X := encoder.transform(later), level=0.99).loc[1]
    assert found["lower"] < real.mean() < found["upper"]
    assert abs(found["mean"] - real.mean()) < 0.1
    later, real = months(1, 600, 0.25, "2026-01")
    taken = model.accept(0.95, X=(X := encoder.transform(later)))
    assert taken.mean() > 0.2
    assert np.mean(model.results(X)["predicted"][taken] == real[taken]) > 0.93
    with pytest.warns(nb.DataWarning, match="changed most in 'b'"):
        model.class_shares_of(
            encoder.transform(table.assign(a=table["a"] / 4 + 1, b=table["b"] + 2))
        )


@pytest.mark.parametrize("voted", [0, 0.4])
@pytest.mark.filterwarnings("ignore:The batch differs")
def test_a_batch_with_fewer_votes_gets_the_right_shares(voted):
    def rows(seed, share):
        rng = np.random.default_rng(seed)
        truth = 1 * (rng.random(800) < share)
        votes = pd.DataFrame((rng.random((800, 3)) < 0.1) ^ truth[:, None])
        return rng.normal(size=(800, 2)) + np.outer(truth, [1.2, 0]), votes, truth

    (X, votes, truth), (later, said, real) = rows(0, 0.5), rows(1, 0.85)
    model = nb.DDDClassifier(**QUICK).fit(X, np.where(np.arange(800) % 8, -1, truth), votes=votes)
    said = said.mask(said.index.to_series() >= 800 * voted, axis=0) if voted else None
    found = model.class_shares_of(later, votes=said, level=0.99).loc[1]
    assert found["lower"] < real.mean() < found["upper"]
    assert found["mean"] > 0.72
