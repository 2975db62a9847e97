"""The `nebc-bayes` command: runs a subcommand, and turns what goes wrong into a line or two.

Nothing else is imported until the flags are read, so that --help and a mistake answer at once.
"""

import sys
from argparse import Namespace
from collections.abc import Sequence

from nebc_bayes.cli.arguments import build_parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command. Return 0, or 1 after an error, or 128 and the number of a signal."""
    args = build_parser().parse_args(argv)

    import signal

    from nebc_bayes.cli.stopping import Stopped, farewell, stoppable
    from nebc_bayes.cli.wording import explain

    try:
        with stoppable():
            _run(args)
    except KeyboardInterrupt as stop:
        return farewell(stop.args[0] if isinstance(stop, Stopped) else signal.SIGINT)
    except Exception as error:
        if args.traceback:
            raise
        print(f"nebc-bayes: error: {explain(error)}", file=sys.stderr)
        return 1
    return 0


def _run(args: Namespace) -> None:
    import warnings

    from nebc_bayes.cli import cache, commands
    from nebc_bayes.cli.wording import as_flags

    seen: list[str] = []

    def show(message: Warning | str, *_: object, **__: object) -> None:
        text = as_flags(message)
        if not cache.mend_compilations(text) and text not in seen:
            seen.append(text)
            print(f"warning: {text}", file=sys.stderr)

    with warnings.catch_warnings(), cache.caching():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show
        getattr(commands, args.command)(args, seen)
