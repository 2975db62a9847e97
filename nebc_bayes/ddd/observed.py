"""The given labels, listed one by one. A row may have none, one or several."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Int

from nebc_bayes._checks import check_label_codes
from nebc_bayes._numerics import require_memory
from nebc_bayes._types import MatrixLike

_MANY_A_ROW = 8  # labels; from about here they hold one another on their atoms, and mix slowly


class Observed(NamedTuple):
    """L labels, each of which takes its own atom from its row of B.

    First comes one label of every labelled row, its commonest, in row order. The repeats follow.
    """

    rows: Int[np.ndarray, " L"]
    classes: Int[np.ndarray, " L"]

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


def read_given(
    y: MatrixLike, num_rows: int, num_classes: int
) -> tuple[Int[np.ndarray, " N"], Int[np.ndarray, "N K"] | None]:
    """Read (N,) class numbers with -1 for none, or (N, K) counts of each row's labels.

    Return each row's commonest label, and the counts if any row has several labels.
    """
    if np.ndim(y) != 2:
        return check_label_codes(y, num_rows, num_classes), None
    counts = _check_counts(y, num_rows, num_classes)
    codes = np.where(counts.any(axis=1), counts.argmax(axis=1), -1).astype(np.int32)
    return codes, counts if counts.sum(axis=1).max() > 1 else None


def listed(codes: Int[np.ndarray, " N"], counts: Int[np.ndarray, "N K"] | None = None) -> Observed:
    """List the labels one by one."""
    rows = np.flatnonzero(codes >= 0).astype(np.int32)
    if counts is None:
        return Observed(rows, codes[rows])
    # A label's row of B is at least 32 entries wide, and the samplers hold it a few times.
    total, others = float(counts.sum()), counts.copy()
    remedy = "The default sampler, and to_arviz(by_row=True), take counts of any size."
    require_memory(1024 * total, f"Giving each of {total:,.0f} labels an atom", remedy)
    others[rows, codes[rows]] -= 1
    repeats = np.divmod(np.repeat(np.arange(counts.size), others.ravel()), counts.shape[1])
    return Observed(*np.hstack([[rows, codes[rows]], repeats]).astype(np.int32))


def are_many(counts: Int[np.ndarray, "N K"] | None) -> bool:
    """Whether a sweep over the atoms, with z summed out, beats one over the labels."""
    if counts is None:
        return False
    return bool(counts.sum() > max(_MANY_A_ROW * counts.any(axis=1).sum(), len(counts)))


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
    return counts.astype(int)
