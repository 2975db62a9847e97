"""Running a job in a new process with empty caches, on today's library or on the release."""

import io
import json
import os
import statistics
import subprocess
import sys
import tarfile
import time
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

RELEASE = "18a29da"
ROOT = Path(__file__).parents[2]
_SCRATCH = TemporaryDirectory(prefix="nebc-speed-")
FOLDER = Path(_SCRATCH.name)


@cache
def release():
    """Return a folder that holds the release's package, compiled as an installation would be."""
    command = ["git", "-C", ROOT, "archive", RELEASE, "nebc_bayes"]
    archive = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(FOLDER / RELEASE, filter="data")
    return _compiled(FOLDER / RELEASE)


@cache
def today():
    return _compiled(ROOT)


def _compiled(folder):
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder / "nebc_bayes"], check=True)
    return folder


def run(kind, *arguments, library=today, caches=None):
    """Return the job's report. Its `seconds` run from before the interpreter starts."""
    report = FOLDER / "report.json"
    environment = {k: v for k, v in os.environ.items() if not k.startswith("JAX_")}
    environment |= {"PYTHONPATH": str(library()), "XDG_CACHE_HOME": caches or mkdtemp(dir=FOLDER)}
    command = [sys.executable, "-P", Path(__file__).with_name("job.py"), report, kind, *arguments]
    start = time.time()
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"The job {kind} failed:\n{done.stderr}")
    result = json.loads(report.read_text())
    ends = {key: value for key, value in result.items() if key.endswith("end")}
    return result | {key.replace("end", "seconds"): end - start for key, end in ends.items()}


def in_turns(jobs, rounds):
    """Run each job in turn, so that a machine's slow spells hit all. Return each one's medians."""
    reports = [[job() for job in jobs] for _ in range(rounds)]
    return [
        {key: statistics.median(report[key] for report in repeats) for key in repeats[0]}
        for repeats in zip(*reports, strict=True)
    ]
