"""Precision, threads and memory, handled without touching global settings.

JAX is imported where it is used, here and in all that a default fit needs: the fit does without it.
"""

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

import numpy as np
import psutil
from joblib import cpu_count
from numpy.typing import DTypeLike
from threadpoolctl import ThreadpoolController

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")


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
        with jax.enable_x64(True):
            return jax.tree.map(_to_numpy, function(*args, **kwargs))

    return wrapper


def _to_numpy(leaf: object) -> object:
    import jax

    return np.array(leaf) if isinstance(leaf, jax.Array) and not is_traced(leaf) else leaf


def thread_map(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map over all cores. For SciPy's sparse products, which release the GIL but use one core."""
    with ThreadPoolExecutor(cpu_count()) as pool:
        return list(pool.map(function, items))


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread, for matrices too small to gain and beside threads of our own."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold BLAS and OpenMP to one thread. OpenMP's limit binds the calling thread alone."""
    with _thread_pools().limit(limits=1):
        yield


_thread_pools = functools.cache(ThreadpoolController)  # finding the libraries is slow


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


def require_memory(num_bytes: float, what: str, remedy: str) -> None:
    """Refuse at once a request that this machine cannot hold."""
    total = psutil.virtual_memory().total
    if num_bytes > 0.8 * total:
        raise MemoryError(
            f"{what} needs about {num_bytes / 1e9:,.0f} GB, and this machine has "
            f"{total / 1e9:,.0f} GB. {remedy}"
        )
