"""What a fit assumed of how its labels were picked, in words, and what follows from it."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from jaxtyping import Bool
from pandas.api.types import is_numeric_dtype

from nebc_bayes._messages import Message, Setting
from nebc_bayes.calibration.design import Design
from nebc_bayes.observations.record import Observations

_PICKED = {"random": "at random", "per_class": "per class", "chosen": "by their features"}
_FOLLOWS = {
    "random": "Their held-out errors correct the classes' shares, and set the intervals.",
    "per_class": "They do not tell the classes' shares, which are estimated from the unlabelled "
    "rows, so the intervals for counts and accuracy are wide.",
    "chosen": "Each counts by how many of the unlabelled rows resemble it.",
}
_KNOWN = "The classes' shares are the given proportions."
_AUDIT = Setting("audit", words="rows_to_audit()")
_FEW_GROUPS = 10  # that have labels. Five times as many may be batches, and more are identifiers.
_WORTH_NAMING = 0.05  # the least chance of a design, and the least gain from naming one


def note(design: Design, observed: Observations, has_label_model: bool) -> Message:
    return Message(
        *_on_design(design, observed, has_label_model), *_on_groups(design), *_on_batches(observed)
    )


def _on_design(design: Design, observed: Observations, applied: bool) -> list[str | Setting]:
    known = observed.shares is not None
    if observed.counts is not None:
        return ["The rows with counts are taken to be like the rows without."]
    if (observed.named < 0).all():
        source = "the probabilities that it started from" if observed.votes is None else "the votes"
        errors = "their errors" if observed.votes is None else "errors that the sources share"
        assumed = (
            f"No label is trusted, so nothing checks {source}. The probabilities and intervals "
            f"allow for {errors}, which makes them wide. A random audit, by "
        )
        return [assumed, _AUDIT, ", would measure those errors."]
    if design.name is None and known:
        return [_KNOWN]
    if design.name is None:
        lacking = "This fit assumed no design for its labels, so its intervals may not hold."
        return [lacking, " To use one, fit again with ", Setting("label_design", "auto"), "."]
    parts = _assumed(design, observed)
    if not applied:
        exact = "This base or sampler stays exact, so its intervals make no allowance for that."
        return [*parts, exact]
    if known:
        return [*parts, _KNOWN]
    if design.across_batches:
        return [*parts, "Each batch's shares are estimated from its own rows."]
    if design.by_audit:
        audited = f"The {design.audited} audited rows set the intervals for counts and accuracy."
        return [*parts, audited]
    parts.append(_FOLLOWS[design.name])
    if design.partial_audit:
        parts.append(" The audit was drawn from a part of the rows, so it does not speak for all.")
    if design.lies_apart:
        where = f", as in the column {design.apart_by}" if design.apart_by else ""
        parts.append(
            f" Most unlabelled rows lie apart from them{where}, so all intervals are wide."
        )
        if observed.batches is None:
            parts += [" If they are of another batch, give ", Setting("batches"), "."]
    if design.narrowing >= _WORTH_NAMING:
        gain = f" would narrow the intervals for counts by about {design.narrowing:.0%}."
        parts += [" If you know it to be so, ", Setting("label_design", design.name), gain]
    elif design.narrowing:
        parts.append(" Naming the design would narrow the intervals little.")
    if design.name == "random" or observed.label_probability is not None:
        return parts
    return [*parts, " A random audit, by ", _AUDIT, ", would make the intervals narrower."]


def _assumed(design: Design, observed: Observations) -> list[str | Setting]:
    if observed.label_probability is not None:
        return ["Each row's chance of a label is as given. "]
    if design.across_batches:
        return ["The labels are mostly of other batches than the unlabelled rows. "]
    taken = f"The labels are taken as picked {_PICKED[str(design.name)]}"
    if design.reason is None:
        return [taken, ", as given. "]
    explains = design.reason and (design.name == "per_class" or not design.quota)
    since = f", since {design.reason}" if explains else ""
    others = [
        f"{_PICKED[name]} ({chance:.0%})"
        for name, chance in design.by_name.items()
        if name != design.name and chance >= _WORTH_NAMING
    ]
    allowed = f"The fit also allows that they were picked {' or '.join(others)}. " * bool(others)
    return [taken, f"{since} (if you know, set ", Setting("label_design"), "). ", allowed]


def _on_groups(design: Design) -> list[str | Setting]:
    parts: list[str | Setting] = []
    if design.copies:
        parts.append(f" {design.copies:,} labelled rows are copies of another, and count once.")
    if design.groups_detected:
        found = f" The labelled rows seem to come in {design.groups:,} groups of very similar rows"
        parts += [found, ", so each group was held out whole. If you know the groups, give "]
        parts += [Setting("groups"), "."]
    elif design.groups:
        parts.append(f" The labels lie in {design.groups:,} groups, each held out whole.")
    return parts


def _on_batches(observed: Observations) -> list[str]:
    if (batches := observed.batches) is None or batches.shifts is None:
        return []
    moved = np.count_nonzero(abs(batches.shifts).sum(axis=1))
    return [f" A shift was taken off {moved:,} of the {len(batches.names):,} batches."]


def explaining_column(table: pd.DataFrame, labelled: Bool[np.ndarray, " N"]) -> Hashable | None:
    """Return a column in which most unlabelled rows lie beyond the labelled, or in other groups."""
    shares = {}
    for name, column in table.items():
        if is_numeric_dtype(column) and column.dtype != bool:
            low, high = column[labelled].quantile([0.02, 0.98])
            shares[name] = ((column < low) | (column > high))[~labelled].mean()
        if (text := column.astype(str))[labelled].nunique() <= _FEW_GROUPS >= text.nunique() / 5:
            shares[name] = max(shares.get(name, 0), (~text.isin(text[labelled]))[~labelled].mean())
    return max((n for n in shares if shares[n] > 0.5), key=shares.__getitem__, default=None)
