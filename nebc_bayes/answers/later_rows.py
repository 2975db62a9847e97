"""How do later rows differ from the fitted ones, in their columns and in their number of votes?"""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int
from sklearn.preprocessing import scale

from nebc_bayes._messages import warn
from nebc_bayes.answers.altered_rows import Columns
from nebc_bayes.bases.axes import sample_of
from nebc_bayes.bases.draws import base_moments, of_fitted_rows
from nebc_bayes.bases.protocol import NewRows
from nebc_bayes.bases.stack import FittedStack
from nebc_bayes.bases.voting import VoteLikelihood
from nebc_bayes.graph.coordinates import apply_length_scales
from nebc_bayes.inference.fit import Fit

_BEYOND = 1 / 3  # of a batch's values. No change of the classes' shares puts so many out of range.
_MANY_VALUES = 10
_FEWER = 0.8  # of the other side's votes
_TELLING = 0.4  # a column's correlation with a class's probability
_DIFFERS = "The batch differs from the fitted rows by more than its classes' shares"
_NAMED = 3  # columns


def within_range(fits: Sequence[Fit], columns: Columns, new_rows: NewRows) -> NewRows:
    """Give random fitted values to each column that lies beyond them, as a later date does.

    A column that tells the classes apart is left alone, as the shares could not do without it.
    """
    rows = sample_of(np.arange(len(columns.rows.y)))
    fitted, later = columns.take(rows), new_rows.X
    if later.shape[0] < _MANY_VALUES:
        return new_rows
    dense = np.arange(later.shape[1])
    if sp.issparse(fitted):  # Words are seldom there, so only the columns that mostly are count.
        dense = np.flatnonzero((fitted != 0).mean(axis=0) > 0.5)
    fitted, values = (sp.csr_array(each[:, dense]).toarray() for each in (fitted, later))
    beyond, probs = _beyond(fitted, values), np.hstack([fit.proba[rows] for fit in fits])
    related = (
        scale(probs).T @ scale(fitted[:, beyond]) / len(rows) if len(beyond) else np.zeros((1, 0))
    )
    if not len(beyond := beyond[np.abs(related).max(axis=0) < _TELLING]):
        return new_rows
    warn(
        f"{_DIFFERS}: it lies beyond them in {columns.named(dense[beyond])}, as a later date does. "
        f"The shares are estimated from the other columns."
    )
    drawn = fitted[np.random.default_rng(0).integers(len(fitted), size=len(values))]
    placing = sp.eye_array(later.shape[1], format="csr")[dense[beyond]]
    X = later + sp.csr_array((drawn - values)[:, beyond]) @ placing
    points = apply_length_scales(X, columns.length_scales)
    joined = columns.rows.graph.attach(points)
    return new_rows._replace(X=X, given=columns.as_given(X), points=points, attachment=joined)


def _beyond(fitted: np.ndarray, later: np.ndarray) -> Int[np.ndarray, " columns"]:
    low, high = fitted.min(axis=0), fitted.max(axis=0)
    # `TableEncoder` cuts a later date to the last fitted one, which few fitted rows have.
    many = (np.diff(np.sort(fitted, axis=0), axis=0) > 0).sum(axis=0) >= _MANY_VALUES
    rare = np.mean((fitted == low) | (fitted == high), axis=0) < 0.1
    margin = (high - low) * np.where(many & rare, -1e-6, 1e-6)
    beyond = np.maximum((later > high + margin).mean(axis=0), (later < low - margin).mean(axis=0))
    return np.flatnonzero((beyond > _BEYOND) & (high > low))


def warn_of_change(
    fit: Fit,
    shares: Float[np.ndarray, " K"],
    signs: str,
    columns: Columns | None,
    new_rows: NewRows,
) -> None:
    """Name the columns whose means differ most, once the fitted rows have the batch's shares."""
    rows, most = sample_of(np.arange(len(fit.proba))), ""
    if columns is not None:
        fitted, weights = columns.take(rows), fit.proba[rows] @ (shares / (fit.proba.sum(0) + 1))
        mean, squares = (weights @ each / weights.sum() for each in (fitted, fitted * fitted))
        spread = np.sqrt((squares - mean**2).clip(0))
        gaps = np.abs(new_rows.X.mean(axis=0) - mean) / (spread + 0.01 * np.median(spread) + 1e-30)
        noise, best = 4 / np.sqrt(min(len(rows), new_rows.X.shape[0])), np.argsort(-gaps)[:_NAMED]
        if len(best := best[gaps[best] > max(gaps.max() / 2, noise)]):
            most = f" It changed most in {columns.named(best)}."
    warn(
        f"{_DIFFERS}, so those may be wrong: {signs}.{most} Fit it beside them as a batch of its "
        f"own, or label some of it at random."
    )


def with_equal_votes(fit: Fit, new_rows: NewRows) -> tuple[NewRows, np.ndarray | None]:
    """Thin out each source's votes on the side where it gives more, so that the two compare.

    If those are the fitted rows', the probabilities that they would then have come second.
    """
    votes, base, count = fit.observed.votes, fit.base, new_rows.X.shape[0]
    if votes is None or not isinstance(base, FittedStack):
        return new_rows, None
    later = votes._replace(
        said=sp.csr_array((count, votes.said.shape[1]))
        if new_rows.votes is None
        else new_rows.votes
    )
    old, new = (each.by_source().mean(axis=0) + 1e-9 for each in (votes, later))
    ratios = new / old
    # How often a rule with one class speaks is a matter of the shares, so it follows the others.
    is_rule = np.count_nonzero(votes.said.sum(axis=0).reshape(len(old), -1), axis=1) == 1
    usual = new[~is_rule].sum() / old[~is_rule].sum() if old[~is_rule].sum() > 1e-6 else 1
    ratios[is_rule & (new > 1e-6)] = usual
    ratios[np.minimum(ratios, 1 / ratios) > _FEWER] = 1
    rng = np.random.default_rng([fit.posterior.seed, 25])

    def thinned(said: sp.csr_array, kept: np.ndarray) -> sp.csr_array:
        cells = said.tocoo()
        stays = rng.random(said.shape[0])[cells.row] < kept[cells.col // votes.num_classes]
        return sp.csr_array((cells.data[stays], (cells.row[stays], cells.col[stays])), said.shape)

    if new_rows.votes is not None:
        new_rows = new_rows._replace(votes=thinned(new_rows.votes, 1 / ratios))
    if ratios.min() >= 1:
        return new_rows, None
    said = None if new_rows.votes is None else thinned(votes.said, ratios)
    heard, scores = new_rows._replace(X=fit.proba, votes=said), base.draws.scores.copy()
    for score, extension, log_link in zip(scores, base.extensions, base.log_links, strict=True):
        if isinstance(extension, VoteLikelihood):
            score[:] = log_link(extension(heard)).T
    draws = base.draws._replace(scores=scores)
    return new_rows, base_moments(of_fitted_rows(draws, fit.calibration, fit.observed)).mean
