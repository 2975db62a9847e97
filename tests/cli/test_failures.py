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
from nebc_bayes._reuse import reusable
from nebc_bayes.cli import caching
from nebc_bayes.cli.wording import explain
from nebc_bayes.io.writer import write_table
from tests.cli.files import read_table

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
        write_table(draft, table.layout, [table.cells])
    assert explain(caught.value) == f"{name}: File too large, so it was not written."
    assert sorted(os.listdir()) == ["in.csv", name]
    assert Path(name).read_text() == "earlier"


def test_of_two_drafts_the_one_that_failed_is_named():
    with pytest.raises(OSError, match="b.csv"), replacing(Path("a.csv")), replacing(Path("b.csv")):
        raise OSError(errno.ENOSPC, "No space left on device")


@posix
@pytest.mark.parametrize(
    ("name", "words"), [("SIGTERM", ""), ("SIGINT", "nebc-bayes: interrupted.\n")]
)
def test_a_signal_ends_the_run_and_leaves_no_debris(name, words):
    process = python("""
import pathlib, signal, time
from nebc_bayes._files import replacing
from nebc_bayes.cli import main
def run(args):
    with replacing(pathlib.Path("out.csv")) as draft:
        draft.write_text("half")
        print(flush=True)
        time.sleep(60)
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
    assert (process.returncode, said) == (128 + number, words)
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
from nebc_bayes import _cache
from nebc_bayes.cli import commands, main
_cache.user_cache_path = lambda name: pathlib.Path("cache")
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


def test_compiled_code_that_was_used_last_is_kept():
    for name, read, written in ("a", 9, 1), ("b", 2, 2), ("c", 3, 3), ("d", 4, 4):
        Path(name).write_bytes(bytes(100))
        os.utime(name, (read, written))
    caching._trim(Path(), 250)
    assert sorted(os.listdir()) == ["a", "d"]


def test_a_later_run_reuses_work_by_its_content():
    calls = []

    @reusable
    def doubled(values):
        calls.append(values)
        return 2 * values

    def run(values):
        with caching.between_runs():
            np.testing.assert_array_equal(doubled(values), 2 * values)
        return len(calls)

    values = np.arange(900)
    assert [run(values), run(values.copy()), run(values.reshape(2, -1))] == [1, 1, 2]
