"""What one run keeps on disk for the next: neighbours, spectra and JAX's compiled code."""

import glob
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

from nebc_bayes._cache import DiskCache, others_can_write, private_folder
from nebc_bayes._messages import warn
from nebc_bayes._reuse import fingerprint, reusing

MAX_COMPILED_BYTES = 200 * 10**6
MAX_GRAPH_BYTES = 2 * 10**9
_JAX_FOLDER = "JAX_COMPILATION_CACHE_DIR"
_JAX_TROUBLE = re.compile(r"Error \w+ persistent compilation cache entry for '(.*?)'")


@contextmanager
def between_runs() -> Iterator[None]:
    """Reuse earlier runs' work within the block, if the same code and libraries did it."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    libraries = map(version, ("numpy", "scipy", "scikit-learn", "faiss-cpu"))
    code = fingerprint(*map(Path.read_bytes, sources), *libraries)
    keep_compilations()
    with reusing(DiskCache("graphs", MAX_GRAPH_BYTES, version=code)):
        yield


def keep_compilations() -> None:
    """Give JAX a folder for its cache. It runs what it finds there, so others must not write it."""
    named = os.environ.get(_JAX_FOLDER)
    folder = named if named is not None else private_folder("jax") or ""
    if isinstance(folder, Path):
        _trim(folder, MAX_COMPILED_BYTES)
    elif named and Path(named).exists() and others_can_write(Path(named)):
        warn(f"Other users can write to {named}, so JAX's compiled code is not kept there.")
        folder = ""
    settings = {_JAX_FOLDER: str(folder), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0}
    for name, value in settings.items():
        os.environ[name] = str(value)  # JAX reads it if it is imported later.
        if "jax" in sys.modules:
            sys.modules["jax"].config.update(name.lower(), value)


def mend_compilations(warning: str) -> bool:
    """If JAX warns of a bad entry, delete it, since JAX never overwrites one. Say if it did."""
    if found := _JAX_TROUBLE.match(warning):
        for entry in Path(os.environ[_JAX_FOLDER]).glob(f"{glob.escape(found[1])}-*-cache"):
            with suppress(OSError):
                entry.unlink()
    return bool(found)


def _trim(folder: Path, limit: int) -> None:
    """Delete the files that were used longest ago, until the rest fit into `limit` bytes."""
    with suppress(OSError):  # Another run may be trimming too.
        entries = [(path.stat(), path) for path in folder.iterdir()]
        for facts, path in sorted(entries, key=lambda e: -max(e[0].st_atime, e[0].st_mtime)):
            if (limit := limit - facts.st_size) < 0:
                path.unlink()
