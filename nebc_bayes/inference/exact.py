"""The exact posterior of the labelled rows' atoms, on which every answer about g rests."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from nebc_bayes._numerics import require_memory
from nebc_bayes.ddd.observed import are_many
from nebc_bayes.inference.diagnostics import count_stuck_labels
from nebc_bayes.inference.problem import Problem
from nebc_bayes.samplers.schedule import Schedule

if TYPE_CHECKING:
    from nebc_bayes.samplers.driver import Run

COLLAPSED_WARMUP = 100
MAX_GAP = 0.02  # in any probability, up to which the ρ/λ chain may stand for the exact posterior
NEARLY_ZERO = 1e-3  # below this α, labels of different classes all but block one another


class Exact(NamedTuple):
    z: Int[np.ndarray, "chains draws L"]
    atom_mean: Float[np.ndarray, "N K"]  # E[g* | y_L]
    g_star: Float[np.ndarray, "chains draws N K"] | None = None  # in place of z, if counts are many

    @classmethod
    def of(cls, run: "Run") -> "Exact":
        assert run.mean is not None
        g_star = run.kept.get("g_star")
        z = run.kept["z"] if g_star is None else np.zeros((*g_star.shape[:2], 0), np.int32)
        return cls(z, run.mean, g_star)


def num_segments(problem: Problem) -> int:
    """Each segment costs a product with B, which is only worth having many of when it is cheap."""
    return 20 if len(problem.y) <= 20_000 else 5


def run_collapsed(
    problem: Problem, alpha: float | np.ndarray, schedule: Schedule, draw_labels: bool = True
) -> "Run":
    """Sample the exact posterior: label by label, or atom by atom if the labels are many."""
    from nebc_bayes.samplers import collapsed, counts
    from nebc_bayes.samplers.driver import run_chains

    walk, base, y = problem.walk, problem.base, problem.y
    if are_many(problem.counts):
        size = 4.0 * schedule.num_draws * np.prod(base.shape)
        require_memory(2 * size, "Keeping every draw of the atoms", "Lower num_samples.")
        by_atom = counts.prepare(walk, base, y, alpha, problem.tallies())
        return run_chains(counts.SAMPLER, by_atom, schedule, walk.dot, num_segments(problem))
    label_walk, y = problem.by_label()
    data = collapsed.prepare(label_walk, base, y, alpha)
    data = data if draw_labels else data._replace(rows=None)
    return run_chains(collapsed.SAMPLER, data, schedule, walk.dot, num_segments(problem))


def labels_given_atoms(
    problem: Problem, alpha: float, schedule: Schedule, z: Int[np.ndarray, "chains draws L"]
) -> Int[np.ndarray, "chains draws N"]:
    """Draw the missing labels jointly, from draws of z_L that are at hand."""
    from nebc_bayes.samplers import collapsed
    from nebc_bayes.samplers.driver import run_chains

    data = collapsed.prepare(problem.walk, problem.base.on_rows(slice(None)), problem.y, alpha)
    given = data, np.concatenate(z)
    return run_chains(collapsed.GIVEN_ATOMS, given, schedule._replace(num_warmup=0)).kept["y"]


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
