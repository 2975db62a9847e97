import os
import signal
import sys

import cloudpickle
import dask
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, WorkerPlugin


@pytest.fixture(scope="package")
def table():
    """Three groups of unequal size, with 6 labels of each, and the truth."""
    rng = np.random.default_rng(0)
    truth = np.concatenate([np.arange(18) % 3, rng.choice(3, 1182, p=[0.6, 0.3, 0.1])])
    frame = pd.DataFrame(6 * np.eye(3)[truth] + rng.standard_normal((1200, 3)), columns=[*"abc"])
    names = np.array(["ash", "elm", "oak"])[truth]
    frame = frame.assign(kind=pd.Series(names).where(frame.index < 18), truth=names)
    return frame.sample(frac=1, random_state=0).set_axis(10 * frame.index)


class DieOnce(WorkerPlugin):
    """Kill the first worker that has finished two tasks and begins another."""

    def __init__(self, flag):
        self.flag, self.finished = flag, 0

    def transition(self, key, start, finish, **_):
        self.finished += (start, finish) == ("executing", "memory")
        if finish == "executing" and self.finished >= 2:
            try:
                self.flag.touch(exist_ok=False)
            except FileExistsError:
                return
            os.kill(os.getpid(), signal.SIGKILL)


@pytest.fixture(scope="package")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "5s"}),  # spent on a dead worker
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=0, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def failing_cluster(client, tmp_path):
    """Two worker processes, one of which must die during the test."""
    client.wait_for_workers(2)
    before = set(client.run(os.getpid).values())
    cloudpickle.register_pickle_by_value(sys.modules[__name__])  # workers cannot import tests
    client.register_plugin(DieOnce(tmp_path / "killed"), name="die")
    yield client
    cloudpickle.unregister_pickle_by_value(sys.modules[__name__])
    assert len(before - set(client.run(os.getpid).values())) == 1
