"""What share of the predictions is right?"""

import numpy as np
import pandas as pd

from nebc_bayes.inference.probability_draws import equal_tails
from nebc_bayes.inference.totals import right_totals
from nebc_bayes.inference.trace import Trace


def expected_accuracy(trace: Trace, level: float) -> pd.Series:
    rows = trace.unlabelled
    if not rows.size:
        raise ValueError("Every row is labelled, so there is no prediction to be right about.")
    if trace.memo.accuracy is None:
        probs, weights = trace.proba[rows], trace.observed.weights[rows]
        predicted, weights = trace.observed.decide(probs), weights / weights.sum()
        if trace.totals_by_moments:
            draws = right_totals(trace)
        else:
            draws = np.array([weights @ (y[rows] == predicted) for y in trace.label_draws])
        trace.memo.accuracy = weights @ probs[np.arange(len(rows)), predicted], draws
    mean, draws = trace.memo.accuracy
    lower, upper = equal_tails(draws, level).clip(0, 1)
    return pd.Series({"mean": mean, "lower": lower, "upper": upper})
