"""The three samplers side by side."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import t as student

from nebc_bayes._checks import check_alpha
from nebc_bayes.answers.posterior import Posterior
from nebc_bayes.bases.draws import TabulatedBase
from nebc_bayes.inference.problem import SAMPLERS, WalkLike, read_problem, read_schedule
from nebc_bayes.inference.sampling import sample_problem
from nebc_bayes.ppl.relaxed_chain import SMALLEST_CONCENTRATION
from nebc_bayes.samplers.driver import BatchMeans

_FALSE_ALARM_RATE = 1e-3  # for a whole comparison, over all its rows and classes
_BATCHES_PER_CHAIN = 20


@dataclass(frozen=True)
class CrossCheck:
    """How far the samplers' probabilities for the unlabelled rows are from one another.

    Attributes:
        table: for each pair, the largest and the mean gap in probability, the largest gap in
            Monte Carlo standard errors (`max_z`), the most that noise explains (`z_limit`), and
            a verdict: "noise", "approximation" or "disagreement".
        posteriors: the `Posterior` of each sampler.
        notes: changes made to the input, and the samplers' warnings.
    """

    table: pd.DataFrame
    posteriors: dict[str, Posterior]
    notes: tuple[str, ...]

    @property
    def ok(self) -> bool:
        """Whether all that should agree does. The ρ/λ approximation (18) is no failure."""
        return not (self.table["verdict"] == "disagreement").any()

    def __repr__(self) -> str:
        digits = {"max_gap": 4, "mean_gap": 4, "max_z": 1, "z_limit": 1}
        verdicts = [f"{v}: {_MEANING[v]}" for v in self.table["verdict"].unique()]
        return "\n".join([self.table.round(digits).to_string(), *verdicts, *self.notes])


_MEANING = {
    "noise": "the gap is no larger than Monte Carlo error explains.",
    "approximation": "the gap is real, as (18) is not the exact conditional. More draws keep it.",
    "disagreement": "these two should agree and do not. Run longer, and read their diagnostics.",
}


class _Estimate(NamedTuple):
    value: np.ndarray
    mcse: np.ndarray


def cross_check(
    B: WalkLike,
    sigma: ArrayLike,
    y: ArrayLike,
    alpha: float = 1.0,
    *,
    num_samples: int = 1000,
    num_chains: int = 4,
    seed: int = 0,
    progress: bool | None = None,
) -> CrossCheck:
    """Run all three samplers on one problem, and compare their probabilities.

    `collapsed` and `nuts` should agree, and so should the ρ/λ draws and their own closed form.
    A gap between `rho_lambda` and the other two, beyond noise, is the approximation in (18).
    The arguments are those of `sample_posterior`, with one fixed sigma.
    """
    problem, alpha = read_problem(B, sigma, y), check_alpha(alpha)
    unlabelled = problem.y < 0
    if problem.base.num_draws > 1 or not unlabelled.any():
        raise ValueError(
            "cross_check needs one fixed sigma of shape (N, K), and an unlabelled row."
        )
    assert isinstance(problem.base, TabulatedBase)
    probs, names, notes = problem.base.probs, list(SAMPLERS), []
    floor = SMALLEST_CONCENTRATION / alpha if alpha else np.inf
    if floor * probs.shape[2] > 1 and not (alpha and probs.min() >= floor * (1 - 1e-9)):
        names.remove("nuts")
        notes.append(f"NUTS was left out: it needs α σ ≥ {SMALLEST_CONCENTRATION} for every class.")
    elif probs.min() < floor * (1 - 1e-9):
        problem = problem._replace(base=TabulatedBase(floor + (1 - floor * probs.shape[2]) * probs))
        notes.append(f"All samplers were given σ floored at {floor:.2g}, which NUTS needs.")

    schedule = read_schedule(num_samples, num_chains, None, seed, progress)
    posteriors = {
        name: Posterior.of(sample_problem(problem, alpha, name, schedule)) for name in names
    }
    notes += [
        f"{name}: {text}" for name, p in posteriors.items() for text in p.diagnostics.problems
    ]
    estimates = {
        name: _Estimate(p.proba[unlabelled], p.proba_mcse[unlabelled])
        for name, p in posteriors.items()
    }
    estimates["rho_lambda draws"] = _frequencies(posteriors["rho_lambda"], unlabelled)
    pairs = {
        ("collapsed", "nuts"): "disagreement",
        ("rho_lambda draws", "rho_lambda"): "disagreement",
        ("rho_lambda", "collapsed"): "approximation",
        ("rho_lambda", "nuts"): "approximation",
    }
    batches = num_chains * min(_BATCHES_PER_CHAIN, num_samples)
    rows = {
        f"{a} vs {b}": _compare(
            estimates[a], estimates[b], num_chains * num_samples, batches, cause
        )
        for (a, b), cause in pairs.items()
        if a in estimates and b in estimates
    }
    return CrossCheck(pd.DataFrame.from_dict(rows, orient="index"), posteriors, tuple(notes))


def _frequencies(posterior: Posterior, rows: np.ndarray) -> _Estimate:
    """Return how often each label was drawn, with its error by batch means."""
    parts = min(_BATCHES_PER_CHAIN, posterior.labels.shape[1])
    classes = np.arange(len(posterior.classes))
    means = BatchMeans()
    for batch in np.array_split(posterior.labels, parts, axis=1):
        means.add((batch[:, :, rows, None] == classes).sum(axis=1), batch.shape[1])
    return _Estimate(*means.result())


def _compare(a: _Estimate, b: _Estimate, draws: int, batches: int, cause: str) -> dict[str, object]:
    gap = np.abs(a.value - b.value)
    # An event that a few draws decide shows too small a spread, or none. Allow for it.
    error = np.sqrt(a.mcse**2 + b.mcse**2 + (2 / draws) ** 2)
    z, limit = (gap / error).max(), student.isf(_FALSE_ALARM_RATE / 2 / gap.size, batches - 1)
    verdict = "noise" if z <= limit else cause
    return {
        "max_gap": gap.max(),
        "mean_gap": gap.mean(),
        "max_z": z,
        "z_limit": limit,
        "verdict": verdict,
    }
