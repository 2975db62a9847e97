"""`--next`: which rows to ask about, and the file that asks."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from nebc_bayes.cli.intake import Intake
from nebc_bayes.cli.replies import AUDIT, CHOSEN
from nebc_bayes.cli.row_keys import ASKED, KEY, RowKeys
from nebc_bayes.cli.writing import write_table
from nebc_bayes.tables.spelling import TEXT

if TYPE_CHECKING:
    from nebc_bayes.estimators.ddd_classifier import DDDClassifier


def rows_to_ask(args: Namespace, data: Intake, model: "DDDClassifier | None") -> pd.Index:
    """Return rows of the table, best first. Only an audit asks again for one that was skipped."""
    from nebc_bayes.estimators.starter import starter_rows

    assert data.labels is not None
    rows, labelled = data.labels.index, data.labels.notna().to_numpy()
    if args.audit:
        return rows[np.random.default_rng(args.seed).permutation(np.flatnonzero(~labelled))][
            : args.audit
        ]
    skipped = rows.isin(data.replies.skipped)
    if (labelled | skipped).all():
        return rows[:0]
    if model is None or data.labels.nunique() < 2:
        done = labelled | skipped
        return rows[starter_rows(data.points(), args.batch, done, random_state=args.seed)]
    best = model.rows_to_label(int(min(args.batch + skipped.sum(), (~labelled).sum())))
    return rows[best[~skipped[best]][: args.batch]]


def write_questions(path: Path, data: Intake, rows: pd.Index, audit: bool) -> None:
    """Write these rows with their label empty. Nothing hints at the model's own answer."""
    assert data.labels is not None
    label = str(data.labels.name)
    unreadable = [rule.column for rule in data.rules if rule.kind == "vector"]
    frame = data.table.cells.loc[rows].drop(columns=[*data.earlier, *unreadable])
    keys = RowKeys(data.table.text[data.own_columns]).of(rows)
    for name, values in ((label, None), (KEY, keys), (ASKED, AUDIT if audit else CHOSEN)):
        frame[name] = pd.Series(values, rows, TEXT)
    write_table(path, data.table, frame, data.numbers(), data.numerals.decimal)
