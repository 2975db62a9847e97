"""Whole runs. Their tables have one size, so that the samplers are compiled once."""

import base64
import os
import re
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nebc_bayes as nb
from nebc_bayes.cli import commands, report
from tests.answers import blobs
from tests.estimators.clusters import TRUTH, features, labels

EXAMPLES = Path(__file__).parents[2] / "examples"
FIT = ["fit", "trees.csv", "--label", "species"]
TREES = pd.DataFrame(features() * [1, 1000], columns=["height", "mass"]).round(3)
TREES.insert(0, "tag", [f"T{n:02}" for n in range(40)])
TREES["species"] = labels("ash", "elm", "")


@pytest.fixture(autouse=True)
def trees(in_an_empty_folder):
    TREES.to_csv("trees.csv", index=False)


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def test_fit_adds_answers_to_the_rows_and_says_what_it_did(run):
    done = run(*FIT, "--out", "out.csv")
    assert (done.code, done.err) == (0, "")
    assert "Used as numbers: 'height', 'mass'\nLeft out (identifier): 'tag'" in done.out
    before, after = (Path(name).read_text().splitlines() for name in ("trees.csv", "out.csv"))
    assert all(new.startswith(old + ",") for old, new in zip(before, after, strict=True))
    result = pd.read_csv("out.csv")
    assert result["predicted"].tolist() == ["ash"] * 20 + ["elm"] * 20
    assert_allclose(result["p_ash"] + result["p_elm"], 1)
    assert sorted(result["query_rank"].dropna()) == list(range(1, 11))


def test_the_seed_decides_the_result(run):
    for name, seed in (("a.csv", 1), ("b.csv", 1), ("c.csv", 2)):
        assert run(*FIT, "--out", name, "--seed", seed, "--quiet").out == ""
    assert files()["a.csv"] == files()["b.csv"] != files()["c.csv"]


def test_flags_reach_the_model(run):
    flags = "--sampler collapsed --base logistic --alpha 2 --gamma 0.5 --n-neighbors 7 --seed 3"
    run(*FIT, "--save", "model.nc", *flags.split(), "--class-proportions", "ash=0.4", "elm=0.6")
    expected = {"sampler": "collapsed", "base": "logistic", "alpha": 2, "gamma": 0.5}
    expected |= {"n_neighbors": 7, "random_state": 3, "class_proportions": {"ash": 0.4, "elm": 0.6}}
    params = nb.load("model.nc").get_params()
    assert {name: params[name] for name in expected} == expected


def test_the_answer_comes_first_and_the_chains_only_when_asked(run):
    brief = run(*FIT, "--out", "out.csv", "--level", 0.8).out
    assert "\n\nExpected accuracy on the unlabelled rows: " in brief
    assert ("80% interval" in brief, "90%" in brief, "α =" in brief) == (True, False, False)
    assert "The result is approximate; --verbose says how." in brief
    assert "α =" in run(*FIT, "--out", "out.csv", "--verbose").out


def test_groups_reach_the_fit_and_are_no_feature(run, monkeypatch):
    def stop(model, X, y, groups, **_):
        seen.update(features=list(X), groups=groups.tolist())
        raise KeyboardInterrupt

    seen, plots = {}, ["A", "B", "", "C"] * 10
    monkeypatch.setattr(nb.DDDClassifier, "fit", stop)
    TREES.assign(plot=plots).to_csv("trees.csv", index=False)
    done = run(*FIT, "--groups", "Plot", "--out", "out.csv")
    assert "Left out (groups of rows): 'plot'" in done.out
    assert seen == {"features": ["height", "mass"], "groups": plots}


def test_strata_and_their_chances_reach_the_fit(run):
    chances = np.where(side := np.arange(40) % 4 < 2, 0.5, 0.25)
    TREES.assign(side=side, chance=chances).to_csv("trees.csv", index=False)
    done = run(*FIT, "--label-probability", "Chance", "--save", "model.nc")
    assert "Left out (the chance of a label): 'chance'" in done.out
    assert nb.load("model.nc").rows_.observed.label_probability.tolist() == chances.tolist()
    assert "chance of a label is as given" in run(*FIT, "--strata", "side", "--out", "a.csv").out
    assert (
        "--label-probability must" in run(*FIT, "--label-probability", "mass", "--out", "b.csv").err
    )
    both = run(*FIT, "--strata", "side", "--label-design", "random", "--out", "c.csv")
    assert "--label-design does not combine with --strata" in both.err


def test_without_standardising_a_wide_column_is_warned_of_in_flags(run):
    done = run(*FIT, "--out", "out.csv", "--no-standardize")
    assert re.match("warning: Column 'mass' makes up .* leave out --no-standardize.\n", done.err)


def test_predict_reads_new_rows_by_the_stored_rules(run):
    TREES.assign(site=np.where(TRUTH, "south", "north")).to_csv("trees.csv", index=False)
    run(*FIT, "--save", "model.nc")
    Path("new.csv").write_text("Site;MASS;height\nNorth;10,5;0,1\nwest;;2,1\nsouth;9e5;900\n")
    done = run("predict", "model.nc", "new.csv", "--out", "out.parquet")
    for warning in ("has 'west', which the model has not seen", "Missing values", "lie far"):
        assert warning in done.err
    model, result = nb.load("model.nc"), pd.read_parquet("out.parquet")
    rows = [[0.1, 10.5, 1, 0], [2.1, TREES["mass"].median(), 0, 0], [900, 9e5, 0, 1]]
    expected = model.results(pd.DataFrame(rows, columns=model.feature_names_in_))
    assert_allclose(result["p_elm"], expected["p_elm"])
    assert result["far"].iloc[[0, 2]].tolist() == [False, True]

    done = run("predict", "model.nc", EXAMPLES / "new-wines.csv", "--dry-run")
    assert "must have every column that the model uses. There is no column 'height'" in done.err


def test_predict_takes_a_model_from_python_if_it_names_its_columns(run):
    model = nb.HarmonicClassifier(length_scales=[1, 1000])
    nb.save(model.fit(TREES[["height", "mass"]], labels()), "named.nc")
    run("predict", "named.nc", "trees.csv", "--out", "out.csv")
    assert pd.read_csv("out.csv")["predicted"].tolist() == TRUTH.tolist()
    nb.save(model.fit(TREES[["height", "mass"]].to_numpy(), labels()), "unnamed.nc")
    assert (
        "does not say which columns" in run("predict", "unnamed.nc", "trees.csv", "--dry-run").err
    )


def test_a_dry_run_explains_the_example_and_writes_nothing(run):
    done = run("fit", EXAMPLES / "wines.csv", "--label", "cultivar", "--out", "o.csv", "--dry-run")
    assert "12 rows labelled, in 3 classes: 'A' (4), 'B' (4), 'C' (4)" in done.out
    assert list(files()) == ["trees.csv"]


def test_the_report_is_self_contained_and_shows_users_text_as_text(run):
    names = ["<script>ash", "$elm^$ &\x1b[31m co"]
    table = TREES.assign(species=labels(*names, ""), tag="<i>" + TREES["tag"])
    table.to_csv("trees.csv", index=False)
    done = run(*FIT, "--report", "report.html")
    page = Path("report.html").read_text(encoding="utf-8")
    assert "\x1b" not in done.out + done.err + page
    names[1] = names[1].replace("\x1b", r"\x1b")
    assert not re.search("<script|<i>|<link|https?:", page)
    assert "&lt;script&gt;ash" in page
    assert "&gt;T" not in page  # The column was left out.
    assert re.findall("<h2>(.*)</h2>", page)[:5] == [
        *("Map", "Class counts", "Rows to label next", "Suspect labels", "Diagnostics")
    ]
    images = re.findall('src="data:image/svg\\+xml;base64,(.*?)"', page)
    assert len(images) == page.count("src=") == 2
    for image in images:
        assert set(names) <= set(ElementTree.fromstring(base64.b64decode(image)).itertext())


def test_the_report_shows_a_group_with_no_label_on_the_users_own_map(run):
    table = pd.DataFrame(blobs.X).add_prefix("x").assign(east=blobs.X[:, 1], north=blobs.X[:, 2])
    table["kind"] = np.array(["ash", "elm", ""])[blobs.labels((0, 1))]
    table.to_csv("groups.csv", index=False)
    flags = ["fit", "groups.csv", "--label", "kind", "--ignore", "east", "north", "--map", "east"]
    assert run(*flags, "north", "--report", "report.html").code == 0
    page = Path("report.html").read_text(encoding="utf-8")
    assert {"Groups with no label", "Reliability"} <= set(re.findall("<h2>(.*)</h2>", page))
    assert "14 of 14 came out right" in page
    assert "The labels are taken as" in page
    image = base64.b64decode(re.findall('base64,(.*?)"', page)[0])
    assert {"north", "group 1: no label"} <= set(ElementTree.fromstring(image).itertext())
    assert "two columns of numbers" in run(*flags, "kind", "--report", "report.html").err


def test_the_report_of_a_fully_labelled_table_finds_the_wrong_label(run):
    species = np.where(TRUTH, "elm", "ash")
    species[7] = "elm"
    TREES.assign(species=species).to_csv("trees.csv", index=False)
    run(*FIT, "--report", "report.html")
    page = Path("report.html").read_text(encoding="utf-8")
    assert "nothing to fill in" in page
    assert re.findall(r'"number">(\d+)</td>.*<td>elm<', page) == ["9"]


@pytest.mark.parametrize(("trouble", "code"), [(KeyboardInterrupt, 130), (OSError("Full."), 1)])
def test_trouble_with_the_last_file_leaves_all_as_they_were(run, monkeypatch, trouble, code):
    def fail(path, *_):
        path.write_text("half")
        raise trouble

    monkeypatch.setattr(report, "write_report", fail)
    for name in ("out.csv", "report.html"):
        Path(name).write_text("earlier")
    before = files()
    done = run(*FIT, "--out", "out.csv", "--save", "model.nc", "--report", "report.html", "--force")
    assert (done.code, done.err.count("\n")) == (code, 1)
    assert files() == before


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ([], 2, "required"),
        (["fit", "trees.csv"], 2, "required: --label"),
        ([*FIT, "--gamma", "1"], 2, "at least 0 and below 1"),
        ([*FIT, "--level", "90"], 2, "such as 0.9"),
        ([*FIT, "--class-proportions", "0.5"], 2, "like ash=0.7"),
        ([*FIT, "--encoding", "base64"], 2, "use a name like cp1250"),
        (FIT, 1, "Nothing would be written"),
        ([*FIT, "--out", "./trees.csv"], 1, "would overwrite trees.csv, which is an input"),
        ([*FIT, "--out", "a.csv", "--report", "a.csv"], 1, "which is --out"),
        ([*FIT, "--out", "out.json"], 1, "must end in .csv"),
        ([*FIT, "--out", "nowhere/out.csv"], 1, "folder does not exist"),
        ([*FIT, "--save", "."], 1, "not an ordinary file"),
        ([*FIT, "--save", "m.nc", "--class-proportions", "oak=0.5"], 1, "--class-proportions must"),
        (["fit", "none.csv", "--label", "y", "--dry-run"], 1, "none.csv: No such file"),
        (["fit", "trees.csv", "--label", "mass", "--dry-run"], 1, "a continuous measurement"),
        (["predict", "trees.csv", "trees.csv", "--dry-run"], 1, "not a stored model"),
    ],
)
def test_an_error_is_a_line_or_two_and_touches_no_file(run, words, code, message):
    before, done = files(), run(*words)
    assert done.code == code
    assert message in done.err
    assert done.err.count("\n") <= 2
    assert files() == before


def test_a_bug_shows_its_traceback_only_when_asked(run, monkeypatch):
    monkeypatch.setattr(commands, "fit", lambda *_: 1 / 0)
    assert re.fullmatch(".*Unexpected ZeroDivisionError.*--traceback.*\n", run(*FIT).err)
    with pytest.raises(ZeroDivisionError):
        run(*FIT, "--traceback")


def test_stages_are_shown_on_a_terminal(run, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "Fitting…" in run(*FIT, "--out", "out.csv").err
    assert run(*FIT, "--out", "out.csv", "--quiet").err == ""


@pytest.mark.parametrize("command", ["fit", "predict"])
def test_the_reference_describes_every_flag_of_the_help(run, command):
    reference = (EXAMPLES.parent / "docs" / "api.md").read_text(encoding="utf-8")
    named = re.search(r"argparse::\s+:module: (\S+)\s+:func: (\S+)", reference)
    parser = resolve_name(f"{named[1]}:{named[2]}")()
    actions = parser._subparsers._group_actions[0].choices[command]._actions
    flags = set(re.findall(r"^  (--[a-z-]+)", run(command, "--help").out, re.MULTILINE))
    assert "--out" in flags
    assert flags <= {flag for action in actions if action.help for flag in action.option_strings}


@pytest.mark.skipif(sys.platform != "linux", reason="only there does XDG_CACHE_HOME move the cache")
def test_a_real_process_keeps_its_compilations_and_survives_an_ascii_console(tmp_path):
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "PYTHONIOENCODING": "ascii"}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    # A plain fit compiles nothing, so something else is compiled under the command's settings.
    program = "from nebc_bayes.cli.main import main; main(); import jax; jax.numpy.sin(1)"
    command = [sys.executable, "-c", program, *FIT, "--out", "out.csv", "--alpha", "inf"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.endswith("Wrote out.csv\n")
    assert list((tmp_path / "nebc-bayes" / "jax").iterdir())
