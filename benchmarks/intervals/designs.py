"""Six ways in which people pick about a hundred rows to label."""

import numpy as np
from sklearn.linear_model import LogisticRegression

DESIGNS = ["random", "quota", "uneven", "strata", "enriched", "sorted"]
TABLES = [
    *("australian", "chess", "contraceptive", "crx", "german", "magic", "mammographic", "ring"),
    *("saheart", "splice", "page-blocks0", "yeast1", "yeast3", "car-good"),
]


def pick(X, truth, design, trial):
    """Return the labelled rows, and the arguments that would tell a fit how they were picked."""
    rng = np.random.default_rng([trial, DESIGNS.index(design), len(truth)])
    sizes, count = np.bincount(truth), min(100, len(truth) // 4)
    second = truth == np.argsort(-sizes)[1]  # the second largest class
    if design == "random":
        return _within(0 * truth, [count], rng), {"label_design": "random"}
    if design in ("quota", "uneven"):
        quotas = 10 if design == "quota" else rng.integers(6, 41, len(sizes))
        rows = _within(truth, np.minimum(quotas, sizes // 2).clip(1), rng)
        return rows, {"label_design": "per_class"}
    if design == "enriched":  # Another model's top fifth gets 60% of the labels.
        taught = np.ravel([rng.choice(np.flatnonzero(side), 15) for side in (second, ~second)])
        score = LogisticRegression(max_iter=300).fit(X[taught], second[taught]).decision_function(X)
        score += rng.normal(0, score.std() / 2, len(X))
        strata, share = score > np.quantile(score, 0.8), 0.6
    elif design == "sorted":  # the top of a file that is roughly sorted by a column
        column = _telling_column(X, second) * rng.choice([-1, 1])
        return np.argsort(column / column.std() + rng.normal(0, 0.7, len(X)))[:count], {}
    else:  # One half of the rows, by such a column, gets 80% of the labels.
        column = _telling_column(X, second)
        strata, share = (column > np.median(column)) != (rng.random() < 0.5), 0.8
    inside = min(int(share * count), strata.sum() * 3 // 4)
    return _within(~strata, [inside, count - inside], rng), {"strata": strata}


def _within(strata, counts, rng):
    each = [rng.choice(np.flatnonzero(strata == s), n, replace=False) for s, n in enumerate(counts)]
    return np.concatenate(each)


def _telling_column(X, members):
    """Of the median splits with a fifth of the rows on each side, take the most telling one."""

    def gap(above):
        even = 0.2 <= above.mean() <= 0.8
        return abs(members[above].mean() - members[~above].mean()) if even else 0

    return max(X.T, key=lambda column: gap(column > np.median(column)))
