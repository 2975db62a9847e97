"""The library's messages name Python's arguments. On the command line the remedy is a flag."""

import os
import re
import sys

from nebc_bayes._messages import Setting, warn, worded

# Settings whose flag is not their name with hyphens.
_SPELLINGS = {
    "random_state": "--seed",
    "standardize": "leave out --no-standardize",
    "parents": "the column parent of --codebook",
    "results": "The output",
}
# Control characters, marks that turn the direction of writing, and what XML cannot hold.
_UNPRINTABLE = re.compile(
    "[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """Spell out the characters that a terminal or a page would obey."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def as_flags(message: str | Exception) -> str:
    """Return a text, or an error's or a warning's, with its settings spelled as flags."""
    text = message.args[0] if isinstance(message, Exception) and len(message.args) == 1 else message
    return printable(worded(text if isinstance(text, str) else str(message), _flag))


def _flag(setting: Setting) -> str:
    flag = _SPELLINGS.get(setting.name, "--" + setting.name.replace("_", "-"))
    return flag if setting.value is None else f"{flag} {setting.value}"


def say(text: str) -> None:
    """Print to standard output, whose troubles must not cost the result."""
    encoding = sys.stdout.encoding or "utf-8"  # a redirected console on Windows has no γ
    try:
        print(printable(text).encode(encoding, "replace").decode(encoding), flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python would try again
        if not isinstance(error, BrokenPipeError):  # a reader such as head has had enough
            warn(f"Standard output cannot be written: {error.strerror}.")


def explain(error: Exception) -> str:
    """Return an error as one line."""
    if isinstance(error, OSError) and error.filename:
        return printable(f"{error.filename}: {error.strerror}.")
    text = " ".join(as_flags(error).split())
    if isinstance(error, MemoryError) and type(error) is not MemoryError or "RESOURCE_EXH" in text:
        return f"Memory ran out ({text[:200]}). Use fewer rows or columns."
    if isinstance(error, MemoryError):
        return text or "Memory ran out. Use fewer rows or columns."
    if isinstance(error, ValueError | OSError) and text:
        return text
    return f"Unexpected {type(error).__name__}: {text[:200]} Add --traceback for the details."
