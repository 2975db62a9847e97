"""The B of a fit. A stored model derives its own again, so this rule is part of the format."""

import numpy as np
import scipy.sparse as sp

from nebc_bayes._reuse import reusable
from nebc_bayes.graph.affinity import transition_matrix
from nebc_bayes.graph.build import Graph
from nebc_bayes.graph.ordering import Ordering
from nebc_bayes.graph.truncation import TruncatedWalk, truncate

WHOLE = 0  # as a number of atoms: keep them all
_SMALL = 500  # rows; a plain inverse is then ready long before `walk_matrix` has compiled


def walk_of(graph: Graph, gamma: float, atoms_kept: int) -> TruncatedWalk:
    if atoms_kept != WHOLE:
        return _truncated(graph.affinity, gamma, atoms_kept, graph.ordering)
    size = graph.affinity.shape[0]
    if size <= _SMALL:
        system = np.eye(size) - gamma * transition_matrix(graph.affinity).toarray()
        whole = np.maximum((1 - gamma) * np.linalg.inv(system), 0)
    else:
        from nebc_bayes.graph.dense_walk import walk_matrix

        whole = np.asarray(walk_matrix(graph.affinity, gamma))
    return TruncatedWalk(sp.csr_array(whole), np.zeros(size))


@reusable
def _truncated(
    affinity: sp.csr_array, gamma: float, atoms: int, ordering: Ordering
) -> TruncatedWalk:
    walk = truncate(affinity, gamma, atoms, ordering)
    # SciPy would sort it in place later, and the sweeps' draws would depend on when they ran.
    walk.matrix.sum_duplicates()
    return walk
