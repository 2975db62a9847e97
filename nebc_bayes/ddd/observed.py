"""The given labels, listed one by one. A row may have none, one or several."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int

from nebc_bayes._checks import check_label_codes
from nebc_bayes._numerics import require_memory
from nebc_bayes._types import MatrixLike


class Observed(NamedTuple):
    """L labels, each of which takes its own atom from its row of B.

    First comes one label of every labelled row, its commonest, in row order. The repeats follow.
    """

    rows: Int[np.ndarray, " L"]
    classes: Int[np.ndarray, " L"]

    def codes(self, num_rows: int) -> Int[np.ndarray, " N"]:
        """Return each row's first label, and -1 for a row with none."""
        codes, count = np.full(num_rows, -1, np.int32), len(np.unique(self.rows))
        codes[self.rows[:count]] = self.classes[:count]
        return codes

    def repeats(self) -> "Observed | None":
        """Return the labels beyond each row's first, if there are any."""
        count = len(np.unique(self.rows))
        return Observed(self.rows[count:], self.classes[count:]) if count < len(self.rows) else None


def row_per_label(
    walk: sp.csr_array, codes: Int[np.ndarray, " N"], repeats: Observed | None
) -> tuple[sp.csr_array, Int[np.ndarray, " M"]]:
    """Give each repeat a copy of its row of B, after the N rows. Every formula then holds."""
    if repeats is None:
        return walk, codes
    return walk[np.append(np.arange(len(codes)), repeats.rows)], np.append(codes, repeats.classes)


def as_square(
    walk: sp.csr_array, base_probs: Float[np.ndarray, "draws N K"]
) -> tuple[sp.csr_array, Float[np.ndarray, "draws M K"]]:
    """Give the repeats' rows atoms of their own that no row reaches, for ρ and λ of a square B."""
    size, extra = walk.shape[0], walk.shape[0] - walk.shape[1]
    square = sp.csr_array((walk.data, walk.indices, walk.indptr), (size, size))
    return square, np.pad(base_probs, ((0, 0), (0, extra), (0, 0)), mode="edge")


def one_each(codes: Int[np.ndarray, " N"]) -> Observed:
    """List checked class numbers, of which -1 is no label."""
    rows = np.flatnonzero(codes >= 0).astype(np.int32)
    return Observed(rows, codes[rows])


def read_observed(y: MatrixLike, num_rows: int, num_classes: int) -> Observed:
    """Read (N,) class numbers with -1 for none, or (N, K) counts of each row's labels."""
    if np.ndim(y) != 2:
        return one_each(check_label_codes(y, num_rows, num_classes))
    counts = _check_counts(y, num_rows, num_classes)
    labelled = np.flatnonzero(counts.any(axis=1))
    commonest = counts[labelled].argmax(axis=1)
    counts[labelled, commonest] -= 1
    rows, classes = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), num_classes)
    return Observed(*np.hstack([[labelled, commonest], [rows, classes]]).astype(np.int32))


def _check_counts(y: MatrixLike, num_rows: int, num_classes: int) -> Int[np.ndarray, "N K"]:
    if np.shape(y) != (num_rows, num_classes):
        raise ValueError(
            f"A 2-D y counts each row's labels by class, so its shape must be "
            f"{(num_rows, num_classes)}; got {np.shape(y)}. For class numbers pass one entry per "
            f"row, shape ({num_rows},)."
        )
    counts = sp.csr_array(y).toarray() if sp.issparse(y) else np.asarray(y)
    if counts.dtype.kind not in "biuf":
        raise ValueError(f"A 2-D y must hold counts of labels, but its type is {counts.dtype}.")
    counts = counts.astype(float)
    bad = np.argwhere(~(np.isfinite(counts) & (counts >= 0) & (counts == np.floor(counts))))
    if bad.size:
        raise ValueError(
            f"A 2-D y must hold whole, non-negative counts, but row {bad[0][0]} has "
            f"{counts[tuple(bad[0])]:g}. An unlabelled row is all zeros. For an uncertain label, "
            f"pass log_likelihood= to dependent_dirichlet."
        )
    # A label's row of B is at least 32 entries wide, and the samplers hold it a few times.
    total = counts.sum()
    require_memory(1024 * total, f"Giving each of {total:,.0f} labels an atom", "Pass fewer.")
    return counts.astype(int)
