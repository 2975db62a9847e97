"""`--next`: which rows to ask about, and the file that asks."""

import shlex
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from nebc_bayes._messages import warn
from nebc_bayes.cli.intake import Intake
from nebc_bayes.io.row_keys import ASKED, AUDIT, CHOSEN, KEY
from nebc_bayes.io.writer import with_numbers, write_table
from nebc_bayes.tables.cells import TEXT, listed, tidy

if TYPE_CHECKING:
    from nebc_bayes.estimators.ddd_classifier import DDDClassifier

PAGE = ".html"


def rows_to_ask(args: Namespace, data: Intake, model: "DDDClassifier | None") -> pd.Index:
    """Return rows of the table, best first. Only an audit or a dispute asks for one again."""
    from nebc_bayes.answers.audit import rows_to_audit
    from nebc_bayes.answers.source_quality import disputed
    from nebc_bayes.estimators.ddd_estimator import fits_of
    from nebc_bayes.estimators.starter_rows import starter_rows

    rows = data.labels.index
    labelled = np.array(
        [bool(label) and not data.labelling.is_open(label) for label in data.labels]
    )
    if args.audit:
        wanted = np.any([_rows_with(data, each) for each in args.among] or True, axis=0)
        return rows[rows_to_audit(np.flatnonzero(~labelled & wanted), args.audit, args.seed)]
    if args.disputed and model is not None:
        return rows[disputed(fits_of(model))[: args.batch]]
    asked = [*data.replies.skipped, *data.replies.labels.index, *data.replies.votes["row"]]
    skipped = rows.isin(asked) & ~labelled
    if (done := labelled | skipped).all():
        return rows[:0]
    has_source = len(data.votes) or args.prior_proba or data.zero_shot
    if model is None or (data.labels.nunique() < 2 and not has_source):
        return rows[starter_rows(data.points(), args.batch, done, random_state=args.seed)]
    best = model.rows_to_label(int(min(args.batch + skipped.sum(), (~labelled).sum())))
    return rows[best[~done[best]][: args.batch]]


def check_among(args: Namespace, data: Intake) -> None:
    for condition in args.among:
        if not args.audit or not _rows_with(data, condition).any():
            raise ValueError(
                f"--among needs --audit, and a COLUMN=VALUE that some row has; got {condition!r}."
            )


def _rows_with(data: Intake, condition: str) -> np.ndarray:
    name, _, value = condition.partition("=")
    return (
        data.table.text(data.table.layout.find(name))[data.labels.index] == tidy(value)
    ).to_numpy()


def write_questions(
    path: Path, args: Namespace, data: Intake, rows: pd.Index, model: object
) -> str:
    """Write these rows with their label empty, and without what is hidden or would sway people.

    Return what to do with the file.
    """
    asked, layout, label = data.table.take(rows), data.table.layout, data.finder.label
    if layout.hidden is None:
        warn("Hidden columns are seen only in .xlsx. If this workbook has any, --next shows them.")
    elif layout.hidden:
        warn(f"The hidden column {listed(layout.hidden)} is left out of {path.name}.")
    shown = {*data.shown, label} - {r.column for r in data.rules if r.kind == "vector"}
    frame = asked.cells[[name for name in asked.cells if name in shown]].copy()
    added = {label: None, KEY: data.finder.keys(asked), ASKED: AUDIT if args.audit else CHOSEN}
    for name, values in added.items():
        frame[name] = pd.Series(values, rows, TEXT)
    if args.next.suffix.lower() == PAGE:
        from nebc_bayes.cli.page import answers_of, write_page

        write_page(path, args, data, frame, model)
        task, answers = "Open it in a browser, save the answers there", answers_of(args.next)
    else:
        write_table(path, layout, [with_numbers(path, frame, data.table, data.rules)], data.decimal)
        none = " (none, for a row with no tag)" if args.tags else ""
        task, answers = f"Fill in {label!r} there{none}", args.next
    return f"{task}, and run again with: --answers {shlex.join(map(str, [*args.answers, answers]))}"
