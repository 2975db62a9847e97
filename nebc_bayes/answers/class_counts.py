"""How many rows does each class have?"""

import numpy as np
import pandas as pd
from jaxtyping import Int

from nebc_bayes.inference.probability_draws import equal_tails
from nebc_bayes.inference.totals import class_totals
from nebc_bayes.inference.trace import Trace


def class_counts(trace: Trace) -> Int[np.ndarray, "draws K"]:
    """Count among all unlabelled rows. Those left out continue a Pólya urn of the fitted ones."""
    counts, left_out = trace.drawn_counts(trace.unlabelled), trace.observed.rows_left_out
    if not left_out:
        return counts
    rng = np.random.default_rng([trace.seed, 5])
    sampled = trace.drawn_counts(trace.observed.sampled)
    odds = rng.standard_gamma(sampled + 1 / counts.shape[1])  # A class may be missed by the sample.
    return counts + rng.multinomial(left_out, odds / odds.sum(axis=1, keepdims=True))


def count_intervals(trace: Trace, level: float) -> pd.DataFrame:
    rows, left_out = trace.unlabelled, trace.observed.rows_left_out
    covers = trace.observed.covers
    if trace.totals_by_moments and rows.size:
        draws = np.rint(class_totals(trace) * (len(rows) + left_out)).astype(int)
    else:
        draws = class_counts(trace) @ covers.T
    lower, upper = equal_tails(draws, level, "inverted_cdf").T
    mean = trace.observed.weights[rows] @ trace.proba[rows] @ covers.T
    columns = {"mean": mean, "lower": lower, "upper": upper}
    return pd.DataFrame(columns, pd.Index(trace.observed.names, name="class"))
