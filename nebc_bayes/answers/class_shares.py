"""What share of all rows has each class, and does it differ between groups?"""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from jaxtyping import Float
from numpy.typing import ArrayLike

from nebc_bayes.answers.class_counts import count_intervals
from nebc_bayes.inference.probability_draws import equal_tails
from nebc_bayes.inference.sample import Sample


def class_shares(sample: Sample, level: float) -> pd.DataFrame:
    y, size = sample.problem.y, len(sample.problem.classes)
    counts = count_intervals(sample, level).add(np.bincount(y[y >= 0], minlength=size), axis=0)
    return counts / (len(y) + sample.rows_left_out)


def shares_by_group(
    sample: Sample, by: ArrayLike, versus: Hashable | None, level: float
) -> pd.DataFrame:
    """Return each group's shares, or their difference from those of the group `versus`."""
    if np.shape(by) != sample.problem.y.shape:
        raise ValueError(
            f"by must name the group of each of the {len(sample.problem.y):,} fitted rows, in "
            f"their order; got shape {np.shape(by)}."
        )
    codes, groups = pd.factorize(pd.Series(by), sort=True, use_na_sentinel=False)
    draws, sizes = _draws(sample, codes), np.bincount(codes)[:, None]
    mean = pd.DataFrame(sample.proba).groupby(codes).sum().to_numpy() / sizes
    if versus is not None:
        if versus not in groups:
            raise ValueError(f"versus must be one of the groups {groups.tolist()}; got {versus!r}.")
        others, reference = groups != versus, [groups.get_loc(versus)]
        mean, draws = mean[others] - mean[reference], draws[:, others] - draws[:, reference]
        groups = groups[others]
    lower, upper = np.moveaxis(equal_tails(draws, level, "inverted_cdf"), 2, 0)
    columns = {"mean": mean, "lower": lower, "upper": upper}
    if versus is not None:
        columns["p_greater"] = (draws > 0).mean(axis=0)
    index = pd.MultiIndex.from_product([groups, sample.problem.classes], names=["group", "class"])
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)


def _draws(sample: Sample, codes: np.ndarray) -> Float[np.ndarray, "draws groups K"]:
    sizes, size = np.bincount(codes), len(sample.problem.classes)
    counts = [
        np.bincount(size * codes + d, minlength=size * len(sizes)) for d in sample.label_draws
    ]
    return np.reshape(counts, (len(counts), -1, size)) / sizes[:, None]
