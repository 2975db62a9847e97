"""The `nebc-bayes` command: runs a subcommand, and turns what goes wrong into a line or two.

Nothing else is imported until the flags are read, so that --help and a mistake answer at once.
"""

import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack

from nebc_bayes.cli.arguments import build_parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command. Return 0, or 1 after an error, or 130 after Ctrl-C."""
    args = build_parser().parse_args(argv)
    args.words = sys.argv[1:] if argv is None else list(argv)

    from nebc_bayes.cli.wording import explain

    try:
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                # Python's own way with SIGTERM would leave the drafts of output files behind.
                earlier = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
                stack.callback(signal.signal, signal.SIGTERM, earlier)
            _run(args)
    except KeyboardInterrupt:
        print("nebc-bayes: interrupted.", file=sys.stderr)
        return 130
    except Exception as error:
        if args.traceback:
            raise
        print(f"nebc-bayes: error: {explain(error)}", file=sys.stderr)
        return 1
    return 0


def _run(args: Namespace) -> None:
    import warnings

    from nebc_bayes._progress import showing_progress
    from nebc_bayes.cli import caching, commands
    from nebc_bayes.cli.wording import as_flags

    seen: list[str] = []

    def show(message: Warning | str, *_: object, **__: object) -> None:
        text = as_flags(message)
        if not caching.mend_compilations(text) and text not in seen:
            seen.append(text)
            print(f"warning: {text}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show
        with caching.between_runs(), showing_progress(False if args.quiet else None):
            getattr(commands, args.command)(args, seen)
