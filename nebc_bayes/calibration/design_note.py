"""What a fit assumed of how its labels were picked, in words, and what follows from it."""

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
_WORTH_NAMING = 0.05  # the least chance of a design, and the least gain from naming one


def note(design: Design, observed: Observations, has_label_model: bool) -> Message:
    return Message(*_on_design(design, observed, has_label_model), *_on_groups(design))


def _on_design(design: Design, observed: Observations, applied: bool) -> list[str | Setting]:
    known = observed.shares is not None
    if observed.counts is not None:
        return ["The rows with counts are taken to be like the rows without."]
    if (observed.y < 0).all():
        assumed = (
            "No label is trusted, so nothing checks the votes. The probabilities and intervals "
            "allow for errors that the sources share, which makes them wide. A random audit, by "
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
    if design.by_audit:
        audited = f"The {design.audited} audited rows set the intervals for counts and accuracy."
        return [*parts, audited]
    parts.append(_FOLLOWS[design.name])
    if design.name == "chosen" and design.overlap < 0.5:
        parts.append(" Most unlabelled rows lie apart from them, so all intervals are wide.")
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
