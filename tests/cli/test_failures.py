"""Full disks, signals and damaged caches."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from nebc_bayes._files import replacing
from nebc_bayes._reuse import reusable, reusing
from nebc_bayes.cli import cache
from nebc_bayes.cli.table import read_table
from nebc_bayes.cli.wording import explain
from nebc_bayes.cli.writing import write_table

posix = pytest.mark.skipif(os.name != "posix", reason="needs its signals and limits")


def python(program, **options):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", program], env=environment, **pipes, **options)


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.parquet"])
def test_a_failed_write_names_its_file_and_leaves_the_earlier_one(name, small_disk):
    rows = np.random.default_rng(0).random(2000)
    Path("in.csv").write_text("height,species\n" + "".join(f"{x},ash\n" for x in rows))
    Path(name).write_text("earlier")
    table = read_table(Path("in.csv"), ["species"])
    with pytest.raises(OSError, match=name) as caught, small_disk(), replacing(Path(name)) as draft:
        write_table(draft, table, table.cells)
    assert explain(caught.value) == f"{name}: File too large, so it was not written."
    assert sorted(os.listdir()) == ["in.csv", name]
    assert Path(name).read_text() == "earlier"


def test_of_two_drafts_the_one_that_failed_is_named():
    with pytest.raises(OSError, match="b.csv"), replacing(Path("a.csv")), replacing(Path("b.csv")):
        raise OSError(errno.ENOSPC, "No space left on device")


@posix
@pytest.mark.parametrize(
    ("name", "work", "word"),
    [
        ("SIGTERM", "time.sleep(60)", "terminated"),
        ("SIGINT", "hashlib.pbkdf2_hmac('sha256', b'', b'', 10**9)", "interrupted"),
    ],
    ids=["in Python", "in one long compiled call"],
)
def test_a_signal_ends_the_run_and_leaves_no_debris(name, work, word):
    process = python(f"""
import hashlib, pathlib, signal, time
from nebc_bayes._files import replacing
from nebc_bayes.cli import main
def run(args):
    with replacing(pathlib.Path("out.csv")) as draft:
        draft.write_text("half")
        print(flush=True)
        {work}
main._run = run
signal.signal(signal.SIGINT, signal.default_int_handler)
raise SystemExit(main.main(["fit", "t.csv", "--label", "y"]))
""")
    try:
        process.stdout.readline()
        assert os.listdir()
        process.send_signal(number := getattr(signal, name))
        said = process.communicate(timeout=30)[1]
    finally:
        process.kill()
    assert (process.returncode, said) == (128 + number, f"nebc-bayes: {word}.\n")
    assert os.listdir() == []


@posix
def test_a_reader_that_stops_reading_does_not_stop_the_run():
    process = python("from nebc_bayes.cli.wording import say; say('x' * 10**6); say('y')")
    process.stdout.close()
    assert (process.wait(), process.stderr.read()) == (0, "")


def test_help_the_version_and_a_wrong_flag_import_nothing_heavy():
    said = python("""
import sys
from nebc_bayes.cli.main import main
for words in ["--help"], ["fit", "--help"], ["--version"], ["fit", "--wrong"]:
    try: main(words)
    except SystemExit: pass
print("Loaded:", *{"numpy", "pandas", "jax", "scipy", "pyarrow"} & set(sys.modules))
""").communicate()[0]
    assert said.endswith("Loaded:\n")


def test_a_damaged_compilation_is_replaced_in_silence():
    said = python("""
import pathlib, zlib
from nebc_bayes.cli import cache, commands, main
cache.user_cache_path = lambda name: pathlib.Path("cache")
def fit(*_):
    import jax
    jax.clear_caches()
    jax.jit(jax.lax.sin)(1.0)
commands.fit, words = fit, ["fit", "t.csv", "--label", "y"]
main.main(words)
entries = list(pathlib.Path("cache/jax").iterdir())
for entry in entries: entry.write_bytes(b"cut")
main.main(words)
print({entry.stat().st_size > 100 for entry in entries})
""").communicate()
    assert said == ("{True}\n", "")


def test_the_cache_keeps_what_was_used_last_within_its_limit(monkeypatch):
    monkeypatch.setattr(cache, "user_cache_path", Path)
    monkeypatch.setattr(cache, "MAX_COMPILED_BYTES", 250)
    (folder := Path("nebc-bayes/jax")).mkdir(parents=True)
    for name, read, written in ("a", 9, 1), ("b", 2, 2), ("c", 3, 3), ("d", 4, 4):
        (folder / name).write_bytes(bytes(100))
        os.utime(folder / name, (read, written))
    with cache.caching():
        pass
    assert sorted(os.listdir(folder)) == ["a", "d"]


def test_the_shelf_goes_by_content_and_replaces_what_is_damaged(monkeypatch):
    calls = []

    @reusable
    def doubled(values):
        calls.append(values)
        return 2 * values

    def run(values, folder="shelf"):
        with reusing(cache.Shelf(Path(folder))):
            np.testing.assert_array_equal(doubled(values), 2 * values)
        return len(calls)

    assert [run(np.arange(900)), run(np.arange(900))] == [1, 1]
    (entry,) = Path("shelf").iterdir()
    entry.write_bytes(entry.read_bytes()[:500] + b"\xff" + entry.read_bytes()[501:])
    assert [run(np.arange(900)), run(np.arange(900)), run(np.arange(900).reshape(2, -1))] == [
        2,
        2,
        3,
    ]
    monkeypatch.setattr(cache, "MAX_GRAPH_BYTES", 16_000)
    assert (run(np.arange(901)), len(os.listdir("shelf"))) == (4, 2)
    Path("file").touch()
    assert run(np.arange(900), "file/unwritable") == 5
