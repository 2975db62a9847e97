"""The exact posterior of the labelled rows' atoms, on which every answer about g rests."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from nebc_bayes.inference.diagnostics import count_stuck_labels
from nebc_bayes.inference.problem import Problem
from nebc_bayes.samplers.schedule import Schedule

if TYPE_CHECKING:
    from nebc_bayes.samplers.driver import Run

COLLAPSED_WARMUP = 100
NEARLY_ZERO = 1e-3  # below this α, labels of different classes all but block one another


class Exact(NamedTuple):
    z: Int[np.ndarray, "chains draws L"]
    atom_mean: Float[np.ndarray, "N K"]  # E[g* | y_L]


def num_segments(problem: Problem) -> int:
    """Each segment costs a product with B, which is only worth having many of when it is cheap."""
    return 20 if len(problem.y) <= 20_000 else 5


def run_collapsed(
    problem: Problem, alpha: float, schedule: Schedule, draw_labels: bool = True
) -> "Run":
    from nebc_bayes.samplers import collapsed
    from nebc_bayes.samplers.driver import run_chains

    walk, y = problem.by_label()
    data = collapsed.prepare(walk, problem.base, y, alpha)
    data = data if draw_labels else data._replace(rows=None)
    run = run_chains(collapsed.SAMPLER, data, schedule, problem.walk.dot, num_segments(problem))
    if np.isneginf(run.kept.get("log_joint", 0)).any():
        raise ValueError(
            "These labels are impossible at alpha=0, where an atom holds a single class: no way "
            "was found to keep the classes on separate atoms. Use a positive alpha."
        )
    return run


def frozen_atoms(problem: Problem, alpha: float, z: np.ndarray) -> list[str]:
    """Report a chain that may be reducible. R-hat cannot: all chains start on the same atoms."""
    if alpha >= NEARLY_ZERO or z.size == 0:
        return []
    stuck = count_stuck_labels(z, problem.labelled()[0][np.arange(z.shape[2]), z[0, 0]])
    if not stuck:
        return []
    return [
        f"The chains may not have mixed: {stuck} labels never left their atom, and at so small an "
        f"alpha other classes can block the way. Raise alpha."
    ]
