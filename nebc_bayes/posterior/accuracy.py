"""What share of the predictions is right?"""

import numpy as np
import pandas as pd

from nebc_bayes.posterior.beliefs import equal_tails
from nebc_bayes.posterior.record import Sample


def expected_accuracy(sample: Sample, level: float) -> pd.Series:
    rows = sample.unlabelled
    if not rows.size:
        raise ValueError("Every row is labelled, so there is no prediction to be right about.")
    probs = sample.proba[rows]
    predicted = probs.argmax(axis=1)
    shares = np.array([(draw[rows] == predicted).mean() for draw in sample.label_draws])
    lower, upper = equal_tails(shares, level)
    return pd.Series({"mean": probs.max(axis=1).mean(), "lower": lower, "upper": upper})
