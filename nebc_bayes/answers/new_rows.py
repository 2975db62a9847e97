"""What class does a new row have?

It stays on an empty atom of its own, or steps into the graph and walks on:

    g = (1 - Σ_j s_j) g*_own + Σ_j s_j g_j,    s = γ × its first step
"""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Float

from nebc_bayes.bases.draws import BaseDraws, base_moments, calibrated
from nebc_bayes.bases.protocol import NewRows
from nebc_bayes.graph.build import Attachment
from nebc_bayes.inference.atom_moments import AtomMoments, empty_atoms
from nebc_bayes.inference.fit import Fit
from nebc_bayes.observations.vote_tables import encode_votes


def with_votes(fit: Fit, new_rows: NewRows, lines: pd.DataFrame | None) -> NewRows:
    """Give new rows their votes. A row that equals a fitted one then has an answer of its own."""
    size, votes = new_rows.X.shape[0], fit.observed.votes
    if lines is None or votes is None:
        return new_rows
    said = encode_votes(lines, size, fit.rows.classes, fit.observed.hierarchy, votes.sources).said
    joined = new_rows.attachment._replace(duplicate=np.full(size, -1))
    return new_rows._replace(attachment=joined, votes=said)


def own_atom_and_steps(fit: Fit, new_rows: NewRows) -> tuple[BaseDraws, np.ndarray, sp.csr_array]:
    """Return σ at each row's own atom, that atom's weight, and the weights s."""
    step, duplicate = new_rows.attachment.transition, new_rows.attachment.duplicate
    # A row that equals a fitted one is that point, and has no atom of its own.
    known = np.flatnonzero(duplicate >= 0)
    same = sp.csr_array((np.ones(len(known)), (known, duplicate[known])), step.shape)
    steps = sp.csr_array(sp.diags_array(fit.gamma * (duplicate < 0), dtype=float) @ step + same)
    own = calibrated(fit.base.extend(new_rows), fit.calibration, new_rows.batch)
    return own, 1 - steps.sum(axis=1), steps


def new_proba(fit: Fit, new_rows: NewRows, exact: bool | None = None) -> Float[np.ndarray, "n K"]:
    own, stay, steps = own_atom_and_steps(fit, new_rows)
    return _proba(fit, new_rows, stay[:, None] * base_moments(own).mean, steps, exact)


def new_moments(fit: Fit, new_rows: NewRows) -> tuple[Float[np.ndarray, "n K"], AtomMoments]:
    """Return the probabilities, and the moments of g, from one pass over the base's draws."""
    own, stay, steps = own_atom_and_steps(fit, new_rows)
    atoms, base = fit.posterior.moments(), base_moments(own)
    onward = atoms.mix(steps @ fit.posterior.problem.walk)
    g = onward.plus(stay, empty_atoms(base, fit.alpha, atoms.correlation))
    return _proba(fit, new_rows, stay[:, None] * base.mean, steps, exact=False), g


def _proba(
    fit: Fit, new_rows: NewRows, at_own_atom: np.ndarray, steps: sp.csr_array, exact: bool | None
) -> Float[np.ndarray, "n K"]:
    expected = fit.posterior.problem.walk @ fit.posterior.atom_mean(exact)
    fitted = np.where(fit.rows.y[:, None] < 0, fit.proba, expected)
    probs = fit.rows.answer_duplicates(at_own_atom + steps @ expected, new_rows.attachment, fitted)
    return probs / probs.sum(axis=1, keepdims=True)


def some(new_rows: NewRows, rows: slice) -> NewRows:
    """Return a run of the rows."""
    beside = new_rows.X, new_rows.points, new_rows.prior_proba, new_rows.votes, new_rows.batch
    parts = (None if each is None else each[rows] for each in (*beside, *new_rows.attachment))
    X, points, prior, votes, batch, *links = parts
    given = new_rows.given.iloc[rows] if isinstance(new_rows.given, pd.DataFrame) else X
    return NewRows(X, given, points, Attachment._make(links), prior, votes, batch)
