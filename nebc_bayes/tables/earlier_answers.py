"""The columns that an earlier run added, however they were moved, deleted or added to since.

They must never become features. A name alone proves little, since the user may have a
`confidence` or a `p_value` of their own, so the cells have to fit too.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd

from nebc_bayes.tables.cells import Cells, name_key

PREFIX = "nebc_"  # for an answer whose name the input already uses
_OURS_ALONE = ("prediction_set", "entropy_evidence", "entropy_overlap", "label_doubt", "query_rank")
_FLAGS = ("unreached", "far")
_CHANCES = ("confidence", "lower", "upper", "novelty")
ANSWERS = ("predicted", *_FLAGS, *_CHANCES, *_OURS_ALONE)
_ROUNDING = 0.011  # a spreadsheet may save two decimals


def earlier_answers(
    cells: Cells, labels: pd.Series | None = None, classes: Collection[str] = ()
) -> list[str]:
    """Return those columns. `labels` holds the known labels as text, under their rows' index."""
    labels = pd.Series([], dtype=object) if labels is None else labels
    # Of `far` and `nebc_far`, the first is the user's.
    by_length = sorted(cells.frame.columns, key=len)
    found = {answer: name for name in by_length if (answer := _answer_called(name))}
    found = {answer: name for answer, name in found.items() if _fits(cells, answer, name)}
    predicted = set(cells.text(found["predicted"])) if "predicted" in found else set()
    known = {f"p_{name}" for name in {*labels, *classes, *predicted}}
    ours = {answer: n for answer, n in found.items() if answer in known or answer in ANSWERS}
    if not _is_an_output(cells, ours, labels):
        return []

    chances = pd.DataFrame(
        {n: cells.numerals.leniently(n) for answer, n in found.items() if answer.startswith("p_")}
    )
    names = {*ours.values(), *_other_classes(chances, ours.values())}
    return [name for name in cells.frame.columns if name in names]


def _other_classes(chances: pd.DataFrame, ours: Collection[str]) -> list[str]:
    """The column of a class that was renamed since, or never predicted, helps the sum to 1."""
    chances, slack = chances.dropna(how="all"), _ROUNDING * chances.shape[1]
    known = [name for name in chances if name in ours]
    others, rest = chances.drop(columns=known), 1 - chances[known].sum(axis=1)
    if others.shape[1] > 1 and (others.sum(axis=1) - rest).abs().max() < _ROUNDING:
        return list(others)
    left = others.rsub(rest, axis=0)
    helps = (left.min() > -slack) & (left.abs().mean() <= rest.abs().mean())
    return list(others.columns[helps]) if known else []


def _answer_called(name: str) -> str | None:
    while name.startswith(PREFIX):
        name = name.removeprefix(PREFIX)
    if name.startswith("p_"):
        return name
    return next((answer for answer in ANSWERS if name_key(answer) == name_key(name)), None)


def _fits(cells: Cells, answer: str, name: str) -> bool:
    if answer in _OURS_ALONE:
        return True
    present = ~cells.numerals.missing(name)
    if answer in _FLAGS:  # a spreadsheet words them in its own language
        return cells.text(name)[present].nunique() <= 2
    if answer == "predicted":
        return not (cells.numerals.leniently(name).dropna() % 1).any() or (
            cells.text(name).nunique() < present.sum() / 2
        )
    values = cells.numerals.leniently(name)[present]
    return bool(values.between(0, 1 + 1e-6).sum() >= 0.9 * len(values))


def _is_an_output(cells: Cells, ours: dict[str, str], labels: pd.Series) -> bool:
    if any(a in (*_OURS_ALONE, "unreached") or n.startswith(PREFIX) for a, n in ours.items()):
        return True
    # Only a fit is certain of just the rows that had a label. More may have one by now.
    sure = [
        cells.numerals.leniently(name) == 1
        for answer, name in ours.items()
        if answer.startswith("p_") or answer == "confidence"
    ]
    if sure:
        certain = pd.Series(np.logical_or.reduce(sure), cells.frame.index)
        among_labelled = certain.loc[labels.index].sum()
        others = certain.drop(labels.index)
        return (
            among_labelled > 1
            and len(others) > 0
            and others.mean() < 0.5 * (among_labelled / len(labels))
        )
    if "predicted" in ours and len(labels) > 1:
        return bool((cells.text(ours["predicted"]).loc[labels.index] == labels).all())
    return False
