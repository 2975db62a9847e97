"""At α = 0 each atom holds a single class. This finds classes that can explain the labels."""

import numpy as np
import scipy.sparse as sp
from jaxtyping import Int
from scipy.optimize import milp


def possible_corners(
    walk: sp.csr_array, counts: np.ndarray, alpha: float | np.ndarray
) -> Int[np.ndarray, " N"]:
    """Return a class for each atom, such that every label can reach an atom of its own class.

    That is a covering problem. Where each atom's likeliest class fails, an integer program decides.
    At a positive α any class will do, which is written -1.
    """
    size, num_classes = walk.shape[1], counts.shape[1]
    if np.min(alpha) > 0:
        return np.full(size, -1)
    liking = walk.T @ (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))
    rows, classes = np.nonzero(counts)
    reach = walk[rows].tocoo()
    cells = reach.row, reach.col.astype(int) * num_classes + classes[reach.row]
    covers = sp.csr_array((reach.data > 0, cells), (len(rows), liking.size), dtype=float)
    if (covers @ np.eye(num_classes)[liking.argmax(axis=1)].ravel()).all():
        return liking.argmax(axis=1)
    one_class = sp.kron(sp.eye_array(size), np.ones((1, num_classes)))
    rules = [(covers, 1, np.inf), (one_class, 1, 1)]
    found = milp(-liking.ravel(), integrality=1, constraints=rules, options={"mip_rel_gap": 1})
    if found.x is None:
        raise ValueError(
            "These labels are impossible at alpha=0, where an atom holds a single class: the rows "
            "reach too few atoms to keep the classes apart. Use a positive alpha."
        )
    return found.x.reshape(liking.shape).argmax(axis=1)
