"""Experts for labels that name only a parent: p(class) = p(its family) × p(class | family).

A family is the classes that no coarse label tells apart. Every label teaches the first factor,
and only exact ones the second. Each has weights of its own, so that many coarse labels cannot
vouch for a choice among siblings.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.linalg as la

from nebc_bayes.bases.experts.expert import Expert, Task
from nebc_bayes.bases.softmax import Normal

Experts = tuple[dict[str, Expert], Expert, Normal]  # by name, the one off the graph, their prior


def by_level(task: Task, experts_and_prior: Callable[[Task], Experts]) -> Experts:
    y, covers, size = task.y, task.data.observed.covers, task.num_classes
    parents = covers[np.unique(y[y >= size])]
    siblings = (parents.T[:, None] == parents.T).all(axis=2) & parents.any(axis=0)
    siblings = (siblings | np.eye(size, dtype=bool)).astype(np.float32)

    def part(expert: Expert, within: bool) -> Expert:
        return expert._replace(log_link=expert.log_link._replace(siblings=siblings, within=within))

    shared = covers[y] / covers[y].sum(axis=1, keepdims=True)
    named, flat, prior = experts_and_prior(task._replace(values=shared - 1 / size))
    named = {name: part(expert, within=False) for name, expert in named.items()}
    exact = np.where(y < size, y, -1)
    if (exact < 0).all():
        return named, flat, prior
    among, _, further = experts_and_prior(task._replace(y=exact))
    for name, expert in among.items():
        held_out = partial(_of_any_label, expert, exact)
        named[f"{name}, among siblings"] = part(expert, within=True)._replace(held_out=held_out)
    precision = la.block_diag(prior.precision, further.precision)
    return named, flat, Normal(np.append(prior.mean, further.mean), precision)


def _of_any_label(expert: Expert, y: np.ndarray, rows: np.ndarray, atoms: np.ndarray) -> np.ndarray:
    """An expert of the exact labels has not seen a coarse one, which needs no holding out."""
    outputs, seen = expert.outputs[atoms], y[rows] >= 0
    if seen.any():
        outputs[seen] = expert.held_out(rows[seen], atoms[seen])
    return outputs
