"""The migration from format 2, whose records were named by their module and class."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import xarray as xr
from scipy.spatial import KDTree
from scipy.special import expit, logit

from nebc_bayes.bases.draws import shifted, tilted
from nebc_bayes.bases.held_out import LabelCheck
from nebc_bayes.bases.pooled import Deal, PooledBase, linear_base
from nebc_bayes.calibration.held_out_labels import HeldOutLabels
from nebc_bayes.inference.fit import Fit
from nebc_bayes.inference.sample import Memo
from nebc_bayes.storage.entries import Entries
from nebc_bayes.storage.migrations.format1 import tilt_of
from nebc_bayes.storage.tags import tagged

_TAGS = {
    "graph.build.Graph": "graph",
    "graph.build.Geometry": "geometry",
    "graph.affinity.Kernel": "kernel",
    "graph.ordering.Ordering": "ordering",
    "answers.rows.Rows": "rows",
    "answers.record.Fit": "fit",
    "posterior.result.Posterior": "posterior",
    "posterior.problem.Problem": "problem",
    "posterior.exact.Exact": "exact_atoms",
    "samplers.schedule.Schedule": "schedule",
    "bases.held_out.LabelCheck": "label_check",
    "shares.design.Design": "design",
    "bases.protocol.FittedBase": "given_base",
    "bases.stack.FittedStack": "stack",
    "bases.logistic.FittedLogistic": "logistic",
    "bases.graph_gp.FittedGraphGP": "graph_gp",
    "bases.programs.FittedProgram": "program",
    "bases.block_program.BlockProgram": "block_program",
    "bases.draws.TabulatedBase": "tabulated_draws",
    "bases.programs.ProgramBase": "program_draws",
    "bases.graph_features.GraphFeatures": "graph_features",
    "bases.graph_features.PointMap": "point_map",
    "bases.experts.expert.Reading": "reading",
    "bases.experts.graph.GraphExtension": "graph_expert",
    "bases.experts.linear.Plane": "plane",
    "bases.experts.coordinates.Components": "components",
    "bases.experts.coordinates.Topics": "topics",
    "bases.experts.relevance.KernelSum": "kernel_sum",
    "bases.experts.relevance.Metric": "metric",
    "bases.experts.diffused.Diffusion": "diffusion",
    "bases.experts.neighbors.NeighborMean": "neighbor_mean",
    "bases.experts.links.LinkPlane": "link_plane",
    "bases.experts.degree.DegreePlane": "degree_plane",
    "bases.experts.degree.Degrees": "degrees",
    "bases.experts.outside.GivenProbabilities": "given_probabilities",
    "bases.stack.Stack": "stack_settings",
    "bases.constants.Constants": "stack_constants",
    "bases.constants.WeightPrior": "weight_prior",
}
# These tuned the novelty and the queries, which now follow today's rules in every model.
_DROPPED = "answers.constants.AnswerConstants", "answers.support.WalkRule"
# These have other fields now, and are rebuilt by the record that holds them.
_REPLACED = {
    "bases.draws.OffsetBase",
    "bases.pooled.PooledBase",
    "bases.pooled.Deal",
    "posterior.held_out.HeldOutLabels",
}


def migrate(stored: Entries, tree: xr.DataTree) -> dict[str, Any]:
    builders = {
        "record": lambda content: _record(tree, *content),
        "logistic_base": lambda _: tagged("logistic_base"),
    }
    return stored.decoded(builders)


def migrate_rules(entries: dict[str, Any]) -> dict[str, Any]:
    """Bring the column rules of formats 1 and 2 up to date, with `encoder` for `is_pipeline`."""
    for rule in entries["column_rules"] or ():
        if rule["kind"] == "sentence":  # It used the network's first output, and 256 tokens.
            rule["whole_folder"] = False
    return entries | {"encoder": {} if entries.get("is_pipeline") else None}


def _record(tree: xr.DataTree, path: str, pairs: list[list[Any]]) -> object:
    fields = dict(pairs)
    if path in _DROPPED:
        return None
    if path in _REPLACED:
        return SimpleNamespace(**fields)
    if path == "bases.draws.LinearBase":
        return linear_base(**fields)
    tag = _TAGS[path]
    if tag == "fit":
        return _fit(tree, **fields)
    if tag == "stack":
        fields["draws"] = _pooled(fields["draws"], fields.pop("mixing"))
    if tag == "stack_constants":
        del fields["sharpening"]
    if tag == "problem":
        del fields["repeats"]  # always None, as no estimator took counts
    if tag == "posterior":
        fields["memo"] = Memo(**fields.pop("cache"))
    return tagged(tag)(**fields)


def _pooled(old: Any, mixing: np.ndarray) -> PooledBase:
    """The first features were mixtures of the experts' scores, and the pool held their weights."""
    (count, _), size, deal = mixing.shape, old.deal.mean.shape[1], old.deal
    mixtures = old.features[:, : count * size].reshape(-1, count, size)
    scores = np.einsum("ej,njk->ekn", np.linalg.pinv(mixing), mixtures).astype(np.float32)
    weights = deal.scale[:, None] * (old.pool[deal.mean[:, 0], : count * size : size] @ mixing)
    factor = deal.scale[:, None] * deal.sign
    features, pool = (part[:, count * size :].copy() for part in (old.features, old.pool))
    new = Deal(weights.astype(np.float32), deal.offset, deal.deviation, factor)
    return PooledBase(scores, features, pool, new)


def _fit(
    tree: xr.DataTree,
    offsets: np.ndarray | None,
    constants: None,
    from_format1: bool,
    **fields: Any,
) -> Fit:
    base, posterior = fields["base"].draws, fields["posterior"]
    tilt = tilt_of(base, offsets)
    posterior = replace(posterior, problem=posterior.problem._replace(base=tilted(base, tilt)))
    if posterior.held_out is not None:
        shifts = np.zeros((1, base.shape[1])) if fields["design"].offsets == "known" else offsets
        old, rows = posterior.held_out, _held_out_rows(posterior, fields["label_check"], shifts)
        accuracy = _accuracy(posterior, np.concatenate(tree["posterior"]["y_missing"].to_numpy()))
        labels = HeldOutLabels(  # Its shares had laws of their own, which analyses keep.
            rows, old.classes, old.probs, np.ones(len(rows)), old.design, accuracy, False
        )
        posterior = replace(posterior, held_out=labels)
    return replace(Fit(tilt=tilt, **fields), posterior=posterior)


def _held_out_rows(posterior: Any, check: LabelCheck, offsets: Any) -> np.ndarray:
    """Find the labels' rows by their probabilities, which were the check's with the offsets."""
    old, rows = posterior.held_out, check.rows[:0]
    if check.probs is not None and len(old.classes):
        some = offsets[np.linspace(0, len(offsets) - 1, 32).astype(int)]
        probs = shifted(np.repeat(check.probs.T[None], len(some), axis=0), some).mean(axis=0).T
        checked = KDTree(np.column_stack([probs, posterior.problem.y[check.rows]]))
        rows = check.rows[checked.query(np.column_stack([old.probs, old.classes]))[1]]
    return rows


def _accuracy(posterior: Any, missing: np.ndarray) -> tuple[float, np.ndarray]:
    """Draw the accuracy from a Beta law of the held-out hits, as format 2's models did."""
    old, rows = posterior.held_out, posterior.unlabelled
    own, rng = posterior.proba[rows].max(axis=1).mean(), np.random.default_rng([posterior.seed, 6])
    right = old.probs.argmax(axis=1) == old.classes
    groups, shares = np.zeros_like(old.classes), np.ones((posterior.schedule.num_draws, 1))
    if old.design == "per_class" and len(groups):
        counts = [np.bincount(draw, minlength=old.probs.shape[1]) for draw in missing]
        groups, shares = old.classes, np.array(counts) / len(rows)
    hits, misses = (np.bincount(groups, h, shares.shape[1]) for h in (right, ~right))
    prior = (old.prior_weight * np.array([own, 1 - own]) + 0.5) / shares.shape[1]
    rates = (shares * rng.beta(hits + prior[0], misses + prior[1], shares.shape)).sum(axis=1)
    if old.design == "chosen" and len(groups):
        expected = (old.probs.max(axis=1).sum() + prior[0]) / (len(groups) + prior.sum())
        shift = logit(rates) - logit(expected) + rng.normal(0, old.error_spread, len(rates))
        rates = expit(logit(np.clip(own, 1e-3, 1 - 1e-3)) + shift)
    return float(rates.mean()), rng.binomial(len(rows), rates.clip(0, 1)) / len(rows)
