import gc
import inspect
import os
from contextlib import contextmanager
from importlib.metadata import version

import matplotlib
import pytest
from hypothesis import settings

# Compiling is most of the suite's time, and these settings halve it. XLA aborts on a flag that it
# does not know, so the second is set only for the series of JAX that is known to have it.
_OLDER_EMITTERS = " --xla_cpu_use_fusion_emitters=false" * version("jax").startswith("0.10.")
os.environ.setdefault("XLA_FLAGS", f"--xla_backend_optimization_level=1{_OLDER_EMITTERS}")
os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")  # Only a profiler reads those.
# JAX's traces are millions of small objects, which Python would search for cycles again and again.
gc.set_threshold(50_000, 20, 100)
matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_itemcollected(item):
    """Mark each test that imports ArviZ. One that uses it through a helper marks itself."""
    function = getattr(item, "function", None)
    if function and "import arviz" in inspect.getsource(function):
        item.add_marker("interchange")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep the tests that share shapes in one worker, so that they share compiled code."""
    for item in items:
        folder = item.path.parent.name
        mostly_jax = folder in ("answers", "ddd", "samplers") or item.path.stem == "test_gallery"
        item.add_marker(pytest.mark.xdist_group("jax" if mostly_jax else folder))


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


@pytest.fixture(scope="module")
def quick_compilation():
    """For programs so small that XLA takes longer to optimise them than they take to run."""
    import jax

    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)
