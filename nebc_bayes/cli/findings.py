"""What the terminal says of a fit: the classes' counts, what they assume, and when to stop."""

from argparse import Namespace

import pandas as pd

from nebc_bayes.answers.unlabeled_groups import notable_groups
from nebc_bayes.cli.intake import Intake
from nebc_bayes.cli.wording import as_flags
from nebc_bayes.estimators.ddd_classifier import DDDClassifier

_MAX_CLASSES = 20
_MAX_GROUPS = 3
_WORTHWHILE = 0.005  # of accuracy; a smaller gain is not worth a batch


def findings(args: Namespace, data: Intake, model: DDDClassifier) -> list[str]:
    lines = ["", as_flags(model.summary())]
    if data.labels.isna().any():
        lines += ["", *_class_counts(model, data.labels, args.level)]
        lines += _groups(model, data)
        if args.next or args.answers:
            lines += ["", *_forecast(model, args.batch, args.level)]
    return lines


def _class_counts(model: DDDClassifier, labels: pd.Series, level: float) -> list[str]:
    counts, labelled = model.posterior_.class_count_intervals(level), labels.value_counts()
    shown = counts if len(counts) <= _MAX_CLASSES else counts.nlargest(_MAX_CLASSES, "mean")
    rows = [("Class", "Labelled", "Unlabelled", f"{100 * level:g}% interval")] + [
        (
            str(name)[:40],
            f"{labelled.get(name, 0):,}",
            f"{count['mean']:,.0f}",
            f"{count['lower']:,.0f} to {count['upper']:,.0f}",
        )
        for name, count in shown.iterrows()
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])])
        for name, *figures in rows
    ]
    return lines + [f"and {len(counts) - len(shown):,} smaller classes"] * (
        len(counts) > len(shown)
    )


def _groups(model: DDDClassifier, data: Intake) -> list[str]:
    groups = notable_groups(model.record_)
    if groups.empty:
        return []
    texts = [rule.column for rule in data.rules if rule.kind in ("words", "sentence")]
    names = [*texts, *(name for name, why in data.left_out.items() if why == "identifier")][:1]
    lines = ["", "Groups that no label is near. A label on the typical row would place each:"]
    for size, position in zip(groups["size"], groups["row"][:_MAX_GROUPS], strict=False):
        row = data.encoded.index[position]
        shown = "".join(f" ({data.table.text(name)[row][:60]!r})" for name in names)
        lines.append(f"  {size:,} rows like row {row}{shown}")
    return lines


def _forecast(model: DDDClassifier, batch: int, level: float) -> list[str]:
    forecast = 100 * model.forecast(batch, level=level)
    lines = [
        f"Another {batch:,} labels are likely to add {forecast['gain']:.1f} points of accuracy "
        f"({forecast['gain_lower']:.1f} to {forecast['gain_upper']:.1f}) to the expected "
        f"{forecast['accuracy']:.1f}%."
    ]
    if forecast["gain"] < 100 * _WORTHWHILE and notable_groups(model.record_).empty:
        lines.append("That is little. Stop here, unless you are looking for a rare class.")
    return lines
