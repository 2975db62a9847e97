"""What one run keeps on disk for the next: compiled code, neighbours and spectra.

A cache that is full, damaged or read-only costs time and nothing else.
"""

import glob
import hashlib
import os
import pickle
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

from platformdirs import user_cache_path

from nebc_bayes._files import replacing
from nebc_bayes._reuse import fingerprint, reusing

R = TypeVar("R")

MAX_COMPILED_BYTES = 200 * 10**6
MAX_GRAPH_BYTES = 2 * 10**9
_JAX_TROUBLE = re.compile(
    r"Error (?:reading|writing) persistent compilation cache entry for '(.*?)'"
)


class Shelf:
    """A folder of results, each in a file that starts with its checksum."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # What other code computed, or pickled, is not to be trusted.
        sources = sorted(Path(__file__).parents[1].rglob("*.py"))
        libraries = map(version, ("numpy", "scipy", "scikit-learn", "faiss-cpu"))
        self._code = fingerprint(b"".join(map(Path.read_bytes, sources)), *libraries)

    def fetch(self, key: str, compute: Callable[[], R]) -> R:
        path = self._folder / fingerprint(self._code, key)
        with suppress(OSError):
            content = memoryview(path.read_bytes())
            if hashlib.sha256(content[32:]).digest() == content[:32]:
                with suppress(OSError):
                    path.touch()
                return pickle.loads(content[32:])
        result = compute()
        pickled = pickle.dumps(result, pickle.HIGHEST_PROTOCOL)
        if len(pickled) <= MAX_GRAPH_BYTES // 2:
            with suppress(OSError):
                self._folder.mkdir(0o700, parents=True, exist_ok=True)
                trim(self._folder, MAX_GRAPH_BYTES - len(pickled) - 32)
                with replacing(path) as draft, draft.open("wb") as file:
                    file.writelines([hashlib.sha256(pickled).digest(), pickled])
        return result


@contextmanager
def caching() -> Iterator[None]:
    """Reuse earlier runs' work within the block."""
    root = user_cache_path("nebc-bayes")
    keep_compilations(root / "jax")
    try:
        with reusing(Shelf(root / "graphs")):
            yield
    finally:
        trim(root / "jax", MAX_COMPILED_BYTES)


def keep_compilations(folder: Path) -> None:
    """The process is ours, so its settings are too. A folder that the user names is theirs."""
    settings = {"jax_persistent_cache_min_compile_time_secs": 0}
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        with suppress(OSError):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            settings["jax_compilation_cache_dir"] = str(folder)  # type: ignore
    for name, value in settings.items():
        os.environ[name.upper()] = str(value)  # JAX reads it if it is imported later
        if "jax" in sys.modules:
            sys.modules["jax"].config.update(name, value)


def mend_compilations(warning: str) -> bool:
    """If JAX warns of a bad entry, delete it, since JAX never overwrites one. Say if it did."""
    if found := _JAX_TROUBLE.match(warning):
        folder = Path(os.environ["JAX_COMPILATION_CACHE_DIR"])
        for entry in folder.glob(f"{glob.escape(found[1])}-*-cache"):
            with suppress(OSError):
                entry.unlink()
    return bool(found)


def trim(folder: Path, limit: int) -> None:
    """Delete the files that were used longest ago, until the rest fit into `limit` bytes."""
    entries = []
    for path in folder.rglob("*"):
        with suppress(OSError):  # another run may be trimming too
            if path.is_file():
                facts = path.stat()
                entries.append((max(facts.st_atime, facts.st_mtime), facts.st_size, path))
    for _, size, path in sorted(entries, reverse=True):
        limit -= size
        if limit < 0:
            with suppress(OSError):
                path.unlink()
