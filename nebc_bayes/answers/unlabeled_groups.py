"""Which groups of rows have no label, and may be a class that nobody has named?"""

import numpy as np
import pandas as pd
from jaxtyping import Int

from nebc_bayes.answers import novelty
from nebc_bayes.answers.constants import CONSTANTS
from nebc_bayes.answers.level_sets import candidates
from nebc_bayes.answers.support import Support
from nebc_bayes.inference.fit import Fit, once_per_fit
from nebc_bayes.labelling.next_rows import NOTABLE

MAX_GROUPS = 10
_COLUMNS = {
    "row": int,
    "size": int,
    "chance": float,
    "novelty": float,
    "predicted": object,
    "members": object,
}


def unlabeled_groups(fit: Fit) -> pd.DataFrame:
    return _find(fit).copy()


def notable_groups(fit: Fit) -> pd.DataFrame:
    return unlabeled_groups(fit).loc[lambda groups: groups["chance"] >= NOTABLE]


def group_note(fit: Fit) -> list[str]:
    """Return a line for the summary, or none."""
    groups = notable_groups(fit)
    if groups.empty:
        return []
    rows = f"{groups['size'].sum():,} rows"
    if len(groups) == 1:
        finding = f"A group of {rows} has no label, and may be a class of its own"
    else:
        finding = f"{len(groups)} groups with {rows} have no label, and may be classes of their own"
    return [f"{finding}. The rows to label next begin there."]


@once_per_fit
def _find(fit: Fit) -> pd.DataFrame:
    support, scores = novelty.support_of(fit), novelty.of_fitted_rows(fit)
    found, groups = candidates(support, fit.rows.y), []
    for number, chance in found.best(CONSTANTS.group_weights, MAX_GROUPS).items():
        rows = np.flatnonzero(np.isin(support.node_of_row, found.nodes[number]))
        rows.flags.writeable = False  # every caller gets this same array
        predicted = fit.rows.classes[fit.posterior.proba[rows].sum(axis=0).argmax()]
        typical = typical_row(support, found.nodes[number])
        groups.append((typical, len(rows), chance, scores[rows].mean(), predicted, rows))
    return pd.DataFrame(groups, columns=list(_COLUMNS)).astype(_COLUMNS).rename_axis("group")


def typical_row(support: Support, nodes: Int[np.ndarray, " nodes"]) -> int:
    """Return the row where walks gather that start in the group and never leave it."""
    edges, degree = support.weights[nodes][:, nodes], support.weights[nodes].sum(axis=1)
    mass = np.bincount(support.node_of_row)[nodes].astype(float)
    for _ in range(10):
        mass = mass / 2 + edges @ (mass / np.maximum(degree, 1e-30)) / 2
    return int(np.argmax(support.node_of_row == nodes[mass.argmax()]))
