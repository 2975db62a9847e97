"""Experts on ordered classes, which are taken as ranges of one standard normal measure.

Each label stands for the measure's mean in its range, and the usual experts regress that. Their
prediction m becomes probabilities as in the ordered probit model:

    p(y ≤ k) = Φ((c_k - m / v) / s)

v is the share of the measure's variance that the classes keep, and s is what the held-out errors
leave of its standard deviation. The cuts c give the held-out rows their labels' shares.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import ndtr, ndtri

from nebc_bayes.bases.axes import sample_of
from nebc_bayes.bases.experts.expert import Expert, LogLink, Task
from nebc_bayes.bases.experts.recoded import in_columns, linked, of_columns

PREFIX = "grade: "
_REACH = 10.0  # A measure goes on rising along a plane, so only outliers are drawn in.
_FLOOR = 0.01  # of the uniform probability
_LEAST_VARIANCE = 0.01
_GRID = np.linspace(-6, 6, 241)  # on which the cuts are interpolated


class Probit(NamedTuple):
    cuts: Float[np.ndarray, " K+1"]
    kept: float  # v
    sd: float

    def __call__(self, means: Float[np.ndarray, "n 1"]) -> Float[np.ndarray, "n K"]:
        return np.diff(ndtr((self.cuts - means / self.kept) / self.sd)).astype(np.float32)


def grade_experts(
    task: Task, fit_experts: Callable[[Task], dict[str, Expert]]
) -> dict[str, Expert]:
    rows = np.flatnonzero(task.y >= 0)
    counts = np.bincount(task.y[rows], minlength=task.num_classes) + 0.5
    shares = counts / counts.sum()
    below = shares.cumsum()[:-1]
    measures = -np.diff(np.pad(np.exp(-(ndtri(below) ** 2) / 2), 1)) / np.sqrt(2 * np.pi) / shares
    kept, column = float(shares @ measures**2), measures[task.y, None]

    def read(expert: Expert) -> Expert:
        means = in_columns([expert.held_out(rows, rows)])
        # Two imagined labels, which nothing predicts, keep a few lucky ones from seeming exact.
        left = min((np.sum((column[rows] - means) ** 2) + 2 * kept) / (len(rows) + 2), kept)
        sd = max(1 - (kept - left) / kept**2, _LEAST_VARIANCE) ** 0.5
        reached = ndtr((_GRID - sample_of(means) / kept) / sd).mean(axis=0)
        cuts = np.r_[-np.inf, np.interp(below, reached, _GRID), np.inf]
        log_link = LogLink(1e-6, _FLOOR / task.num_classes)
        return linked([expert], Probit(cuts, kept, sd), 1 / sd)._replace(log_link=log_link)

    of_grade = of_columns(task, column)._replace(constants=task.constants._replace(reach=_REACH))
    return {PREFIX + name: read(expert) for name, expert in fit_experts(of_grade).items()}


def panels_of_order(names: list[str]) -> list[list[str]]:
    """Return the panels to choose among: the order is of no use, of some, or all in one plane."""
    plain, plane = [name for name in names if not name.startswith(PREFIX)], PREFIX + "linear"
    return [plain, names, [plane]] if plane in names else [plain, names]
