"""The same experts with other targets: a grade, or many tags at once.

They regress columns of variance 1, which share the features, the settings and one factorisation. A
link then turns the predicted columns into probabilities, so the stack sees ordinary experts.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from nebc_bayes.bases.experts.expert import Expert, Extension, Task
from nebc_bayes.bases.protocol import NewRows

Link = Any  # a stored record that is called with (n, M) columns, and returns (n, K) probabilities


class Linked(NamedTuple):
    extensions: tuple[Extension, ...]
    link: Link

    def __call__(self, new_rows: NewRows) -> Float[np.ndarray, "n K"]:
        return self.link(in_columns(extension(new_rows) for extension in self.extensions))


def of_columns(task: Task, columns: Float[np.ndarray, "N M"]) -> Task:
    """Return the task of regressing these columns. M of them count as M + 1 centred classes do."""
    size = columns.shape[1] + 1
    values = np.pad(columns, [(0, 0), (0, 1)]) / np.sqrt(size)
    data = task.data._replace(prior_proba=None)  # which is about the classes
    return task._replace(data=data, y=np.minimum(task.y, 0), num_classes=size, values=values)


def in_columns(outputs: Iterable[Float[np.ndarray, "n M+1"]]) -> Float[np.ndarray, "n M"]:
    """Return the mean of some experts' outputs, in the columns' units."""
    mean = np.mean(list(outputs), axis=0)
    return (mean[:, :-1] - 1 / mean.shape[1]) * mean.shape[1] ** 0.5


def linked(experts: list[Expert], link: Link, slope: float = 1.0) -> Expert:
    """Link the experts' mean, which takes its kind and its deviations from the last.

    `slope` is about how far a unit of a column moves the log odds of two rival classes.
    """
    own, factor = experts[-1].deviations, slope * (experts[-1].outputs.shape[1] / 2) ** 0.5
    return experts[-1]._replace(
        outputs=link(in_columns(e.outputs for e in experts)),
        held_out=lambda rows, atoms: link(in_columns(e.held_out(rows, atoms) for e in experts)),
        extension=Linked(tuple(e.extension for e in experts), link),
        deviations=None if own is None else lambda rng, rank: factor * own(rng, rank),
    )
