"""How many rows does each class have?"""

import numpy as np
import pandas as pd
from jaxtyping import Int

from nebc_bayes.inference.probability_draws import equal_tails
from nebc_bayes.inference.sample import Sample
from nebc_bayes.inference.totals import class_totals


def class_counts(sample: Sample) -> Int[np.ndarray, "draws K"]:
    """Count among all unlabelled rows. Those left out continue a Pólya urn of the fitted ones."""
    counts = sample.drawn_counts()
    if not sample.rows_left_out:
        return counts
    rng = np.random.default_rng([sample.seed, 5])
    odds = rng.standard_gamma(counts + 1 / counts.shape[1])  # a class may be missed by the sample
    return counts + rng.multinomial(sample.rows_left_out, odds / odds.sum(axis=1, keepdims=True))


def count_intervals(sample: Sample, level: float) -> pd.DataFrame:
    rows = sample.unlabelled
    if sample.totals_by_moments and rows.size:
        draws = np.rint(class_totals(sample) * (len(rows) + sample.rows_left_out)).astype(int)
    else:
        draws = class_counts(sample)
    lower, upper = equal_tails(draws, level, "inverted_cdf").T
    mean = sample.proba[rows].sum(axis=0) * (1 + sample.rows_left_out / max(len(rows), 1))
    columns = {"mean": mean, "lower": lower, "upper": upper}
    return pd.DataFrame(columns, pd.Index(sample.problem.classes, name="class"))
