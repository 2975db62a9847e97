"""`predict` and `fit --sample`, a piece at a time."""

import numpy as np
import pandas as pd
import pytest

from nebc_bayes import _cache
from nebc_bayes.cli import caching
from nebc_bayes.cli.main import main
from nebc_bayes.io import reader

pytestmark = pytest.mark.filterwarnings("default")
FIT = "--label", "kind", "--ignore", "truth", "--quiet"


def run(*arguments):
    return main(list(map(str, arguments)))


@pytest.fixture(autouse=True, scope="module")
def small_pieces_and_no_shared_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reader, "ROWS", 200)
        patch.setattr(caching, "keep_compilations", lambda: None)
        cache = tmp_path_factory.mktemp("cache")
        patch.setattr(_cache, "user_cache_path", lambda name: cache)
        yield


@pytest.fixture(scope="module")
def folder(table, tmp_path_factory):
    """The table whole and in twelve files, a model of a sample, and its answers in one go."""
    folder = tmp_path_factory.mktemp("streaming")
    rows = table.reset_index(drop=True)
    rows.to_parquet(folder / "whole.parquet")
    (folder / "parts").mkdir()
    (folder / "parts" / "_SUCCESS").touch()
    for number in range(12):
        part = rows[100 * number :][:100].dropna(axis=1, how="all").reindex(columns=rows.columns)
        part = part.astype({"kind": object}).replace({np.nan: None})  # at times of no type
        part.to_parquet(folder / "parts" / f"part.{number}.parquet", index=False)
    outputs = "--save", folder / "model.nc", "--out", folder / "fitted.parquet"
    assert run("fit", folder / "parts", *FIT, "--sample", 182, *outputs) == 0
    out = "--out", folder / "expected.parquet", "--no-stream"
    assert run("predict", folder / "model.nc", folder / "whole.parquet", *out) == 0
    return folder


def assert_same_table(path, expected):
    pd.testing.assert_frame_equal(pd.read_parquet(path), pd.read_parquet(expected), atol=1e-9)


@pytest.mark.parametrize("name", ["parts", "whole.parquet"])
def test_streaming_gives_the_answers_of_one_go(folder, tmp_path, capsys, name):
    assert run("predict", folder / "model.nc", folder / name, "--out", tmp_path / "a.parquet") == 0
    assert "streamed" in capsys.readouterr().out
    assert_same_table(tmp_path / "a.parquet", folder / "expected.parquet")


def test_a_killed_worker_leaves_the_output_whole(folder, tmp_path, failing_cluster):
    options = "--out", tmp_path / "a.parquet", "--scheduler", failing_cluster.scheduler.address
    assert run("predict", folder / "model.nc", folder / "parts", *options) == 0
    assert_same_table(tmp_path / "a.parquet", folder / "expected.parquet")


@pytest.mark.parametrize(
    ("encoding", "sep", "decimal"), [("utf-8-sig", ",", "."), ("utf-16", ";", ",")]
)
def test_text_is_streamed_as_it_is_read_whole(table, folder, tmp_path, encoding, sep, decimal):
    noted = table[:600].round(3).assign(**{"note\nin two lines": 'é, "x"\ny'})
    noted.to_csv(tmp_path / "t.csv", encoding=encoding, sep=sep, decimal=decimal)
    for way in "--stream", "--no-stream":
        out = "--out", tmp_path / f"{way[2:]}.csv", "--decimal", decimal
        assert run("predict", folder / "model.nc", tmp_path / "t.csv", *out, way) == 0
    streamed, whole = (
        pd.read_csv(tmp_path / name, sep=sep, decimal=decimal)
        for name in ("stream.csv", "no-stream.csv")
    )
    assert len(streamed) == 600
    pd.testing.assert_frame_equal(streamed, whole, atol=1e-9)


def test_a_fit_on_a_sample_answers_and_counts_all_rows(table, folder, tmp_path, capsys):
    result = pd.read_parquet(folder / "fitted.parquet")
    assert result["a"].tolist() == table["a"].tolist()
    assert (result["predicted"] == result["truth"]).mean() > 0.98
    assert (result["label_doubt"].notna() == result["kind"].notna()).all()
    assert (result["confidence"][result["kind"].notna()] == 1).all()

    fit = "fit", folder / "whole.parquet", *FIT[:-1], "--sample", 182
    assert run(*fit, "--next", tmp_path / "ask.csv", "--batch", 3) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    counts = [int(line[1]) for line in lines if line[3:4] == ["to"] and line[0].endswith("':")]
    assert sum(counts) == pytest.approx(1182, abs=1)

    asked = pd.read_csv(tmp_path / "ask.csv", dtype=str)
    asked.assign(kind=asked["truth"]).to_csv(tmp_path / "ask.csv", index=False)
    assert run(*fit, "--answers", tmp_path / "ask.csv", "--out", tmp_path / "a.csv", "--quiet") == 0
    labelled = pd.read_csv(tmp_path / "a.csv").dropna(subset="kind")
    assert len(labelled) == 21
    assert (labelled["kind"] == labelled["truth"]).all()


def test_a_folders_name_gives_a_column(table, folder, tmp_path):
    table[:300].to_parquet(tmp_path / "by", partition_cols=["truth"], index=False)
    assert run("predict", folder / "model.nc", tmp_path / "by", "--out", tmp_path / "a.csv") == 0
    result = pd.read_csv(tmp_path / "a.csv")
    assert result["truth"].tolist() == sorted(table["truth"][:300])


def test_a_piece_with_no_values_stays_in_the_output(table, folder, tmp_path):
    rows = table[:450].copy()
    rows.iloc[:201, :3] = np.nan
    rows.to_parquet(tmp_path / "t.parquet")
    out = "--out", tmp_path / "a.parquet"
    assert run("predict", folder / "model.nc", tmp_path / "t.parquet", *out) == 0
    assert pd.read_parquet(out[1])["predicted"].isna().tolist() == [True] * 201 + [False] * 249


def test_a_fault_late_in_the_table_names_its_row_and_writes_nothing(
    table, folder, tmp_path, capsys
):
    faulty = table.astype({"b": object})
    faulty.iloc[[100, 500, 700], 0], faulty.iloc[1000, 1] = np.nan, "broken"
    faulty.to_csv(tmp_path / "t.csv", index=False)
    options = "--out", tmp_path / "a.csv", "--stream"
    assert run("predict", folder / "model.nc", tmp_path / "t.csv", *options) == 1
    said = capsys.readouterr().err
    assert "'broken' in row 1002" in said
    assert said.count("Missing values") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


def test_what_cannot_be_streamed_is_refused_at_once(table, folder, tmp_path, capsys):
    table[:5].to_parquet(tmp_path / "one.parquet")
    table[:5].drop(columns="truth").to_parquet(tmp_path / "two.parquet")
    for source, out, words in [
        (folder / "parts", folder / "parts" / "a.parquet", "part of the table"),
        (tmp_path, folder / "a.csv", "differ in the columns 'truth'"),
    ]:
        assert run("predict", folder / "model.nc", source, "--out", out) == 1
        assert words in capsys.readouterr().err


def test_pieces_with_nothing_to_answer_may_come_first(folder, tmp_path, capsys):
    rows = pd.read_parquet(folder / "whole.parquet")[:500]
    rows.loc[:399, [*"abc"]] = np.nan
    rows.to_parquet(tmp_path / "new.parquet")
    predict = "predict", folder / "model.nc", tmp_path / "new.parquet", "--stream", "--out"
    assert run(*predict, tmp_path / "out.parquet") == 0
    found, expected = map(pd.read_parquet, [tmp_path / "out.parquet", folder / "expected.parquet"])
    assert found["predicted"].isna().tolist() == [True] * 400 + [False] * 100
    np.testing.assert_allclose(found["p_ash"][400:], expected["p_ash"][400:500], atol=1e-6)

    rows[:400].to_parquet(tmp_path / "new.parquet")
    assert run(*predict, tmp_path / "none.parquet") != 0
    assert "No row has a value" in capsys.readouterr().err
    assert not (tmp_path / "none.parquet").exists()
