"""The one cache on disk. It is private to the user, checks each entry, and evicts the oldest.

A cache that is full, damaged or read-only costs time and nothing else.
"""

import hashlib
import os
import pickle
import sqlite3
import stat
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from platformdirs import user_cache_path

from nebc_bayes._messages import warn

R = TypeVar("R")

_HOUR = 3600  # The time of an entry's last use is renewed no more often, since that is a write.
_SCHEMA = """CREATE TABLE IF NOT EXISTS entries
    (key TEXT UNIQUE, used INTEGER, checksum BLOB, value BLOB)"""
_EVICT = """DELETE FROM entries WHERE rowid IN (SELECT rowid FROM (
    SELECT rowid, sum(length(value)) OVER (ORDER BY used DESC, rowid DESC) AS total FROM entries
    ) WHERE total > ?)"""


def others_can_write(folder: Path) -> bool:
    """Return whether another user could put a file into this folder, or replace the folder."""
    if os.name != "posix":
        return False  # On Windows a user's cache inherits the private rights of their profile.
    facts = folder.stat()
    modes = [parent.stat().st_mode for parent in folder.resolve().parents]
    replaceable = any(mode & stat.S_IWOTH and not mode & stat.S_ISVTX for mode in modes)
    return facts.st_uid != os.geteuid() or bool(facts.st_mode & 0o022) or replaceable


def private_folder(name: str) -> Path | None:
    """Return a folder of the cache that only this user can enter, or None if there is none."""
    root = user_cache_path("nebc-bayes")
    try:
        for folder in root, root / name:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if others_can_write(folder):
                warn(
                    f"Other users can write to the cache {folder}, so it is not used. Delete it, "
                    f"or set XDG_CACHE_HOME to a folder of your own."
                )
                return None
            folder.chmod(0o700)
    except OSError:
        return None
    return root / name


class DiskCache:
    """Bytes under text keys, in a folder `name` of the cache that holds about `limit` bytes.

    Make keys with `_reuse.fingerprint`, so that they reveal nothing of the user's data. `fetch`
    returns only objects that were kept under the same `version`.
    """

    def __init__(self, name: str, limit: int, version: str = "") -> None:
        folder = private_folder(name)
        self._path, self._limit = folder and folder / "entries.sqlite", limit
        self._version = version

    def read(self, keys: Iterable[str]) -> dict[str, bytes]:
        """Return the entries that are there and undamaged."""
        found, now = {}, int(time.time())

        def find(database: sqlite3.Connection) -> None:
            for key in keys:
                query = "SELECT used, checksum, value FROM entries WHERE key = ?"
                for used, checksum, value in database.execute(query, [key]).fetchall():
                    if isinstance(value, bytes) and checksum == _checksum(key, value):
                        found[key] = value
                    if used < now - _HOUR:
                        database.execute("UPDATE entries SET used = ? WHERE key = ?", [now, key])

        self._attempt(find)
        return found

    def write(self, entries: Mapping[str, bytes]) -> None:
        """Keep these entries, and delete those used longest ago if the cache is then too large."""
        now, small = int(time.time()), [k for k, v in entries.items() if len(v) < self._limit / 2]
        rows = ((key, now, _checksum(key, entries[key]), entries[key]) for key in small)

        def add(database: sqlite3.Connection) -> None:
            database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)", rows)
            pages, free, size = (
                database.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("page_count", "freelist_count", "page_size")
            )
            if (used := (pages - free) * size) > self._limit:
                (held,) = database.execute("SELECT sum(length(value)) FROM entries").fetchone()
                # A tenth is freed beyond need, so that the next write need not evict again.
                database.execute(_EVICT, [0.9 * (held or 0) * self._limit / used])

        self._attempt(add)

    def fetch(self, key: str, compute: Callable[[], R]) -> R:
        """Return the object kept under `key`, computing and keeping it if there is none."""
        if found := self.read([key := self._version + key]):
            return pickle.loads(found[key])
        result = compute()
        self.write({key: pickle.dumps(result, pickle.HIGHEST_PROTOCOL)})
        return result

    def _attempt(self, work: Callable[[sqlite3.Connection], None]) -> None:
        """Do the work in one transaction, if the file allows. A damaged file is deleted."""
        if self._path is None:
            return
        with suppress(OSError):
            self._path.touch(0o600)
            try:
                with closing(sqlite3.connect(self._path, timeout=30)) as database, database:
                    database.execute(_SCHEMA)
                    work(database)
            except sqlite3.Error as error:
                if type(error) is sqlite3.DatabaseError:  # Its subclasses mean full or busy.
                    self._path.unlink()


def _checksum(key: str, value: bytes) -> bytes:
    digest = hashlib.sha256(key.encode())
    digest.update(value)
    return digest.digest()
