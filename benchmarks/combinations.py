"""The manual's table of what does not combine, from the list by which a fit refuses it."""

from nebc_bayes.inference.combinations import CONFLICTS, WORDS, setting_of


def _named(option):
    return WORDS.get(option) or f"`{setting_of(option)}`"


def table():
    lines = ["| This | Does not combine with | Because |", "|---|---|---|"]
    for option, others, reason, unless, only_with in CONFLICTS:
        names = ", ".join(map(_named, others.split()))
        names += f", unless with {_named(unless)}" if unless else ""
        names += f", under {_named(only_with)}" if only_with else ""
        lines.append(f"| {_named(option)} | {names} | {reason} |")
    return {"combinations": "\n".join(lines)}
