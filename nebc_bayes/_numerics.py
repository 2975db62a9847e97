"""Precision, threads and memory, handled without touching global settings.

JAX is imported where it is used, here and in all that a default fit needs: the fit does without it.
"""

import functools
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import ParamSpec, TypeVar

import numpy as np
import psutil
from joblib import cpu_count
from numpy.typing import DTypeLike
from threadpoolctl import ThreadpoolController

from nebc_bayes._messages import Message
from nebc_bayes._progress import progress_bar

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def is_traced(*values: object) -> bool:
    """Whether any value is being traced by `jit`, `grad` or `vmap`."""
    import jax

    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def in_float64(function: Callable[P, R]) -> Callable[P, R]:
    """Run JAX code in float64 and return NumPy.

    Under a JAX transformation the caller's precision applies instead: a trace cannot change
    precision halfway, as its backward pass runs after the context has closed.
    """

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        import jax

        if is_traced(args, kwargs):
            return function(*args, **kwargs)
        # A model under `jit` may call this on constants, which must not join its trace.
        with jax.core.eval_context(), jax.enable_x64(True):
            return jax.tree.map(_to_numpy, function(*args, **kwargs))

    return wrapper


def _to_numpy(leaf: object) -> object:
    import jax

    return np.array(leaf) if isinstance(leaf, jax.Array) and not is_traced(leaf) else leaf


def num_threads() -> int:
    """Return the cores that may be used, within the user's limits on BLAS and OpenMP.

    Those are set by OMP_NUM_THREADS and its kin, or by `threadpoolctl.threadpool_limits`.
    """
    if allowed := _allowed_threads.get():
        return allowed
    return min(cpu_count(), *(pool.num_threads for pool in _thread_pools().lib_controllers), 2**16)


def thread_map(function: Callable[[T], R], items: Iterable[T], step: str = "") -> list[R]:
    """Map over the cores. For SciPy's sparse products, which release the GIL but use one core.

    If the work can take long, name its `step`, and it gets a progress bar.
    """
    items = list(items)
    count = num_threads() if len(items) > 1 else 1
    with ThreadPoolExecutor(count) as pool:
        results = (pool.map if count > 1 else map)(function, items)
        return list(progress_bar(step, len(items), " blocks", results) if step else results)


@contextmanager
def one_thread(user_api: str | None = None) -> Iterator[None]:
    """Hold BLAS and OpenMP to one thread. OpenMP's limit binds the calling thread alone."""
    token = _allowed_threads.set(num_threads())  # our own limit must not pass for the user's
    try:
        with _thread_pools().limit(limits=1, user_api=user_api):
            yield
    finally:
        _allowed_threads.reset(token)


# For matrices too small to gain from threads, and beside threads of our own.
one_blas_thread = functools.partial(one_thread, "blas")
_thread_pools = functools.cache(ThreadpoolController)  # finding the libraries is slow
_allowed_threads: ContextVar[int] = ContextVar("allowed_threads", default=0)


def blocks(length: int, size: int) -> list[slice]:
    """Cut `range(length)` into consecutive slices of at most `size`."""
    size = max(size, 1)
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return zeros that start on a 64-byte boundary. JAX on a CPU uses such an array uncopied."""
    num_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(num_bytes + 64, np.uint8)
    start = -room.ctypes.data % 64
    return room[start : start + num_bytes].view(dtype).reshape(shape)


def next_power_of_two(number: float) -> int:
    """Round a size up, so that similar problems share one compiled program."""
    return 1 << (max(int(np.ceil(number)), 1) - 1).bit_length()


def memory_limit() -> int:
    """Return the bytes that the machine, its container and `ulimit` allow."""
    limits = [psutil.virtual_memory().total]
    with suppress(OSError, ValueError):  # The file is missing or says "max" if there is no limit.
        limits.append(int(_CONTAINER_LIMIT.read_text()))
    if sys.platform == "linux":  # other systems do not enforce these
        process = psutil.Process()
        used = process.memory_info()
        for kind, reserved in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                limits.append(max(limit - reserved, 0))
    return min(limits)


def require_memory(num_bytes: float, what: str, remedy: str) -> None:
    """Refuse at once a request that this process cannot hold."""
    if num_bytes > 10**7 and num_bytes > 0.8 * (limit := memory_limit()):
        needs = f"{what} needs about {num_bytes / 1e9:,.{0 if num_bytes >= 1e10 else 1}f} GB"
        raise MemoryError(
            Message(needs, f", and the limit here is {limit / 1e9:,.1f} GB. ", remedy)
        )


def even_uniforms(count: int, rng: np.random.Generator) -> np.ndarray:
    """Return evenly spread values between 0 and 1, in a random order."""
    return (rng.permutation(count) + 0.5) / count
