"""The columns that an earlier run added. They are known by their names, and are never features."""

import re
from collections.abc import Collection, Iterable

from nebc_bayes.tables.cells import name_key

PREFIX = "nebc_"  # for an answer whose name the input already uses
EARLIER_ANSWER = "earlier answers, which are replaced"
LIKE_AN_ANSWER = "named like an earlier run's answers"
_OURS_ALONE = ("entropy_evidence", "entropy_overlap", "label_doubt", "auto_accepted")
_RARE = ("prediction_set", "query_rank", "unreached", "median_lower", "median_upper", "sure_label")
_COMMON = ("predicted", "confidence", "far", "lower", "upper", "novelty", "median")
ANSWERS = (*_OURS_ALONE, *_RARE, *_COMMON)  # all but the classes' probabilities


def earlier_answers(names: Iterable[str], classes: Collection[str] = ()) -> dict[str, str]:
    """Return those columns, each with the reason to leave it out.

    If the names prove that the table is an output, the reason is EARLIER_ANSWER. If they only
    suggest it, it is LIKE_AN_ANSWER: the columns may be the user's own, and must not be replaced.
    """
    names = list(names)
    known = {name_key(name): name for name in (*ANSWERS, *(f"p_{name}" for name in classes))}
    # Of `far` and `nebc_far`, the first is the user's.
    bare = {name: name_key(re.sub(f"^({PREFIX})+", "", name)) for name in sorted(names, key=len)}
    found = {known[key]: name for name, key in bare.items() if key in known}
    if "median_lower" not in found:  # Only ordered classes have a median.
        found.pop("median", None)
    if "confidence" in found and "unreached" in found:  # A class may have been renamed since.
        between = names[names.index(found["confidence"]) + 1 : names.index(found["unreached"])]
        if all(name.removeprefix(PREFIX).startswith("p_") for name in between):
            found |= {name.removeprefix(PREFIX): name for name in between}
    proven = any(
        answer in _OURS_ALONE or name.startswith(PREFIX) for answer, name in found.items()
    ) or (len(found) > 2 and any(answer in _RARE for answer in found) and "predicted" in found)
    if not proven and not any(a == "predicted" or a.startswith("p_") for a in found):
        return {}
    reason, ours = EARLIER_ANSWER if proven else LIKE_AN_ANSWER, set(found.values())
    return {name: reason for name in names if name in ours}
