"""What the terminal says of a fit: the answer, the groups with no label, and when to stop."""

import warnings
from argparse import Namespace
from typing import Any

import numpy as np

from nebc_bayes.answers.new_batch import SAMPLE
from nebc_bayes.answers.source_quality import agreement, disputed
from nebc_bayes.answers.unlabeled_groups import notable_groups
from nebc_bayes.calibration.design_note import explaining_column
from nebc_bayes.cli import analyses
from nebc_bayes.cli.intake import Intake, source_columns, sources
from nebc_bayes.cli.wording import as_flags
from nebc_bayes.estimators.ddd_classifier import DDDClassifier
from nebc_bayes.estimators.ddd_estimator import fits_of
from nebc_bayes.io.reader import Source
from nebc_bayes.tables.cells import listed
from nebc_bayes.tables.encoding import encode
from nebc_bayes.tables.rules import Rule

_MAX_GROUPS, _MAX_SOURCES = 3, 12
_WORTHWHILE = 0.005  # of accuracy; a smaller gain is not worth a batch


def findings(args: Namespace, data: Intake, model: DDDClassifier) -> list[str]:
    lines = ["", as_flags(model.summary(args.verbose, level=args.level))]
    if fits_of(model)[0].design.lies_apart and not args.batches:
        unseen = data.labels.name, *source_columns(data.named)
        others = data.table.texts(name for name in data.table.cells if name not in unseen)
        if name := explaining_column(others.loc[data.labels.index], data.labels.notna().to_numpy()):
            lines.append(f"The labels miss whole values of {name!r}, so try --batches {name!r}.")
    if len(data.votes):
        lines += _sources(model, args.level)
    lines += _shares(model, data, args.level)
    if args.accept:
        lines += ["", model.accept_note(args.accept, args.level)]
    if data.labels.isna().any():
        lines += (groups := [] if args.tags else _groups(model, data))
        if args.next or args.answers:
            lines += ["", *_forecast(model, args.batch, args.level, may_stop=not groups)]
    return lines


def later_shares(args: Namespace, model: Any, source: Source, rules: list[Rule]) -> list[str]:
    """Give the shares in a new table, from a sample if it is large."""
    rows, _ = source.sample(lambda piece: np.zeros((2, len(piece.rows)), bool), SAMPLE, 0)
    with warnings.catch_warnings(action="ignore"):  # Each row's answer has given these already.
        encoded = encode(rows.columns(rule.column for rule in rules), rules)
    kind = "tags" if hasattr(model, "tags_") else "classes"
    ask = model.tag_shares_of if kind == "tags" else model.class_shares_of
    shares = ask(encoded.frame(), level=args.level, **sources(args, rows, encoded.rows))
    title = f"Shares of the {kind} in these rows, with {100 * args.level:g}% intervals:"
    return [title, shares.to_string(float_format="{:.1%}".format)]


def _shares(model: DDDClassifier, data: Intake, level: float) -> list[str]:
    what, questions = "Weighted shares" if "weights" in data.named else "Shares", dict[str, dict]()
    if "weights" in data.named:
        questions[f"{what} of all rows, with {100 * level:g}% intervals:"] = {}
    if (by := analyses.groups(data)) is not None:
        questions[f"{what} by {listed(by)}, with {100 * level:g}% intervals:"] = {"by": by}
        if by.nunique().tolist() == [2]:
            first = by.min().item()
            title = f"The difference from {first!r}, and the chance that it is above 0:"
            questions[title] = {"by": by, "versus": first}
    tables = {title: analyses.shares(model, data, level, **q) for title, q in questions.items()}
    return [
        f"\n{t}\n{table.to_string(float_format='{:.1%}'.format)}" for t, table in tables.items()
    ]


def _sources(model: DDDClassifier, level: float) -> list[str]:
    quality = model.source_quality(level).sort_values("votes", ascending=False, kind="stable")
    lines = ["", f"Accuracy of the votes, with {100 * level:g}% intervals:"]
    line = "  {}: {accuracy:.0%} ({lower:.0%} to {upper:.0%}) of {votes:,.0f}"
    if quality.index.nlevels > 1:
        quality.index = [f"{source} on {tag!r}" for tag, source in quality.index]
    lines += [line.format(name, **row) for name, row in quality[:_MAX_SOURCES].iterrows()]
    lines += [f"  and {len(quality) - _MAX_SOURCES:,} more"] * (len(quality) > _MAX_SOURCES)
    if agreed := agreement(fits_of(model)):
        lines.append("Two votes on one row agree {:.0%} of the time (κ = {:.2f}).".format(*agreed))
    if count := len(disputed(fits_of(model))):
        lines.append(f"{count:,} rows are in dispute; --next FILE --disputed asks for them again.")
    return lines


def _groups(model: DDDClassifier, data: Intake) -> list[str]:
    groups = notable_groups(model.record_)
    if groups.empty:
        return []
    texts = [rule.column for rule in data.rules if rule.kind in ("words", "sentence", "picture")]
    names = [*texts, *(name for name, why in data.left_out.items() if why == "identifier")][:1]
    lines = ["", "A label on its typical row would place each group that no label is near:"]
    for size, position in zip(groups["size"], groups["row"][:_MAX_GROUPS], strict=False):
        row = data.encoded.rows[position]
        shown = "".join(f" ({data.table.text(name)[row][:60]!r})" for name in names)
        lines.append(f"  {size:,} rows like row {row}{shown}")
    return lines


def _forecast(model: DDDClassifier, batch: int, level: float, may_stop: bool) -> list[str]:
    forecast = 100 * model.forecast(batch, level=level)
    lines = [
        f"Another {batch:,} labels are likely to add {forecast['gain']:.1f} points of accuracy "
        f"({forecast['gain_lower']:.1f} to {forecast['gain_upper']:.1f}) to the expected "
        f"{forecast['accuracy']:.1f}%."
    ]
    if forecast["gain"] < 100 * _WORTHWHILE and may_stop:
        lines.append("That is little. Stop here, unless you are looking for a rare class.")
    return lines
