"""Names for the unions that the library takes in many places."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import ArrayLike

Matrix: TypeAlias = np.ndarray | sp.csr_array  # checked: float64, dense or CSR
MatrixLike: TypeAlias = ArrayLike | sp.sparray | sp.spmatrix | pd.DataFrame  # as users give it
LabelsLike: TypeAlias = ArrayLike | Sequence[Hashable] | pd.Series
Proportions: TypeAlias = ArrayLike | Mapping[Hashable, float] | pd.Series
Seed: TypeAlias = int | np.integer | np.random.RandomState | None
