"""Which labels are wrong?"""

import pandas as pd

from nebc_bayes.calibration import wrong_labels
from nebc_bayes.inference.fit import Fit


def probability_wrong(fit: Fit) -> pd.Series:
    """Return the chance that a label is wrong, if wrong ones name any other class at random."""
    check, rows = fit.label_check, fit.rows
    return pd.Series(wrong_labels.probability_wrong(check, rows.y, len(rows.classes)), check.rows)


def suspect_labels(fit: Fit) -> pd.DataFrame:
    rows, names = fit.label_check.rows, fit.rows.names
    given = fit.rows.classes[fit.rows.y[rows]]
    return pd.DataFrame(
        {"given": given, "label_doubt": probability_wrong(fit).to_numpy()},
        rows if names is None else names[rows],
    )
