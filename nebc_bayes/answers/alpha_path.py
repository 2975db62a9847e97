"""The posterior along a path of α, between its two limits."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from nebc_bayes._checks import check_alpha
from nebc_bayes._messages import warn
from nebc_bayes.bases.draws import draw_of
from nebc_bayes.ddd.conditionals import factor_conditionals
from nebc_bayes.ddd.evidence import log_evidence
from nebc_bayes.inference.diagnostics import diagnose
from nebc_bayes.inference.exact import COLLAPSED_WARMUP, Exact, frozen_atoms, run_collapsed
from nebc_bayes.inference.likelihood import require_unfitted_base
from nebc_bayes.inference.problem import WalkLike, read_problem, read_schedule

if TYPE_CHECKING:
    import xarray as xr


def sweep_alpha(
    B: WalkLike,
    sigma: ArrayLike,
    y: ArrayLike,
    alphas: ArrayLike = (0.001, 0.01, 0.1, 1.0, 10.0, 100.0, 1000.0),
    *,
    num_samples: int = 1000,
    num_chains: int = 4,
    seed: int = 0,
    classes: ArrayLike | None = None,
) -> xr.Dataset:
    """Follow the posterior over the values `alphas`, with one B and one compilation.

    The arguments are those of `sample_posterior`. σ must have been fixed before the labels were
    seen, or the evidence means nothing. The result has, along `alpha`:

    - `proba` (sampler, row, class): by "rho_lambda", in closed form, and by "collapsed";
    - `proba_mcse` (row, class): the Monte Carlo standard error of the latter;
    - `base_mass` (row): Σ_j ρ_nj, the chance of drawing from the base and not copying;
    - `gap`, `distance_to_zero`, `distance_to_infinity`: the largest difference in probability
      between "collapsed" and, in turn, "rho_lambda" and the exact limits α = 0 and α = ∞;
    - `log_evidence` and `log_evidence_error`: log p(y_L | α) and its standard error.
    """
    import xarray as xr

    problem = read_problem(B, sigma, y, classes)
    require_unfitted_base(problem.base, saw_labels=False)
    values = [check_alpha(alpha) for alpha in np.atleast_1d(alphas)]
    if not values:
        raise ValueError("alphas is empty. Give at least one value.")
    schedule = read_schedule(num_samples, num_chains, COLLAPSED_WARMUP, seed, None)
    walk, codes, base_probs = problem.walk, problem.y, draw_of(problem.base, 0)
    square = problem.squared()
    square_probs = draw_of(square.base, 0)

    def exact(alpha: float) -> tuple[np.ndarray, np.ndarray]:
        # One seed for every α couples the chains, so differences are steadier than the values.
        run = run_collapsed(problem, alpha, schedule, draw_labels=False)
        watched = {"the log joint density": run.kept["log_joint"]} if (codes >= 0).any() else {}
        for text in diagnose(watched, frozen_atoms(problem, alpha, Exact.of(run).z)).problems:
            warn(f"At alpha={alpha:g}: {text}", ConvergenceWarning)
        assert run.mcse is not None
        return problem.with_given_labels(walk @ run.mean), run.mcse * (codes < 0)[:, None]

    at_infinity = problem.with_given_labels(walk @ base_probs)
    try:
        at_zero = exact(0.0)[0]
    except ValueError as error:
        warn(f"distance_to_zero is NaN. {error}", ConvergenceWarning)
        at_zero = np.full_like(at_infinity, np.nan)

    def at(alpha: float) -> xr.Dataset:
        conditionals, (proba, mcse) = factor_conditionals(square.walk, alpha), exact(alpha)
        marginals = conditionals.marginals(square_probs, square.y)[: len(codes)]
        approximate = problem.with_given_labels(marginals)
        evidence = log_evidence(square.walk, square_probs, square.y, alpha, seed)
        if np.isnan(evidence.log):
            warn(f"At alpha={alpha:g} no particle explained the labels, so log_evidence is NaN.")
        variables = {
            "proba": (("sampler", "row", "class"), [approximate, proba]),
            "proba_mcse": (("row", "class"), mcse),
            "base_mass": ("row", 1 - conditionals.copy_probability()[: len(codes)]),
            "gap": np.abs(proba - approximate).max(),
            "distance_to_zero": np.abs(proba - at_zero).max(),
            "distance_to_infinity": np.abs(proba - at_infinity).max(),
            "log_evidence": evidence.log,
            "log_evidence_error": evidence.error,
        }
        return xr.Dataset(variables)

    return xr.concat([at(alpha) for alpha in values], "alpha").assign_coords(
        {
            "alpha": values,
            "sampler": ["rho_lambda", "collapsed"],
            "row": np.arange(len(codes)),
            "class": problem.classes,
        }
    )
