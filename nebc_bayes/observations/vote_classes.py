"""Which class does a vote name, and which of the votes' answers are classes?

The classes come first, and votes are matched to them. Where the names leave a doubt, the votes
settle it: sources agree on a real class, and do not on a slip, a habit or a failure.
"""

import re
import unicodedata
from collections.abc import Callable, Collection, Hashable, Iterator

import numpy as np
import pandas as pd

from nebc_bayes._labels import check_classes, is_likely_marker
from nebc_bayes._messages import Message, Setting, warn

_REFUSAL = re.compile(r"\b(sorry|cannot|can[’']t|unable|refus\w+|unsure|not sure|as an ai|abstain)")
_FAILURE = re.compile(r"(?<![a-z])(error|invalid|fail(ed|ure)?|time ?out|blocked)(?![a-z])")
_TITLE = "answer|category|class|classification|intent|label|output|prediction|sentiment|topic"
_WRAPPINGS = (
    rf"(?:the |my )?(?:final )?[*_]*(?:{_TITLE})[*_]*(?: is:? |:[*_]*)(?P<name>.+)",
    r"""(["'`]|\*\*?)(?P<name>.+)\1""",
    r"[“‘](?P<name>.+)[”’]",
    r"<(\w+)>(?P<name>.+)</\1>",
    r"(?P<name>.*[^.!\s])[.!]",
    r"\+?(?P<name>-?\d+)\.0+|\+(?P<whole>\d+)",
)
_MAY_BE_CLASSES = "unknown", "none", "missing", "unassigned", "-1"  # of the likely markers
_AGREED = 0.4  # the κ from which sources bear an answer out
_LIST_THEM = ", list the real ones with ", Setting("classes"), "."


def class_numbers(answers: pd.Series, classes: np.ndarray) -> np.ndarray:
    """Return the class that each answer spells, or else the only one that it resembles; or -1."""
    names, (answer, distinct) = classes.tolist(), pd.factorize(answers.map(str))
    form, exact = _form_among(names), {str(name): k for k, name in enumerate(names)}
    forms = list(map(form, names))
    loose = {each: k for k, each in enumerate(forms) if forms.count(each) == 1}
    return np.array([exact.get(a, loose.get(form(a), -1)) for a in distinct], int)[answer]


def classes_of_votes(lines: pd.DataFrame, trusted: pd.Series) -> list[Hashable]:
    """Return the trusted labels' classes, and the votes' other answers that are classes too.

    Such an answer does not read as a refusal, and leads on some rows, which trusted labels do not
    all put in other classes.
    """
    known = {str(name): name for name in trusted.dropna().unique().tolist()}
    lines = lines.assign(text=lines["label"].map(str))
    cells = dict(lines.drop_duplicates("text")[["text", "label"]].to_numpy()) | known
    lines["text"] = lines["text"].map(_spellings(lines, known))
    counts = lines.groupby(["row", "text"], sort=False).size()
    leads = counts[counts == counts.groupby("row").transform("max")].index.to_frame(index=False)
    checked = trusted.notna().iloc[leads["row"]].groupby(leads["text"].values, sort=False)
    found = [
        text
        for text, (rows, refuted) in checked.agg(["size", "sum"]).iterrows()
        if text not in known and not _REFUSAL.search(_unwrapped(text))
        if rows >= min(3, len(trusted) / 100) and refuted < 3
    ]
    agreed = _agreement(lines)[0]
    texts = _without_markers(found, known, agreed)
    added = [cells[text] for text in texts]
    if not known and not added:
        raise ValueError("Neither y nor votes names a class. Label some rows, or give some votes.")
    if not isinstance([*known.values(), *added][0], str):  # Beside numbers, text must be a number.
        added = pd.to_numeric(pd.Series(added), errors="coerce").dropna().tolist()
    if known and added:
        finding = f"The votes name {added[:8]}, which no trusted label does. If those are no "
        warn(Message(finding, "classes", *_LIST_THEM))
    elif doubts := list(_doubts(lines, texts, agreed)):
        finding = f"The votes name the classes {added[:12]}, but {'; '.join(doubts[:3])}. "
        warn(Message(finding, "If some are no classes", *_LIST_THEM))
    leading = leads["text"][leads["text"].isin([*known, *texts])].map(cells)
    check_classes(leading.rename("votes"), meant=(-1, "-1"))
    return [*known.values(), *added]


def _unwrapped(answer: str) -> str:
    """A language model may write "Label: Spam." for spam, and a file +1 or 1.0 for 1."""
    text = unicodedata.normalize("NFKC", answer).strip().casefold()
    wrapped = next(filter(None, (re.fullmatch(each, text, re.DOTALL) for each in _WRAPPINGS)), None)
    inner = wrapped and wrapped[wrapped.lastgroup or 0].strip()
    return _unwrapped(inner) if inner and len(text) < 200 else text


def _form_among(names: Collection[Hashable]) -> Callable[[Hashable], str]:
    """Return what a class's spellings share. Truth values are numbers only where two are enough."""
    numbers = {form for name in names if re.fullmatch(r"-?\d+", form := _unwrapped(str(name)))}
    no = "0" if numbers <= {"0", "1"} else "-1" if numbers <= {"-1", "1"} else None
    truths = {"true": "1", "yes": "1", "false": no, "no": no} if no else {}
    return lambda name: truths.get(form := _unwrapped(str(name))) or form


def _spellings(lines: pd.DataFrame, known: Collection[str]) -> dict[str, str]:
    """Return the one spelling of each answer: a trusted label's, or else the plainest.

    Spellings that are alike stay apart if the sources use them so, as they would AA, Aa and aa.
    """
    answers = sorted(lines["text"].value_counts().index, key=len)
    form = _form_among({*known, *answers} - ({"-1"} if "0" in answers else set()))
    first = {form(text): text for text in reversed([*known, *answers])}
    spelled = {text: text if text in known else first[form(text)] for text in answers}
    kappa, pairs = _agreement(lines, among=lines["text"].map(spelled))
    agreed = kappa.index[kappa > _AGREED / 2 + 2 / np.sqrt(pairs + 1)]
    apart = [text for text in agreed if any(map(str.isalpha, text))]
    unchecked = {*answers} - {*pairs.index[pairs > 0], *known}
    for text in sorted(t for t in unchecked if spelled[t] != t and len(t) <= 3):
        if text.casefold() == spelled[text].casefold():
            finding = f"The votes {text!r} and {spelled[text]!r} were taken as one class. If not"
            warn(Message(finding, *_LIST_THEM))
    return spelled | {text: text for text in apart}


def _agreement(lines: pd.DataFrame, among: pd.Series | int = 0) -> tuple[pd.Series, pd.Series]:
    """Return each answer's κ: how far beyond chance another source on its row gives it too.

    Only votes with one value of `among` are compared. The number of those pairs comes second.
    """
    lines = lines.assign(among=among).drop_duplicates(["row", "source"])

    def counts(*keys: str) -> pd.Series:
        return lines.groupby(list(keys))["row"].transform("size")

    same, pairs = (
        (counts("row", key) - 1).groupby(lines["text"]).sum() for key in ("text", "among")
    )
    chance = (counts("text") / counts("among")).groupby(lines["text"]).first()
    return (same / pairs - chance) / (1 - chance), pairs


def _without_markers(found: list[str], known: Collection[str], agreed: pd.Series) -> list[str]:
    """A word such as "unknown" is a class if the sources agree on it, or a lone class needs it.

    Trusted labels would have named it. Beside 0, -1 is a rule's silence.
    """
    plain = [text for text in found if not is_likely_marker(text)]
    if known:
        return plain
    is_numbered = "0" in map(_unwrapped, plain)
    words = {*_MAY_BE_CLASSES} - ({"-1"} if is_numbered else set())
    maybe = (text for text in found if _unwrapped(text) in words)
    return plain + [text for text in maybe if agreed.get(text, 0) > _AGREED or len(plain) == 1]


def _doubts(lines: pd.DataFrame, classes: list[str], agreed: pd.Series) -> Iterator[str]:
    """Say why each answer that the sources do not bear out may be no class."""
    forms = {text: _unwrapped(text) for text in classes}
    kept = lines[lines["text"].isin(classes)]
    users = kept.groupby("text")["source"].unique()
    breadth = kept.groupby("source")["text"].nunique()
    for text, form in forms.items():
        if agreed.get(text, 0) > _AGREED:
            continue
        words = re.findall(r"\w+", form)
        inside = [t for t, f in forms.items() if f != form and f" {f} " in f" {' '.join(words)} "]
        if inside and not {"no", "non", "not"} & {*words} and not form.lstrip("-").isdigit():
            yield f"{text!r} contains {inside[0]!r}"
        elif _FAILURE.search(form):
            yield f"{text!r} may be a tool's word for a failure"
        elif len(users[text]) == 1 and breadth[users[text][0]] > 1 and (breadth > 1).sum() > 1:
            yield f"only {users[text][0]!r} gives {text!r}"
