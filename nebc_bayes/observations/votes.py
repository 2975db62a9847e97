"""Labels that may be wrong, each with its source."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Bool, Float

Beliefs = Float[np.ndarray, "N K"]
Counts = Float[np.ndarray, "A K+1 K"]  # each source's rows, by its vote or silence and their class


class Votes(NamedTuple):
    said: sp.csr_array  # the share of source a's vote on a row that went to r, in column a K + r
    sources: pd.Index  # `said` has room for one more, which stands for any that comes later

    @property
    def num_classes(self) -> int:
        return self.said.shape[1] // (len(self.sources) + 1)

    @property
    def has_vote(self) -> Bool[np.ndarray, " N"]:
        return np.diff(self.said.indptr) > 0

    def by_source(self) -> sp.csr_array:
        """Return the (N, A) numbers of votes."""
        each = sp.eye_array(len(self.sources) + 1)
        return self.said @ sp.kron(each, np.ones((self.num_classes, 1)), "csr")

    def by_class(self, weights: Float[np.ndarray, " A"]) -> Float[np.ndarray, "N K"]:
        return self.said @ np.kron(weights[:, None], np.eye(self.num_classes))

    def tally(self, beliefs: Beliefs) -> Counts:
        counts = (self.said.T @ beliefs).reshape(-1, self.num_classes, self.num_classes)
        silent = np.maximum(beliefs.sum(axis=0) - counts.sum(axis=1), 0)
        return np.concatenate([counts, silent[:, None]], axis=1)
