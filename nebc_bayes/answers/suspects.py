"""Which labels are wrong?"""

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from nebc_bayes.answers.record import Fit
from nebc_bayes.bases.held_out import LabelCheck, checkable_labels
from nebc_bayes.posterior.likelihood import pointwise_log_likelihood
from nebc_bayes.posterior.record import Sample


def probability_wrong(fit: Fit) -> pd.Series:
    """Return the chance that a label is wrong, if wrong ones name any other class at random."""
    check = fit.label_check
    wrong = check.wrong_label_rate * (1 - check.own_probability) / (len(fit.rows.classes) - 1)
    right = (1 - check.wrong_label_rate) * check.own_probability
    return pd.Series(wrong / (wrong + right), check.rows)


def suspect_labels(fit: Fit) -> pd.DataFrame:
    rows, names = fit.label_check.rows, fit.rows.names
    given = fit.rows.classes[fit.rows.y[rows]]
    table = pd.DataFrame(
        {"given": given, "label_doubt": probability_wrong(fit).to_numpy()},
        rows if names is None else names[rows],
    )
    return table.sort_values("label_doubt", ascending=False, kind="stable")


def check_joint_labels(sample: Sample) -> LabelCheck:
    """Predict each label from the others by importance sampling, as the base cannot be refitted."""
    walk, y = sample.problem.walk, sample.problem.y
    rows, log_likelihood = checkable_labels(y), pointwise_log_likelihood(walk, y, sample.atoms())
    held_out = len(log_likelihood) * np.exp(-logsumexp(-log_likelihood, axis=0))
    return LabelCheck(rows, held_out[np.isin(np.flatnonzero(y >= 0), rows)], None)
