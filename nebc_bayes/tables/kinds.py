"""What a column is, judged by its name and its cells."""

import re
import unicodedata

import pandas as pd

from nebc_bayes._messages import Message, Setting, warn
from nebc_bayes.tables import dates, words
from nebc_bayes.tables.cells import listed
from nebc_bayes.tables.columns import Column, Columns
from nebc_bayes.tables.rules import MAX_CATEGORIES

IMAGES = "names of image files"
UNREAD_NUMBERS = "numbers in several units, or several to a cell"
MANY_CODES = "codes with too many different values"
_USUAL_CATEGORIES = 50
_FEW_LEVELS = 12  # as in 1, 2, 3, "4 or more"
_TOO_MANY_FOR_CHANCE = 6  # fewer whole numbers may well all differ, or be consecutive
_ALL_DIFFERENT = 0.95  # of an identifier's values
_SAMPLE = 2_000  # cells that are held against a pattern
_IDENTIFIER_NAME = re.compile(r"(^| )(id|uuid|guid|identifier)( |$)")
_COUNTER_NAME = re.compile(r"^unnamed|#|(^| )(index|key|row|no|nr|num|number|code|serial)$")
_CODE_NAME = re.compile(r"(^| )(ticket|invoice|ref|reference|sku|zip|postcode|phone|account)( |$)")
_POSTCODE_NAME = re.compile(r"(^| )(zip|zip ?code|post(al)? ?code|plz)$")
_PERSONAL_NAME = re.compile(
    r"^((full|first|last|customer|client|patient|passenger|user|contact|employee|student) ?)?name$"
    r"|(^| )(surname|author|address|street)$"
)
_WEIGHT_NAME = re.compile(r"weight|wght|wgt|(^| )wt|wt( |$)")
_SURVEY_WEIGHT_NAME = re.compile(
    r"(survey|sampl(e|ing)|design|raking|raked|post ?strat\w*) ?(weight|wgt|wt)"
    r"|^(pweight|perwt|pwgtp|wtssall)$"
)
_PREFIXED_CODE = r"(?:[A-Za-z]{1,3}[-/#]?\d[\w./-]*|[A-Z][A-Z./][\w./ -]*\d)"  # C5363, PC 17599
_CODE = r"(?:[A-Z\d][A-Z\d./#_ -]*|\d+[a-z])"
_IMAGE = r".+\.(?i:jpe?g|png|gif|bmp|tiff?|webp|heic|avif|dcm)(?:\?.*)?"
_NUMBER = r"[-+]?\d+(?:[.,]\d+)?"
_MEASURED = (  # 3.5 kg beside 700 g; 120/80; 5'11"; 52.52, 13.40
    rf"{_NUMBER}(?: [a-zµ°][^ ]{{0,5}}| ?[kMGT]i?B|[a-zµ°]{{1,3}})"
    rf"|\(?{_NUMBER}(?: ?[/x×±,;'] ?{_NUMBER}){{1,2}}[)\"]?"
)
_WORD = r"[^\W\d_][^\s\d@/_\\]*"


def kind_of(table: Columns, name: str, wanted: bool) -> str:
    """Return "number", "date", "category", "text" or "vector", or why the column is left out.

    A column that the user has named as `wanted` is left out only if it is empty.
    """
    column = table[name]
    if column.is_nested:
        return "vector"
    if column.missing.all():
        return "empty"
    title = re.sub(r"[\s_.-]+|(?<=[a-z])(?=[A-Z])", " ", name).lower().strip()
    if _IDENTIFIER_NAME.search(title) and not wanted:
        return "identifier"
    if column.cells.dtype == "category" and not wanted:
        distinct = column.text[column.text != ""].nunique()
        if 1 < distinct <= min(max((~column.missing).sum() / 2, 2), MAX_CATEGORIES - 1):
            return "category"
    if column.is_numeric and (column.plain is not None or not _are_codes(column, title)):
        return "number" if wanted else _numeric_kind(column, table.read(name).dropna(), title)
    text = column.text[~column.missing]
    if dates.looks_like_dates(text):
        if not wanted and dates.days(text, dates.day_comes_first(text)).isna().any():
            return "times, or dates that are not clear"
        if wanted or text.nunique() > 1:
            return "date"
    if column.text.nunique() == 1 and not wanted:
        return "constant"
    distinct = text.str.casefold().nunique()
    repeats = distinct <= max(len(text) / 2, 2)
    if repeats and distinct <= _USUAL_CATEGORIES:
        return "category"
    if wanted:
        return "text" if _is_prose(text, "", True) else "category"
    for kind, pattern in (IMAGES, _IMAGE), (UNREAD_NUMBERS, _MEASURED):
        if text.iloc[:_SAMPLE].str.fullmatch(f"(?:{pattern})").mean() > 0.8:
            return kind
    if _is_prose(text, title, repeats):
        return "text"
    return "identifier" if distinct >= _ALL_DIFFERENT * len(text) else "too many categories"


def is_survey_weight(name: str, values: pd.Series) -> bool:
    """Its name leaves no doubt, or says "weight" while its values are positive and average 1."""
    title = re.sub(r"[\W_\d]+|(?<=[a-z])(?=[A-Z])", " ", name).lower().strip()
    is_scaled = abs(values.mean() - 1) < 0.05 and _WEIGHT_NAME.search(title)
    return bool(values.min() >= 0 and (is_scaled or _SURVEY_WEIGHT_NAME.search(title)))


def case_counts(column: Column) -> bool:
    """Tell codes such as AA, Aa and aa from words that were typed as North, north and NORTH."""
    spellings = column.text[column.text != ""].drop_duplicates()
    folded = spellings.str.casefold()
    twins, longest = spellings[folded.duplicated(keep=False)], folded.str.len().max()
    if twins.empty:
        return False
    is_allele = folded[twins.index].map(lambda twin: twin[::2] == twin[1::2]).all()
    is_all_there_is = folded.nunique() == 1 and not column.missing.any()
    if is_allele or is_all_there_is or twins.str.fullmatch(r"\S*[a-z][A-Z]\S*").any():
        return True
    if longest <= 2:
        warn(
            f"Column {column.name!r} has {listed(sorted(twins))}, and a capital is taken to mean "
            f"the same as its small letter. If it does not, give those values different names."
        )
    return False


def _numeric_kind(column: Column, values: pd.Series, title: str) -> str:
    if values.min() == values.max():  # A tick box has one value, and is otherwise blank.
        return "constant" if len(values) == len(column.cells) else "category"
    if column.unit or not values.equals(values.round()):
        return "number"
    distinct = values.nunique()
    is_padded = not column.is_typed and column.text.str.fullmatch(r"0\d+").any()
    if distinct < _ALL_DIFFERENT * len(values):
        if not (is_padded or _POSTCODE_NAME.search(title)):
            return "number"
        return "category" if distinct <= min(_USUAL_CATEGORIES, len(values) / 2) else MANY_CODES
    consecutive = distinct >= _TOO_MANY_FOR_CHANCE and values.max() - values.min() == distinct - 1
    if consecutive or is_padded or _COUNTER_NAME.search(title) or _CODE_NAME.fullmatch(title):
        return "identifier"
    if distinct >= _TOO_MANY_FOR_CHANCE:  # A count of days or grams may well differ in every row.
        finding = (
            f"Column {column.name!r} has another whole number in nearly every row, and is used as "
            f"a feature. Put it under "
        )
        ignore, numeric = Setting("ignore"), Setting("numeric")
        warn(Message(finding, ignore, " if it is an identifier, or under ", numeric, " if not."))
    return "number"


def _are_codes(column: Column, title: str) -> bool:
    """Tell codes that are mostly digits from a measurement with slips, which must be corrected."""
    text = column.text[~column.missing]
    odd, few = column.text[column.numbers().isna() & ~column.missing], text.nunique() <= _FEW_LEVELS
    # In a ledger 2- is a negative number, but among a few small ones it is a grade.
    if text.str.fullmatch(r"\d\d?[-+]?" if few else r"\d[-+]?").all():
        return bool(text.str.contains("[-+]").any())
    if odd.empty:
        return False
    is_prefixed = odd.str.fullmatch(_PREFIXED_CODE).mean() > 0.5
    if len(odd) > 1 and (is_prefixed or (few and odd.value_counts().min() > 1)):
        return True
    is_named = _COUNTER_NAME.search(title) or _CODE_NAME.search(title)
    is_code = is_prefixed or (len(odd) > 1 and odd.str.fullmatch(_CODE).mean() > 0.5)
    return bool((is_named or is_code) and text.drop(odd.index).str.fullmatch(r"\d+").all())


def _is_prose(text: pd.Series, title: str, repeats: bool) -> bool:
    """Prose has several words a cell. Codes, addresses and people's names are not prose."""
    text = text.drop_duplicates()
    sample = text.iloc[:: 1 + len(text) // _SAMPLE].str.slice(0, 500)
    whole = " ".join(sample)
    found = [word for token in whole.split() if re.fullmatch(_WORD, word := token.strip("\"'([“"))]
    unspaced = len(re.findall(f"[{words.UNSPACED}]", unicodedata.normalize("NFKC", whole))) / 2
    unspaced += sum(unicodedata.category(sign) == "So" for sign in whole)  # emoji
    per_cell = (len(found) + unspaced) / len(sample)
    capitalised = sum(word[0].isupper() for word in found) > 0.9 * (len(found) + unspaced)
    if capitalised and _PERSONAL_NAME.search(title):
        return per_cell > 5
    return per_cell > 2.5 if capitalised and not repeats else per_cell >= 1.8
