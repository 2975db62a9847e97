"""Progress bars for the steps that can take more than a few seconds."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm.auto import tqdm

_DELAY = 2.0  # seconds; a step that ends sooner shows no bar
_wanted: ContextVar[bool | None] = ContextVar("progress", default=None)


@contextmanager
def showing_progress(wanted: bool | None) -> Iterator[None]:
    """Apply an estimator's `progress` setting to every bar inside the block."""
    token = _wanted.set(wanted)
    try:
        yield
    finally:
        _wanted.reset(token)


def progress_bar(step: str, total: int | None, unit: str, items: Iterable | None = None) -> tqdm:
    """Return a bar to update, or to loop over. By default only a terminal or notebook shows it."""
    wanted = _wanted.get()
    if wanted is None:
        wanted = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return tqdm(items, step, total, unit=unit, disable=not wanted, delay=_DELAY, leave=False)
