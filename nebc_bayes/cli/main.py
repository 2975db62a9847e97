"""The `nebc-bayes` command: runs a subcommand, and turns what goes wrong into a line or two."""

import sys
import warnings
from collections.abc import Sequence

from nebc_bayes.cli.arguments import build_parser
from nebc_bayes.cli.wording import as_flags


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command. Return 0, or 1 after an error, or 130 after an interrupt."""
    args = build_parser().parse_args(argv)
    seen: list[str] = []

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if (text := as_flags(message)) not in seen:
            seen.append(text)
            print(f"warning: {text}", file=sys.stderr)

    try:
        from nebc_bayes.cli import commands  # slow, and of no use to --help

        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = show
            getattr(commands, args.command)(args, seen)
    except KeyboardInterrupt:
        print("nebc-bayes: interrupted.", file=sys.stderr)
        return 130
    except Exception as error:
        if args.traceback:
            raise
        print(f"nebc-bayes: error: {_explain(error)}", file=sys.stderr)
        return 1
    return 0


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    text = " ".join(as_flags(error).split())
    if isinstance(error, ValueError | OSError | MemoryError) and text:
        return text
    return f"Unexpected {type(error).__name__}: {text[:200]} Add --traceback for the details."
