"""Ctrl-C and SIGTERM end a run promptly, and leave no half-written file."""

import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from nebc_bayes._files import discard_drafts

_SIGNALS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]
_GRACE = 1.5  # seconds


class Stopped(KeyboardInterrupt):
    """A signal asked the run to end. Its number is the argument."""


def farewell(number: int) -> int:
    """Say why the run ends, and return the exit code that a shell would give."""
    word = "interrupted" if number == signal.SIGINT else "terminated"
    print(f"nebc-bayes: {word}.", file=sys.stderr, flush=True)
    return 128 + number


@contextmanager
def stoppable() -> Iterator[None]:
    """Turn the signals into `Stopped`, and end the process if that has no effect in time.

    Python acts on a signal only between statements, and one compiled call can take minutes.
    """
    if threading.current_thread() is not threading.main_thread():
        yield  # signals belong to the main thread
        return
    # A signal that is ignored, as under nohup, stays so.
    heeded = [number for number in _SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    listener, bell = socket.socketpair()
    bell.setblocking(False)
    unwound = threading.Event()

    def stop(number: int, _: FrameType | None) -> None:
        raise Stopped(number)

    def watch() -> None:
        with listener:
            while rung := listener.recv(1):
                if rung[0] in heeded and not unwound.wait(_GRACE):
                    try:
                        discard_drafts()
                        farewell(rung[0])
                    finally:
                        os._exit(128 + rung[0])

    threading.Thread(target=watch, daemon=True).start()
    earlier_bell = signal.set_wakeup_fd(bell.fileno())
    earlier = {number: signal.signal(number, stop) for number in heeded}
    try:
        yield
    finally:
        unwound.set()
        for number, handler in earlier.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(earlier_bell)
        bell.close()
