"""Numbers as people write them: 1234.5, 1.234,5, 1 234,5, 12%, €3, (7), −7 and 61.5 kg.

Arrow reads the plain ones. pandas knows few of the others, and `thousands=","` makes 15 of 1,5.
"""

import re

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nebc_bayes.tables.cells import as_arrow

_BARE = r"[-+−]?[0-9.,' ]*[0-9]"
# 1e5 is a number without a unit, and 12B is a code.
_WITH_UNIT = re.compile(rf"(?!\d+[A-Z]$){_BARE} ?(?![eE][-+\d])((?:[^\W\d_]|[°\"])\S{{0,11}})")
_ORNAMENTS = {
    "[−–]": "-",
    r" ?(?:[$€£¥₹]|\b(?:USD|EUR|GBP|CHF)\b) ?": "",
    r"^\((.+)\)$": r"-\1",
    r"^([0-9.,]+)-$": r"-\1",
    r" ?%$": "e-2",
    "’": "'",
}
_GROUPED = {  # by decimal mark. India groups by twos, and then by three.
    ".": r"[1-9][0-9]{0,2}(?:[, '][0-9]{3})+|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}",
    ",": r"[1-9][0-9]{0,2}(?:[. '][0-9]{3})+",
}


def plain_floats(text: pd.Series) -> pd.Series:
    """Read cells such as 12.5 and empty ones. Any other raises `ArrowInvalid`."""
    cells = as_arrow(text)
    values = pc.if_else(pc.equal(cells, ""), None, cells).cast(pa.float64())
    return pd.Series(values.to_numpy(), text.index, copy=True)


def parse(text: pd.Series, mark: str, unit: str) -> pd.Series:
    """Return each cell's value under this decimal mark, or NaN if it has none."""
    text = text.str.removesuffix(unit).str.rstrip() if unit else text
    for pattern, plain in _ORNAMENTS.items():
        text = text.str.replace(pattern, plain, regex=True)
    mantissa = f"(?:[0-9]+|{_GROUPED[mark]})(?:[{mark}][0-9]*)?|[{mark}][0-9]+"
    valid = text[text.str.fullmatch(f"[-+]?(?:{mantissa})(?:[eE][-+]?[0-9]+)?")]
    digits = valid.str.replace(f"[^-+0-9eE{mark}]", "", regex=True).str.replace(",", ".")
    return plain_floats(digits).reindex(text.index)


def unit_of(text: pd.Series) -> str:
    """Return the unit that most of these cells end in, if all others are bare numbers."""
    head = text.iloc[:100].tolist()
    units = [found[1] for found in map(_WITH_UNIT.fullmatch, head) if found]
    if 2 * len(units) <= len(head):
        return ""
    bare = text.str.removesuffix(units[0]).str.rstrip()
    return units[0] if bare.str.fullmatch(_BARE).all() else ""
