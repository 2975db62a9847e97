"""Writing a file of questions about given rows, as `--next` would."""

from argparse import Namespace
from pathlib import Path

from nebc_bayes.cli.asking import write_questions


def ask_about(name, data, rows, audit=False):
    flags = Namespace(next=Path(name), audit=audit, tags=None, answers=[])
    write_questions(Path(name), flags, data, rows, None)
