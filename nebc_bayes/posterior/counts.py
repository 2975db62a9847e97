"""How many rows does each class have?"""

import numpy as np
import pandas as pd
from jaxtyping import Int

from nebc_bayes.posterior.beliefs import equal_tails
from nebc_bayes.posterior.record import Sample


def class_counts(sample: Sample) -> Int[np.ndarray, "draws K"]:
    rows, size = sample.unlabelled, len(sample.problem.classes)
    return np.array([np.bincount(draw[rows], minlength=size) for draw in sample.label_draws])


def count_intervals(sample: Sample, level: float) -> pd.DataFrame:
    lower, upper = equal_tails(class_counts(sample), level, "inverted_cdf").T
    columns = {"mean": sample.proba[sample.unlabelled].sum(axis=0), "lower": lower, "upper": upper}
    return pd.DataFrame(columns, pd.Index(sample.problem.classes, name="class"))
