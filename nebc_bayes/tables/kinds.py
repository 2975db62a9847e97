"""What a column is, judged by its name and its cells."""

import re
import unicodedata

import pandas as pd

from nebc_bayes._messages import Message, Setting, warn
from nebc_bayes.tables import dates, vectors, words
from nebc_bayes.tables.cells import Cells
from nebc_bayes.tables.rules import MAX_CATEGORIES

IMAGES = "names of image files"
IMAGE_RECIPE = (
    "Images are not read. Embed them first, with any image model, and give the vectors as a column "
    "of lists: docs/tables.md has a recipe under Images."
)
UNREAD_NUMBERS = "numbers in several units, or several to a cell"
USUAL_CATEGORIES = 50
_FEW_LEVELS = 12  # as in 1, 2, 3, "4 or more"
_TOO_MANY_FOR_CHANCE = 6  # fewer whole numbers may well all differ, or be consecutive
_ALL_DIFFERENT = 0.95  # of an identifier's values
_SAMPLE = 2_000  # cells that are judged as prose or not
_IDENTIFIER_NAME = re.compile(r"(^| )(id|uuid|guid|identifier)( |$)")
_COUNTER_NAME = re.compile(r"^unnamed|#|(^| )(index|key|row|no|nr|num|number|code|serial)$")
_CODE_NAME = re.compile(r"(^| )(ticket|invoice|ref|reference|sku|zip|postcode|phone|account)( |$)")
_PERSONAL_NAME = re.compile(
    r"^((full|first|last|customer|client|patient|passenger|user|contact|employee|student) ?)?name$"
    r"|(^| )(surname|author|address|street)$"
)
_PREFIXED_CODE = r"(?:[A-Za-z]{1,3}[-/#]?\d[\w./-]*|[A-Z][A-Z./][\w./ -]*\d)"  # C5363, PC 17599
_CODE = r"(?:[A-Z\d][A-Z\d./#_ -]*|\d+[a-z])"
_POSTCODE_NAME = re.compile(r"(^| )(zip|zip ?code|post(al)? ?code|plz)$")
_IMAGE = r".+\.(?i:jpe?g|png|gif|bmp|tiff?|webp|heic|avif|dcm)(?:\?.*)?"
_NUMBER = r"[-+]?\d+(?:[.,]\d+)?"
_MEASURED = (  # 3.5 kg beside 700 g; 120/80; 5'11"; 52.52, 13.40
    rf"{_NUMBER}(?: [a-zµ°][^ ]{{0,5}}| ?[kMGT]i?B|[a-zµ°]{{1,3}})"
    rf"|\(?{_NUMBER}(?: ?[/x×±,;'] ?{_NUMBER}){{1,2}}[)\"]?"
)
_WORD = r"[^\W\d_][^\s\d@/_\\]*"


def kind_of(cells: Cells, name: str) -> str:
    """Return "number", "date", "category", "text" or "vector", or why the column is left out."""
    if vectors.is_nested(cells.frame[name]):
        return "vector"
    numerals, title = cells.numerals, _spaced(name)
    present = ~numerals.missing(name)
    if not present.any():
        return "empty"
    if _IDENTIFIER_NAME.search(title):
        return "identifier"
    is_categorical = isinstance(cells.frame[name].dtype, pd.CategoricalDtype)
    if numerals.is_plain(name) and not is_categorical:
        return _numeric_kind(cells, name)
    text = cells.text(name)
    distinct = text[text != ""].str.casefold().nunique()
    repeats = distinct <= max(present.sum() / 2, 2)
    if is_categorical and repeats and 1 < distinct < MAX_CATEGORIES:
        return "category"
    if numerals.could_be(name):
        if not _are_codes(cells, name):
            return _numeric_kind(cells, name)
    elif dates.looks_like_dates(text[present]):
        values = dates.days(text[present], dates.day_comes_first(text))
        if values.isna().any():
            return "times, or dates that are not clear"
        if values.nunique() > 1:
            return "date"
    if text.nunique() == 1:
        return "constant"
    if repeats and distinct <= USUAL_CATEGORIES:
        return "category"
    for kind, pattern in (IMAGES, _IMAGE), (UNREAD_NUMBERS, _MEASURED):
        if text[present][:_SAMPLE].str.fullmatch(f"(?:{pattern})").mean() > 0.8:
            return kind
    if _is_prose(text[present].drop_duplicates(), title, repeats):
        return "text"
    return "identifier" if distinct >= _ALL_DIFFERENT * present.sum() else "too many categories"


def kind_if_used(cells: Cells, name: str) -> str:
    """Return the kind of a column that is to be used, whatever it looks like."""
    if vectors.is_nested(cells.frame[name]):
        return "vector"
    present = ~cells.numerals.missing(name)
    if not present.any():
        return "empty"
    if cells.numerals.is_plain(name):
        return "number"
    text = cells.text(name)[present]
    if cells.numerals.could_be(name):
        return "category" if _are_codes(cells, name) else "number"
    if dates.looks_like_dates(text):
        return "date"
    few = text.nunique() <= min(USUAL_CATEGORIES, max(len(text) / 2, 2))
    return "text" if not few and _is_prose(text.drop_duplicates(), "", True) else "category"


def _spaced(name: str) -> str:
    return re.sub(r"[\s_.-]+|(?<=[a-z])(?=[A-Z])", " ", name).lower().strip()


def _numeric_kind(cells: Cells, name: str) -> str:
    values = cells.numerals.read(name).dropna()
    distinct = values.nunique()
    if distinct == 1:  # A tick box has one value, and is otherwise blank.
        return "constant" if len(values) == len(cells.frame) else "category"
    if (values % 1 != 0).any():
        return "number"
    title = _spaced(name)
    if distinct < _ALL_DIFFERENT * len(values):
        if not (_POSTCODE_NAME.search(title) or _is_zero_padded(cells, name)):
            return "number"
        if distinct <= min(USUAL_CATEGORIES, len(values) / 2):
            return "category"
        finding = (
            f"Column {name!r} has {distinct:,} different codes, and is left out. Put it under "
        )
        ways = Setting("categorical"), " to use them, or under ", Setting("numeric")
        warn(Message(finding, *ways, " if they are a measurement."))
        return "too many categories"
    consecutive = distinct >= _TOO_MANY_FOR_CHANCE and values.max() - values.min() == distinct - 1
    named = _COUNTER_NAME.search(title) or _CODE_NAME.fullmatch(title)
    # A count of days or grams may well differ in every row.
    if cells.numerals.notation(name).unit:
        return "number"
    if consecutive or named or _is_zero_padded(cells, name):
        return "identifier"
    if distinct >= _TOO_MANY_FOR_CHANCE:
        finding = (
            f"Column {name!r} has another whole number in nearly every row, and is used as a "
            f"feature. Put it under "
        )
        ignore, numeric = Setting("ignore"), Setting("numeric")
        warn(Message(finding, ignore, " if it is an identifier, or under ", numeric, " if not."))
    return "number"


def _is_zero_padded(cells: Cells, name: str) -> bool:
    is_text = cells.frame[name].dtype.kind not in "iufm"
    return is_text and bool(cells.text(name).str.fullmatch(r"0\d+").any())


def _are_codes(cells: Cells, name: str) -> bool:
    """Tell codes that are mostly digits from a measurement with slips, which must be corrected."""
    text, title = cells.text(name)[~cells.numerals.missing(name)], _spaced(name)
    # In a ledger 2- is a negative number, but among a few small ones it is a grade.
    grades = r"\d\d?[-+]?" if text.nunique() <= _FEW_LEVELS else r"\d[-+]?"
    if text.str.fullmatch(grades).all() and text.str.contains("[-+]").any():
        return True
    odd = text[~cells.numerals.readable(name)[text.index]]
    if odd.empty:
        return False
    if text.nunique() <= _FEW_LEVELS and odd.value_counts().min() > 1:
        return True
    if odd.str.fullmatch(_PREFIXED_CODE).mean() > 0.5 and len(odd) > 1:
        return True
    if not text.drop(odd.index).str.fullmatch(r"\d+").all():
        return False
    if _COUNTER_NAME.search(title) or _CODE_NAME.search(title):
        return True
    if len(odd) == 1:
        return bool(re.fullmatch(_PREFIXED_CODE, odd.iloc[0]))
    return odd.str.fullmatch(_CODE).mean() > 0.5


def _is_prose(text: pd.Series, title: str, repeats: bool) -> bool:
    """Prose has several words a cell. Codes, addresses and people's names are not prose."""
    sample = text[:: 1 + len(text) // _SAMPLE].str.slice(0, 500).tolist()
    spaced = [
        [word for token in cell.split() if re.fullmatch(_WORD, word := token.strip("\"'([“"))]
        for cell in sample
    ]
    whole = "".join(sample)
    unspaced = len(re.findall(f"[{words.UNSPACED}]", whole)) / 2
    unspaced += sum(unicodedata.category(sign) == "So" for sign in whole)  # emoji
    found = [word for cell in spaced for word in cell]
    per_cell = (len(found) + unspaced) / len(sample)
    if per_cell < 1.8:
        return False
    capitalised = sum(word[0].isupper() for word in found) > 0.9 * (len(found) + unspaced)
    if capitalised and _PERSONAL_NAME.search(title):
        return per_cell > 5
    return repeats or not capitalised or per_cell > 2.5
