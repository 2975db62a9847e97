"""What share of the predictions is right?"""

import numpy as np
import pandas as pd

from nebc_bayes.inference.costs import decide
from nebc_bayes.inference.probability_draws import equal_tails
from nebc_bayes.inference.sample import Sample
from nebc_bayes.inference.totals import right_totals


def expected_accuracy(sample: Sample, level: float) -> pd.Series:
    rows = sample.unlabelled
    if not rows.size:
        raise ValueError("Every row is labelled, so there is no prediction to be right about.")
    probs = sample.proba[rows]
    predicted = decide(probs, sample.costs)
    mean = probs[np.arange(len(rows)), predicted].mean()
    if sample.totals_by_moments:
        draws = right_totals(sample)
    else:
        draws = np.array([(draw[rows] == predicted).mean() for draw in sample.label_draws])
    if sample.held_out is not None and (stored := sample.held_out.stored_accuracy) is not None:
        mean, draws = (mean + stored[0]) / 2, np.append(draws, stored[1])
    lower, upper = equal_tails(draws, level)
    return pd.Series({"mean": mean, "lower": lower, "upper": upper})
