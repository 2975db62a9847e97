"""What the base is tuned and scored on: a data set, in one of the forms that `fit` takes."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from benchmarks import data

# Networks with measurements for features: a table, and the share of links that stay in a class.
SIMULATED = {"vehicle": 0.7, "contraceptive": 0.05, "yeast1": 0.1, "german": None}
WITH_PRIOR = ["digits", "spambase", "vehicle", "german", "cora", "citeseer"]


class Problem(NamedTuple):
    source: str  # the data set; all its forms are left out of the tuning together
    group: str
    X: np.ndarray | sp.csr_array | None  # None for a network without features
    y: np.ndarray  # -1 where the source has no class
    splits: list  # of (cell, labelled rows, scored rows)
    affinity: sp.csr_array | None = None
    prior_proba: np.ndarray | None = None
    is_text: bool = False


def split(cell, y, rows):
    return cell, rows, np.setdiff1d(np.flatnonzero(y >= 0), rows)


def table(name, group, trials, cells=None):
    """`trials(cell)` says how many sets of labels to take."""
    X, y = data.load(name)
    splits = [
        split(cell, y, rows)
        for cell in cells or data.cells(name)
        for rows in list(data.label_sets(name, cell, trials(cell)))[: trials(cell)]
    ]
    return Problem(name, group, X, y, splits)


def drawn(y, cells, trials):
    """Draw labels among the rows whose class is known and has ten rows or more."""
    usable = np.flatnonzero((y >= 0) & (np.bincount(y + 1)[y + 1] >= 10))
    codes = np.unique(y[usable], return_inverse=True)[1]
    return [
        split(cell, y, usable[data.draw_labels(codes, cell, trial)])
        for cell in cells
        for trial in range(trials(cell))
    ]


def network(folder, name):
    affinity, X, y, train, test = data.load_network(folder, name)
    return Problem(name, "networks", X, y, [("official", train, test)], affinity)


def without_features(problem):
    return problem._replace(X=None, group=f"{problem.group} alone")


def simulated_network(name, agreement):
    """Link a table's rows, 6 a row on average and some to many more. None links them at random."""
    (X, y), rng = data.load(name), np.random.default_rng(0)
    appeal = rng.lognormal(0, 0.8, len(y))
    first, second = rng.choice(len(y), (2, 60 * len(y)), p=appeal / appeal.sum())
    same = y[first] == y[second]
    odds = np.ones(len(same))
    if agreement is not None:
        odds = np.where(same, agreement / same.sum(), (1 - agreement) / (~same).sum())
    chosen = rng.choice(len(same), 3 * len(y), replace=False, p=odds / odds.sum())
    links = sp.csr_array((np.ones(len(chosen)), (first[chosen], second[chosen])), (len(y),) * 2)
    return Problem(name, "simulated networks", X, y, [], sp.csr_array((links + links.T).sign()))


def with_prior(problem, count, useful=True):
    """Spend `count` labels on a logistic regression. Their rows are then not labelled or scored."""
    rng = np.random.default_rng(0)
    spent = rng.choice(np.flatnonzero(problem.y >= 0), count, replace=False)
    model = LogisticRegression(max_iter=1000).fit(problem.X[spent], problem.y[spent])
    proba, y = model.predict_proba(problem.X), problem.y.copy()
    y[spent] = -1
    group = "prior_proba" if useful else "useless prior_proba"
    proba = proba if useful else rng.permutation(proba)
    return problem._replace(group=group, y=y, splits=[], prior_proba=proba)


def descriptions(folder):
    frame = pd.read_csv(Path(folder) / "debian.csv")
    X = TfidfVectorizer(min_df=2, stop_words="english").fit_transform(frame["description"])
    y = pd.factorize(frame["section"], sort=True)[0]
    return Problem("debian", "text", sp.csr_array(X), y, [], is_text=True)


def for_tuning(folder):
    """Yield every problem that the constants are fitted to. Few labels get more trials."""

    def trials(cell):
        return {"400r": 2, "100r": 3, "100": 3, "20pc": 2}.get(cell, 6)

    def labelled(problem, *cells):
        return problem._replace(splits=problem.splits + drawn(problem.y, cells, trials))

    for group, names in {"practice": data.PRACTICE, "suite": data.SUITE}.items():
        yield from (table(name, group, trials) for name in names)
    for name in data.FURTHER:
        large = name not in data.SSL_BOOK and len(data.load(name)[1]) > 500
        yield table(name, "further", trials, data.cells(name) + ["400r"] * large)
    yield labelled(Problem("pbmc", "further", *data.load_pbmc(folder), []), "1pc", "5pc", "100r")
    yield labelled(descriptions(folder), "5pc", "80r", "400r")
    networks = [network(folder, name) for name in data.NETWORKS]
    for problem in [*networks, *map(simulated_network, SIMULATED, SIMULATED.values())]:
        yield (problem := labelled(problem, "5pc", "100r", "400r"))
        yield without_features(problem)
    for name in WITH_PRIOR:
        plain = network(folder, name) if name in data.NETWORKS else table(name, "", trials)
        for useful in (True, False):
            problem = with_prior(plain, 200, useful)
            yield labelled(
                problem._replace(X=None) if name in data.NETWORKS else problem, "5pc", "100r"
            )
