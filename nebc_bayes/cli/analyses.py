"""`--by`, `--weights` and `--imputations`: the shares that they ask for, and completed tables."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nebc_bayes.answers.class_shares import NO_GROUP
from nebc_bayes.cli.intake import Intake
from nebc_bayes.io.table import Layout
from nebc_bayes.io.writer import write_table
from nebc_bayes.observations.reading import log_weights
from nebc_bayes.tables.cells import TEXT

_IMPUTATIONS = 50


def groups(data: Intake) -> pd.DataFrame | None:
    return data.texts("by").replace("", NO_GROUP) if "by" in data.named else None


def shares(model: Any, data: Intake, level: float, **question: Any) -> pd.DataFrame:
    """Return the shares of the classes or tags, which are weighted if --weights was given."""
    ask = getattr(model, "tag_shares", None) or model.posterior_.class_shares
    weights = data.numbers("weights").iloc[:, 0] if "weights" in data.named else None
    return ask(level, weights=weights, **question)


def write_imputations(path: Path, model: Any, data: Intake) -> None:
    """Write the long form of R's mice: `.imp` is 0 for the table as it is, and `.id` is the row."""
    named = [name for flag in ("by", "weights", "given") for name in data.named.get(flag, ())]
    columns, rows = data.table.columns(named), data.labels.index
    cells = data.table.texts(dict.fromkeys([*data.named.get("id", ()), *named])).loc[rows]
    given = cells[list(columns)].mask(cells == "").astype("category")
    for name in {*named} - {*data.named.get("by", ())}:
        if columns[name].is_numeric:
            cells[name] = given[name] = columns.numbers(name)[rows]
    for name in data.named.get("weights", ()):
        given[name] = log_weights(cells[name].to_numpy())
    drawn = model.imputations(given if named else [], _IMPUTATIONS)
    if tags := list(getattr(model, "tags_", ())):
        known = np.array([part.rows_.y for part in model.estimators_]).T
        labels = [pd.DataFrame(y, rows, tags, "Int8").mask(y < 0) for y in (known, *drawn)]
    else:
        labels = [
            pd.DataFrame({data.labels.name: y}, rows, dtype=TEXT) for y in (data.labels, *drawn)
        ]
    numbers = pd.DataFrame({".imp": 0, ".id": rows}, rows)
    frames = (
        pd.concat([numbers.assign(**{".imp": n}), cells, y], axis=1) for n, y in enumerate(labels)
    )
    write_table(path, Layout("imputations"), frames)
