import sys
import threading

import psutil
import pytest
from threadpoolctl import threadpool_limits

from nebc_bayes import _numerics


@pytest.mark.parametrize("limit", [1, 2])
def test_threads_keep_to_the_users_limit_and_not_to_our_own(limit, monkeypatch):
    monkeypatch.setattr(_numerics, "cpu_count", lambda: 8)
    together = threading.Barrier(limit, timeout=30)

    def work(_):
        together.wait()
        return threading.get_ident()

    with threadpool_limits(limit), _numerics.one_thread():
        assert len(set(_numerics.thread_map(work, range(16)))) == limit


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces it")
@pytest.mark.parametrize(("kind", "used"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_a_request_past_ulimit_is_refused(kind, used):
    process, kind = psutil.Process(), getattr(psutil, kind)
    earlier = process.rlimit(kind)
    process.rlimit(kind, (getattr(process.memory_info(), used) + 10**9, earlier[1]))
    try:
        _numerics.require_memory(5e8, "This", "Ask for less.")
        with pytest.raises(MemoryError, match="about 1.5 GB, and the limit here is 1.0 GB. Ask"):
            _numerics.require_memory(1.5e9, "This", "Ask for less.")
    finally:
        process.rlimit(kind, earlier)


def test_a_containers_limit_is_heeded(tmp_path, monkeypatch):
    monkeypatch.setattr(_numerics, "_CONTAINER_LIMIT", limit := tmp_path / "memory.max")
    limit.write_text("max\n")
    assert _numerics.memory_limit() > 700
    limit.write_text("700\n")
    assert _numerics.memory_limit() == 700
