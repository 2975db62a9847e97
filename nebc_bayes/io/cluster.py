"""Work on a stream of pieces, in order and in bounded memory, on a Dask cluster."""

import pickle
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from importlib.util import find_spec
from typing import TypeVar

Piece = TypeVar("Piece")
Result = TypeVar("Result")
_PATIENCE = 30  # seconds to wait for the scheduler, and for a first worker


def map_on_cluster(
    work: Callable[[Piece], Result], pieces: Iterable[Piece], address: str
) -> Iterator[Result]:
    """Yield `work(piece)` for each piece. The workers need no access to the caller's files.

    `work` and the pieces travel inside tasks, so the scheduler repeats what a lost worker held.
    """
    if find_spec("distributed") is None:
        raise ValueError(
            'A cluster needs Dask. Run: pip install "dask[dataframe,distributed]>=2025.5.1"'
        )
    from distributed import Client, KilledWorker

    with Client(address, timeout=_PATIENCE, set_as_default=False) as client:
        client.wait_for_workers(1, _PATIENCE)

        def submit(function: Callable, *arguments: object) -> object:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                return client.submit(function, *arguments, pure=False)

        shared, pending = submit(pickle.loads, pickle.dumps(work)), deque[object]()
        try:
            for piece in pieces:
                pending.append(submit(_call, shared, piece))
                while len(pending) > 2 * max(sum(client.nthreads().values()), 1):
                    yield client.gather(pending.popleft())
            while pending:
                yield client.gather(pending.popleft())
        except KilledWorker as error:
            raise OSError(
                "Several workers died on the same rows. Give each more memory, and check that "
                "they have this version of nebc-bayes."
            ) from error


def _call(work: Callable[[Piece], Result], piece: Piece) -> Result:
    return work(piece)
