"""Measuring each figure in a process of its own, so that its stamp holds only what it used."""

import inspect
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import nullcontext
from multiprocessing import get_context
from pathlib import Path
from pkgutil import resolve_name

from threadpoolctl import threadpool_limits

from benchmarks.figures.catalogue import FIGURES
from benchmarks.figures.pages import publish
from benchmarks.figures.stamps import stamp_of


def measure(name, folder):
    """Return a figure's texts, its stamp and its seconds. The process must be a new one."""
    opened, figure, start = set(), FIGURES[name], time.perf_counter()

    def note(event, arguments):
        if event == "open" and isinstance(arguments[0], str | Path):
            opened.add(arguments[0])

    sys.addaudithook(note)
    function = resolve_name(f"benchmarks.{figure.function}")
    needs_data = "folder" in inspect.signature(function).parameters
    if needs_data and folder is None:
        raise SystemExit("It needs the public data. Give their folder as DATA, or to --data.")
    # The others run side by side, a core each.
    with (
        warnings.catch_warnings(action="ignore"),
        nullcontext() if figure.timed else threadpool_limits(1),
    ):
        texts = function(folder) if needs_data else function()
    return texts, stamp_of(opened.copy(), folder, figure.timed), time.perf_counter() - start


def measure_all(names, folder, jobs):
    """Publish each figure as soon as it is done. Return the names of those that failed."""
    failed = []
    with ProcessPoolExecutor(jobs, get_context("spawn"), max_tasks_per_child=1) as pool:
        running = {pool.submit(measure, name, folder): name for name in names}
        for done in as_completed(running):
            if error := done.exception():
                print(f"{running[done]} failed: {error.__cause__ or error}", flush=True)
                failed.append(running[done])
                continue
            texts, stamp, seconds = done.result()
            publish(running[done], texts, stamp)
            print(f"{running[done]} took {seconds:.0f} s", *texts.values(), sep="\n\n", flush=True)
    return failed
