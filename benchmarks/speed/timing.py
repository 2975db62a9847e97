"""Timing one piece of work in a process of its own, so that cold is cold and memory is its own."""

import os
import re
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_SECONDS_OF_REPEATS = 3


class Timing(NamedTuple):
    cold: float  # seconds for the first call, compilation included and imports not
    warm: float  # the median of later calls
    peak: float  # the process's largest resident memory by the end of the first call, in GB
    result: Any


def isolated(function, *arguments):
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure(work, *arguments, repeats=1):
    """Call `work` once cold, and then at least `repeats` times; quick work is repeated more."""
    return isolated(_measure, work, arguments, repeats)


def timed(work, *arguments):
    start = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - start, result


def _measure(work, arguments, repeats):
    cold, result = timed(work, *arguments)
    peak, later = _peak_memory(), []
    while len(later) < repeats or (repeats and sum(later) < _SECONDS_OF_REPEATS):
        later.append(timed(work, *arguments)[0])
    return Timing(cold, float(np.median(later or [cold])), peak, result)


def _peak_memory():
    """Linux's own figure. `getrusage` would report the parent's peak if that was larger."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e9
