"""The one reader of a label's cell, for labels, votes, tags and answers.

A cell is a name or a list of names. The list may be written as text, as JSON, Python and NumPy
print one, and may stand under the key `choices`, where Label Studio puts it.
"""

import ast
import json
import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pandas as pd

from nebc_bayes._messages import Message, Setting

NO_TAG, CHOICES = "none", "choices"
FOR_TAGS = " If a row can have several, use ", Setting("tags", words="MultiLabelDDD"), "."
_ITEM = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[-+]?\d+(?:\.\d*)?|True|False"""
_PRINTED_LIST = re.compile(rf"""(?:\[|[({{](?=['"]))\s*(?:(?:{_ITEM})[\s,]*)*+[\])}}]""")
_STRUCTURE = re.compile(r"""(?:[\[{(]|c\(|list\(|array\()\s*(?:['"\[{]|np\.)""")
_BARE_ITEMS = re.compile(r"""[\[{][^\[\]{}'"]*,[^\[\]{}'"]*[\]}]""")
_CONTAINERS = list | tuple | set | frozenset | np.ndarray


def read_cells(cells: Iterable[object], separator: str | None = None) -> np.ndarray:
    """Return each cell's label as an object, and None for a missing value, blank text or `[]`.

    A list of several labels is refused. With a `separator`, cells hold tags, and each set of them
    gets one spelling.
    """
    labels = (_tags_in(cell, separator) if separator else _label_in(cell) for cell in cells)
    return np.fromiter(labels, object)


def _label_in(cell: object) -> object:
    if cell is None:  # as most are
        return None
    is_bin = isinstance(cell, str) and _BARE_ITEMS.fullmatch(cell)  # such as [0, 10]
    names = None if is_bin else _list_in(cell)
    if names is None:
        return None if _is_blank(cell) else cell
    if len(names) > 1:
        finding = f"The label {str(cell)[:60]} is not one class. Keep one of them."
        raise ValueError(Message(finding, *FOR_TAGS))
    return next(iter(names), None)


def _tags_in(cell: object, separator: str) -> str | None:
    if (names := _list_in(cell)) is None:
        if _is_blank(cell):
            return None
        names = str(cell).split(separator)
    tags = {str(name).strip() for name in names}
    if divided := [tag for tag in tags if separator in tag]:
        finding = f"The tag {divided[0]!r} has the separator {separator!r} in it. Give another to "
        raise ValueError(Message(finding, Setting("tags", words="separator="), "."))
    return separator.join(sorted(t for t in tags if t.casefold() not in ("", NO_TAG))) or NO_TAG


def _list_in(cell: object) -> list | None:
    """Return the names that a cell lists, or None if it is no list. Refuse other structures."""
    content = _parsed(cell.strip()) if isinstance(cell, str) else cell
    if isinstance(content, dict) and {*content} <= {CHOICES}:
        content = content.get(CHOICES, [])
        content = content if isinstance(content, _CONTAINERS) else [content]
    if isinstance(content, str):
        if not (_STRUCTURE.match(content) or _BARE_ITEMS.fullmatch(content)):
            return None
    elif not isinstance(content, _CONTAINERS | dict):
        return None
    elif not isinstance(content, dict) and all(map(pd.api.types.is_scalar, content)):
        return [name for name in content if not _is_blank(name)]
    raise ValueError(
        f"The label {str(cell)[:80]} is neither a name nor a list of names. Write it as spam, or "
        f'as ["spam", "urgent"].'
    )


def _parsed(text: str) -> object:
    """Return the list or record that a text spells, with its numbers as they are written."""
    if not text.startswith(("[", "{", "(")):
        return text
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_int=str, parse_float=str, parse_constant=str)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if _PRINTED_LIST.fullmatch(text):  # NumPy prints no commas.
            return [ast.literal_eval(i) if i[0] in "'\"" else i for i in re.findall(_ITEM, text)]
        if text.startswith("{'"):
            return ast.literal_eval(text)
    return text


def _is_blank(cell: object) -> bool:
    return not cell.strip() if isinstance(cell, str) else cell is None or bool(pd.isna(cell))
