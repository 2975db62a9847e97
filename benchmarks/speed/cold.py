"""Running a job in a new process with empty caches."""

import json
import os
import statistics
import subprocess
import sys
import time
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

ROOT = Path(__file__).parents[2]
_SCRATCH = TemporaryDirectory(prefix="nebc-speed-")
FOLDER = Path(_SCRATCH.name)


@cache
def _library():
    """Return the folder that holds the package, compiled as an installation would be."""
    subprocess.run([sys.executable, "-m", "compileall", "-q", ROOT / "nebc_bayes"], check=True)
    return ROOT


def run(kind, *arguments, caches=None):
    """Return the job's report. Its `seconds` run from before the interpreter starts."""
    report = FOLDER / "report.json"
    environment = {k: v for k, v in os.environ.items() if not k.startswith("JAX_")}
    environment |= {"PYTHONPATH": str(_library()), "XDG_CACHE_HOME": caches or mkdtemp(dir=FOLDER)}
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
