"""Votes, groups, audits and tags on a Dask DataFrame, and one sample in Python and the shell."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import nebc_bayes as nb
from nebc_bayes.cli.main import main

FEATURES, SOURCES, SAMPLE = [*"abc"], ["first", "second"], 150


@pytest.fixture(scope="module")
def full(table):
    """`few` has votes on 60 rows, nearly all of the rare class. The other sources vote on all."""
    rng, names = np.random.default_rng(1), ["ash", "elm", "oak"]
    votes = {
        source: table["truth"].where(rng.random(1200) < 0.8, rng.choice(names, 1200))
        for source in SOURCES
    }
    flagged = table.index[table["truth"] == "oak"][:54].union(table.index[:6])
    audit = np.isin(np.arange(1200), rng.choice(1200, 30, replace=False))
    return table.assign(
        **votes,
        few=table["truth"][flagged],
        audit=audit,
        checked=table["kind"].mask(audit, table["truth"]),
        site=rng.integers(40, size=1200),
        **{name: 0.1 + 0.7 * (votes["first"] == name) for name in names},
    )


def lazy(table):
    return dd.from_pandas(table, npartitions=4)


def fit(table, label="kind", **beside):
    return nb.DDDClassifier(num_samples=50).fit(table[FEATURES], table[label], **beside)


@pytest.mark.parametrize(
    "columns",
    [
        {"votes": SOURCES},
        {"groups": "site", "audit": "audit"},
        {"prior_proba": ["ash", "elm", "oak"]},
    ],
    ids=str,
)
def test_an_input_follows_its_rows_into_the_sample(full, columns):
    def of(table):
        return {name: table[column] for name, column in columns.items()}

    frame = lazy(full)
    found = fit(frame, "checked", sample=SAMPLE, **of(frame)).results()
    rows = full.loc[found.index]
    assert len(rows) == full["checked"].count() + SAMPLE
    by_hand = fit(rows, "checked", rows_left_out=1200 - len(rows), **of(rows)).results()
    assert_frame_equal(found, by_hand)
    assert not found.equals(fit(rows, "checked", rows_left_out=1200 - len(rows)).results())


@pytest.fixture(scope="module")
def with_few_votes(full):
    frame = lazy(full)
    return fit(frame, votes=frame[["few"]], sample=SAMPLE)


def test_few_votes_are_all_kept_and_do_not_inflate_their_class(full, with_few_votes):
    rows = with_few_votes.results().index
    assert set(full["few"].dropna().index) < set(rows)
    assert (full.loc[rows, "truth"] == "oak").mean() > 0.25  # of a class that has a tenth
    shares = with_few_votes.posterior_.class_shares(0.99)
    true = full["truth"].value_counts(normalize=True)[shares.index]
    assert true.between(shares["lower"], shares["upper"]).all()
    assert shares.loc["oak", "mean"] < 0.15


def test_votes_with_a_line_each_name_their_rows_by_the_index(full, with_few_votes):
    lines = full["few"].dropna().rename_axis("row").reset_index(name="label").assign(source="few")
    found = fit(lazy(full), votes=lines, sample=SAMPLE)
    assert_frame_equal(found.results(), with_few_votes.results())


def test_lazy_answers_read_the_votes_beside_their_rows(full, with_few_votes):
    frame = lazy(full)
    found = with_few_votes.results(frame[FEATURES], votes=frame[["few"]]).compute()
    expected = with_few_votes.results(full[FEATURES], votes=full[["few"]])
    assert_frame_equal(found, expected, atol=1e-5)
    assert not found["p_oak"].equals(with_few_votes.results(full[FEATURES])["p_oak"])


@pytest.mark.parametrize("sources", [["few"], SOURCES])
def test_the_command_line_takes_the_same_sample(full, sources, tmp_path, monkeypatch):
    monkeypatch.setattr("nebc_bayes.cli.caching.keep_compilations", lambda: None)
    monkeypatch.chdir(tmp_path)
    table = full[[*FEATURES, "kind", *sources]].reset_index(drop=True)
    table.to_parquet("table.parquet")
    flags = ["--sample", str(SAMPLE), "--num-samples", "25", "--save", "model.nc", "--quiet"]
    assert main(["fit", "table.parquet", "--label", "kind", "--votes", *sources, *flags]) == 0
    frame = lazy(table)
    ours = fit(frame, votes=frame[sources], sample=SAMPLE).rows_.observed
    theirs = nb.load("model.nc").rows_.observed
    np.testing.assert_array_equal(theirs.y, ours.y)
    np.testing.assert_array_equal(theirs.votes.has_vote, ours.votes.has_vote)
    np.testing.assert_array_equal(theirs.weights, ours.weights)


def test_tags_are_sampled_and_answered_lazily(full):
    truth = pd.get_dummies(full["truth"], dtype=float)[["elm", "oak"]]
    table = full[FEATURES].join(truth.where(full["audit"], axis=0))
    frame = lazy(table)
    model = nb.MultiLabelDDD(num_samples=25)
    model.fit(frame[FEATURES], frame[["elm", "oak"]], sample=SAMPLE)
    assert len(model.results()) == 30 + SAMPLE
    for shares in model.tag_shares(0.99), model.tag_shares_of(frame[FEATURES], level=0.99):
        assert truth.mean().between(shares["lower"], shares["upper"]).all()
    found = model.results(frame[FEATURES]).compute()
    assert_frame_equal(found, model.results(table[FEATURES]), atol=1e-6)


def test_an_input_in_memory_beside_a_lazy_table_is_refused(full):
    with pytest.raises(ValueError, match="groups must be Dask's too"):
        fit(lazy(full), groups=full["site"])
