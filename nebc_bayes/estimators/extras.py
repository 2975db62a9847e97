"""What a `DDDClassifier` takes beside X: a network, probabilities, votes, an audit and so on."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from nebc_bayes._alignment import align_links, align_probs, align_rows
from nebc_bayes._checks import check_base_probs, check_nonnegative
from nebc_bayes._messages import Message, Setting, warn
from nebc_bayes._types import MatrixLike
from nebc_bayes.tables.blocks import marked_blocks


class Extras(NamedTuple):
    affinity: MatrixLike | None = None
    prior_proba: ArrayLike | None = None
    votes: ArrayLike | None = None

    @property
    def given(self) -> tuple[str, ...]:
        return tuple(name for name in self._fields if getattr(self, name) is not None)

    def links(
        self, shape: tuple[int, int], index: pd.Index | None, fitted: pd.Index | None
    ) -> sp.csr_array:
        """Return the affinities of X's rows to the fitted ones, or none if none were given."""
        if self.affinity is None:
            return sp.csr_array(shape)
        aligned = align_links(self.affinity, index, fitted, "affinity")
        links = check_nonnegative(aligned, "affinity", square=False)
        if links.shape != shape:
            raise ValueError(
                f"affinity must have a row for each row of X and a column for each fitted row, "
                f"shape {shape}; got {links.shape}."
            )
        return links

    def probs(
        self, classes: np.ndarray, size: int, index: pd.Index | None
    ) -> Float[np.ndarray, "N K"] | None:
        if self.prior_proba is None:
            return None
        probs = align_probs(self.prior_proba, classes, index, "prior_proba")
        if np.shape(probs) != (size, len(classes)):
            raise ValueError(
                f"prior_proba must have a row for each row of X and a column for each of the "
                f"classes {classes.tolist()}, shape {(size, len(classes))}; got "
                f"{np.shape(self.prior_proba)}. Declare classes that have no label with classes=."
            )
        return check_base_probs(probs, size, "prior_proba")

    def check_against(self, fitted: tuple[str, ...]) -> None:
        """Refuse new rows that bring more than the fitted ones did, or lack what the base needs."""
        for name in set(self.given) - set(fitted):
            raise ValueError(
                Message("The model was fitted without ", Setting(name), ". Leave it out.")
            )
        if "prior_proba" in fitted and self.prior_proba is None:
            need = ", so new rows need the same model's probabilities. Give them here too."
            raise ValueError(Message("The model was fitted with ", Setting("prior_proba"), need))


def read_audit(
    audit: ArrayLike | None, y: np.ndarray, index: pd.Index | None
) -> Bool[np.ndarray, " N"]:
    audit = align_rows(audit, index, "audit")
    mask = np.zeros(len(y), dtype=bool) if audit is None else np.asarray(audit)
    if mask.dtype != bool or mask.shape != y.shape:
        raise ValueError(
            f"audit must hold True or False for each of the {len(y):,} rows; got {mask.dtype} of "
            f"shape {mask.shape}. From positions, use np.isin(np.arange(len(y)), positions)."
        )
    if skipped := np.sum(mask & (y < 0)):
        warn(
            f"{skipped} of the {mask.sum()} audited rows have no label. If they were skipped for "
            f"being hard, the intervals are too hopeful. Label them too."
        )
    return mask & (y >= 0)


def read_groups(
    groups: ArrayLike | None, size: int, index: pd.Index | None
) -> Int[np.ndarray, " N"] | None:
    """Number the groups. A row with no group is one by itself."""
    if groups is None:
        return None
    groups = align_rows(groups, index, "groups")
    if np.shape(groups) != (size,):
        raise ValueError(
            f"groups must name the group of each of the {size:,} rows; got shape "
            f"{np.shape(groups)}. Pass one column, such as the subject's key."
        )
    names = pd.Series(groups, dtype=object)
    codes = pd.factorize(names.mask(names.isin([""])))[0]
    return np.where(codes < 0, size + np.arange(size), codes)


def vector_blocks(
    given: Mapping[str, tuple[int, int]] | None, X: MatrixLike, width: int
) -> dict[str, slice]:
    """Return the blocks of columns that the user named, or else those that `TableEncoder` made."""
    bounds = marked_blocks(X) if given is None else given
    for name, (start, stop) in bounds.items():
        if not 0 <= start < stop <= width:
            raise ValueError(
                f"vector_columns[{name!r}] must be (start, stop) within the {width} columns of X; "
                f"got {(start, stop)}."
            )
    return {name: slice(*span) for name, span in bounds.items()}
