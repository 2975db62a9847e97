import gc
import inspect
import os
import re
from contextlib import contextmanager
from importlib.metadata import version

import matplotlib
import pytest
from hypothesis import settings

# Compiling is most of the suite's time, and XLA would take longer to optimise most programs than
# they take to run. It aborts on a flag that it does not know, so some are set only for the series
# of JAX that is known to have them.
_KNOWN = " --xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
_FLAGS = "--xla_backend_optimization_level=1" + _KNOWN * version("jax").startswith("0.10.")
os.environ.setdefault("XLA_FLAGS", _FLAGS)
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")  # Only a profiler reads those.
os.environ.setdefault("PJRT_NPROC", "1")  # The workers fill the cores.
# JAX's traces are millions of small objects, which Python would search for cycles again and again.
gc.set_threshold(50_000, 20, 100)
matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_itemcollected(item):
    """Mark each test that names ArviZ or stores a model. One that uses a helper marks itself."""
    function = getattr(item, "function", None)
    if function and re.search(r"arviz\b|nb\.(save|load)\(", inspect.getsource(function)):
        item.add_marker("interchange")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep a folder's tests in one worker, since they share shapes, and so compiled code."""
    for item in items:
        folder = item.path.parent.name
        group = {"answers": "samplers", "ddd": "samplers", "tests": item.path.stem}
        item.add_marker(pytest.mark.xdist_group(group.get(folder, folder)))


@pytest.fixture
def small_disk(monkeypatch):
    """Return a context in which a file cannot grow past 10 kB."""
    resource = pytest.importorskip("resource")
    monkeypatch.setattr("sys.dont_write_bytecode", True)  # An import would leave a cut-off .pyc.

    @contextmanager
    def limited():
        earlier = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, earlier[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, earlier)

    return limited


@pytest.fixture
def optimised():
    """For a program that runs for longer than it compiles."""
    import jax

    earlier = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", earlier)
