"""Sentences that name settings, which each interface words in its own way; and warnings."""

import inspect
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple, Self

_PACKAGE = str(Path(__file__).parent / "_")[:-1]  # with the final separator


class DataWarning(UserWarning):
    """The fit went through, but something in the input makes part of it unreliable."""


class Setting(NamedTuple):
    """An argument that a message names: `Setting("sampler", "collapsed")`, or `Setting("alpha")`.

    `words` is Python's wording of a remedy that is no argument there.
    """

    name: str
    value: str | None = None
    words: str | None = None

    def __str__(self) -> str:
        return self.words or (self.name if self.value is None else f'{self.name}="{self.value}"')


class Message(str):
    """Text in Python's wording that keeps its parts. Pass it to any exception, or to `warn`."""

    parts: tuple[str | Setting, ...]

    def __new__(cls, *parts: str | Setting) -> Self:
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = parts
        return message

    @classmethod
    def of_lines(cls, lines: Iterable[str]) -> Self:
        return cls(*[part for line in lines for part in ("\n", line)][1:])


def worded(text: str, spell: Callable[[Setting], str]) -> str:
    """Return a message with each of its settings spelled anew. Plain text stays as it is."""
    if not isinstance(text, Message):
        return text
    return "".join(spell(p) if isinstance(p, Setting) else worded(p, spell) for p in text.parts)


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Warn at the line that called the library, however deep the cause lies."""
    frame, level, outermost = inspect.currentframe(), 1, 1
    while frame is not None:
        if frame.f_code.co_filename.startswith(_PACKAGE):
            outermost = level
        frame, level = frame.f_back, level + 1
    warnings.warn(category(message), stacklevel=outermost + 1)
