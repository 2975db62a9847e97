"""How good is each source of votes?

Its votes are counted against draws of the rows' classes. Each count then gives a Dirichlet draw of
its rates, so an interval covers both the doubt about the classes and the source's own luck.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from nebc_bayes.answers.acceptance import confidence
from nebc_bayes.inference.fit import Fit
from nebc_bayes.inference.probability_draws import equal_tails
from nebc_bayes.inference.trace import spread_evenly

_NUM_DRAWS = 400


def source_quality(fit: Fit, level: float, confusions: bool) -> pd.DataFrame:
    if (votes := fit.observed.votes) is None:
        raise ValueError("This model was fitted without votes. Fit with votes=.")
    draws, classes = fit.posterior.label_draws, fit.rows.classes
    rng, size = np.random.default_rng([fit.posterior.seed, 23]), len(classes)

    def rates(labels: np.ndarray) -> np.ndarray:
        counts = votes.tally(np.eye(size)[labels])[:-1, :-1].swapaxes(1, 2)
        if confusions:
            odds = rng.standard_gamma(counts + 1 / size)
            return (odds / odds.sum(axis=2, keepdims=True)).astype(np.float32).ravel()
        hits = np.trace(counts, axis1=1, axis2=2)
        return rng.beta(hits + 0.5, counts.sum(axis=(1, 2)) - hits + 0.5)

    drawn = np.array([rates(draws[i]) for i in spread_evenly(len(draws), _NUM_DRAWS)])
    lower, upper = equal_tails(drawn, level).T
    if confusions:
        codes, names = np.indices((len(votes.sources), size, size)), ["source", "class", "vote"]
        cells = pd.MultiIndex([votes.sources, classes, classes], codes.reshape(3, -1), names=names)
        return pd.DataFrame({"mean": drawn.mean(axis=0), "lower": lower, "upper": upper}, cells)
    spoke = votes.by_source()[:, :-1]
    counts = {"votes": spoke.sum(axis=0), "checked": (fit.rows.y >= 0) @ spoke}
    table = pd.DataFrame({"accuracy": drawn.mean(axis=0), "lower": lower, "upper": upper})
    return table.join(pd.DataFrame(counts).round().astype(int)).set_index(votes.sources)


def agreement(fits: Sequence[Fit]) -> tuple[float, float] | None:
    """Return how often two votes on one row are alike, and Fleiss's κ. None if no row has two."""
    counts = np.vstack(list(map(_by_class, fits)))
    totals, shares = counts.sum(axis=1), counts.sum(axis=0) / max(counts.sum(), 1)
    said = [fit.observed.votes for fit in fits if fit.observed.votes is not None]
    # A source's several answers on one row are not compared with each other.
    if (pairs := totals @ totals - sum(v.by_source().power(2).sum() for v in said)) < 0.5:
        return None
    alike = ((counts**2).sum() - sum(v.said.power(2).sum() for v in said)) / pairs
    chance = min(shares @ shares, 1 - 1e-9)
    return alike, (alike - chance) / (1 - chance)


def disputed(fits: Sequence[Fit]) -> np.ndarray:
    """Return the rows with no trusted label whose votes differ on anything, least sure first."""
    differ = [(np.count_nonzero(_by_class(fit), axis=1) > 1) & (fit.rows.y < 0) for fit in fits]
    rows = np.flatnonzero(np.any(differ, axis=0))
    return rows[np.argsort(confidence(fits)[rows], kind="stable")]


def _by_class(fit: Fit) -> np.ndarray:
    votes = fit.observed.votes
    return 0 * fit.proba if votes is None else votes.by_class(np.ones(len(votes.sources) + 1))
