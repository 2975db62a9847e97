"""A posterior as an `xarray.DataTree`. The differences between ArviZ 0.x and 1.x end here."""

from __future__ import annotations

from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np

from nebc_bayes._numerics import require_memory
from nebc_bayes.answers.predictive import prior_atoms, replicate_counts, replicate_labels
from nebc_bayes.answers.totals import class_counts
from nebc_bayes.ddd.observed import listed
from nebc_bayes.inference.likelihood import (
    pointwise_log_likelihood,
    require_unfitted_base,
    row_log_likelihood,
    without_ties,
)
from nebc_bayes.inference.trace import Trace

if TYPE_CHECKING:
    import xarray as xr

_SAMPLE = ("chain", "draw")
_HELD_OUT = (
    "Each label is scored by experts that did not see it, so p_loo is 0. Their few weights did see "
    "it, which is an approximation. A class's only label is left out. "
)
_NOISE = "Each score carries noise that breaks ties and leaves the leave-one-out score unchanged."


def to_datatree(
    posterior: Trace,
    probabilities: bool = False,
    log_likelihood: bool = False,
    predictive: bool = False,
    by_row: bool = False,
) -> xr.DataTree:
    """Return the groups `posterior`, `observed_data`, and whichever others have content."""
    import xarray as xr

    y, classes = posterior.problem.y, posterior.problem.classes
    chains, draws, _ = posterior.labels.shape
    problem = posterior.problem
    rows, given = listed(y, None if by_row else problem.counts)
    given = problem.tallies()[rows] if by_row else given
    each = ("labelled_row", "class")[: given.ndim]
    coords = {
        "chain": np.arange(chains),
        "draw": np.arange(draws),
        "class": classes.astype(str) if classes.dtype.kind not in "iuf" else classes,
        "row": np.arange(len(y)),
        "unlabelled_row": np.flatnonzero(y < 0),
        "labelled_row": rows,
    }

    def group(**variables: tuple[tuple[str, ...], np.ndarray]) -> xr.Dataset:
        used = {dim for dims, _ in variables.values() for dim in dims}
        return xr.Dataset(variables, {dim: c for dim, c in coords.items() if dim in used})

    variables: dict[str, tuple[tuple[str, ...], np.ndarray]] = {
        "class_counts": ((*_SAMPLE, "class"), class_counts(posterior).reshape(chains, draws, -1)),
        "y_missing": ((*_SAMPLE, "unlabelled_row"), posterior.labels[:, :, y < 0]),
    }
    if np.ndim(posterior.alpha):
        variables["alpha"] = _SAMPLE, posterior.alpha
    for site, values in posterior.parameters.items():
        name = site.replace("/", ".")  # NumPyro's scopes use a slash, which here would be a path.
        while name in (*variables, *coords, "g"):
            name += "_"
        dims = tuple(f"{name}_dim_{i}" for i in range(values.ndim - 2))
        variables[name] = (*_SAMPLE, *dims), values
    if probabilities:
        shape = posterior.proba.shape
        require_memory(
            4.0 * chains * draws * posterior.proba.size,
            "Every draw of g",
            "Use probability_draws(rows) for some rows.",
        )
        stream = posterior.atoms(chains * draws).of_rows(posterior.problem.walk)
        g = np.fromiter(stream, (np.float32, shape)).reshape(chains, draws, *shape)
        variables["g"] = (*_SAMPLE, "row", "class"), g

    groups = {
        "posterior": group(**variables),
        "observed_data": group(y=(each, given)),
    }
    groups["posterior"].attrs = {
        "inference_library": "nebc_bayes",
        "sampler": posterior.sampler,
        "approximations": " ".join(posterior.approximations) or "none",
    }
    if posterior.stats:
        stats = {"lp" if k == "log_joint" else k: (_SAMPLE, v) for k, v in posterior.stats.items()}
        groups["sample_stats"] = group(**stats)
    if log_likelihood:
        scored, values, note = _log_likelihood(posterior, by_row)
        coords["labelled_row"] = rows if scored is None else scored
        scores = (*_SAMPLE, "labelled_row"), values.reshape(chains, draws, -1)
        groups["log_likelihood"] = group(y=scores).assign_attrs(note=note)
        coords["labelled_row"] = rows
    if predictive:
        sources = {"posterior_predictive": posterior.atoms(chains * draws)}
        if not posterior.base_saw_labels and posterior.problem.base.num_draws == 1:
            sources["prior_predictive"] = prior_atoms(sources["posterior_predictive"], False)
        for name, atoms in sources.items():
            labels = (replicate_counts if by_row else replicate_labels)(problem, atoms)
            groups[name] = group(y=((*_SAMPLE, *each), labels.reshape(chains, draws, *given.shape)))
    return xr.DataTree.from_dict(groups)


def _log_likelihood(trace: Trace, by_row: bool) -> tuple[np.ndarray | None, np.ndarray, str]:
    """Return the rows that are scored, or None for all; each draw's scores; and a note on them."""
    count, problem = trace.schedule.num_draws, trace.problem
    if (labels := trace.held_out) is not None and len(labels.rows):
        own = np.log(labels.probs[np.arange(len(labels.rows)), labels.classes].astype(float) + 1e-9)
        return labels.rows, without_ties(np.tile(own, (count, 1)), trace.seed), _HELD_OUT + _NOISE
    require_unfitted_base(problem.base, trace.base_saw_labels, trace.sampler)
    if trace.sampler == "rho_lambda":
        raise ValueError('The log-likelihood needs an exact sampler. Use sampler="collapsed".')
    atoms = trace.atoms(count)
    if by_row:
        return None, row_log_likelihood(problem, atoms), _NOISE
    return (
        None,
        without_ties(pointwise_log_likelihood(*problem.by_label(), atoms), atoms.seed),
        _NOISE,
    )


def for_arviz(tree: xr.DataTree) -> Any:
    if version("arviz").startswith("0."):
        import arviz

        return arviz.InferenceData.from_datatree(tree)
    return tree
