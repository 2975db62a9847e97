"""The cache on disk: private, checked and bounded."""

import os

import pytest

from nebc_bayes import DataWarning, _cache
from nebc_bayes._cache import DiskCache

posix = pytest.mark.skipif(os.name != "posix", reason="needs its permissions")


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setattr(_cache, "user_cache_path", lambda name: tmp_path / name)
    return tmp_path / "nebc-bayes"


def test_a_result_is_computed_once():
    assert DiskCache("a", 10**6).fetch("key", lambda: [1]) == [1]
    assert DiskCache("a", 10**6).fetch("key", lambda: [2]) == [1]


@pytest.mark.parametrize("damage", [b"valuable", b"SQLite format"], ids=["an entry", "the file"])
def test_what_is_damaged_is_not_read_and_is_replaced(root, damage):
    cache = DiskCache("a", 10**6)
    cache.write({"key": b"valuable"})
    (path,) = (root / "a").iterdir()
    path.write_bytes(path.read_bytes().replace(damage, damage.upper()))
    assert cache.read(["key"]) == {}
    cache.write({"key": b"again"})
    assert cache.read(["key", "other"]) == {"key": b"again"}


def test_what_was_used_longest_ago_goes_first(monkeypatch):
    cache, clock = DiskCache("a", 380_000), iter(range(0, 10**7, 10**4))
    monkeypatch.setattr(_cache.time, "time", lambda: next(clock))
    for key in "abc":
        cache.write({key: bytes(100_000)})
    cache.read("a")
    cache.write({"d": bytes(100_000), "too large": bytes(200_000)})
    assert set(cache.read([*"abcd", "too large"])) == {*"acd"}


@posix
def test_only_the_user_can_read_it(root):
    root.mkdir(0o755)
    DiskCache("a", 10**6).write({"key": b"secret"})
    assert {path.stat().st_mode & 0o077 for path in [root, *root.rglob("*")]} == {0}


@posix
@pytest.mark.parametrize(("folder", "mode"), [("a", 0o770), (".", 0o707), ("..", 0o777)])
def test_nothing_is_read_from_a_folder_that_others_can_write_to(root, folder, mode):
    DiskCache("a", 10**6).write({"key": b"planted"})
    (root / folder).chmod(mode)
    with pytest.warns(DataWarning, match="Other users can write"):
        assert DiskCache("a", 10**6).read(["key"]) == {}


def test_a_cache_that_cannot_be_made_costs_nothing(root):
    root.touch()
    assert DiskCache("a", 10**6).fetch("key", lambda: 1) == 1
