"""The migration from format 2, whose records were named by their module and class."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import xarray as xr
from scipy.spatial import KDTree
from scipy.special import expit, logit

from nebc_bayes.bases.draws import BaseDraws, Calibration, calibrated, shifted
from nebc_bayes.bases.held_out import LabelCheck
from nebc_bayes.bases.pooled import Coefficients, PooledBase, linear_base
from nebc_bayes.storage.entries import Entries
from nebc_bayes.storage.migrations import format3
from nebc_bayes.storage.tags import tagged

# The tags that format 3 gave its records. The others are rebuilt by the record that holds them.
_TAGS = {
    "graph.build.Graph": "graph",
    "graph.build.Geometry": "geometry",
    "graph.affinity.Kernel": "kernel",
    "bases.held_out.LabelCheck": "label_check",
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
}


def migrate(stored: Entries, tree: xr.DataTree) -> dict[str, Any]:
    builders = {
        "record": lambda content: _record(content[0], dict(content[1])),
        "logistic_base": lambda _: tagged("logistic_base"),
    }
    entries = stored.decoded(builders)
    if "fit" in entries:
        _update_fit(entries["fit"], tree)
    return format3.flatten(with_rules(entries), tree)


def with_rules(entries: dict[str, Any]) -> dict[str, Any]:
    """Bring the column rules of formats 1 and 2 up to date, with `encoder` for `is_pipeline`."""
    for rule in entries["column_rules"] or ():
        if rule["kind"] == "sentence":  # It used the network's first output, and 256 tokens.
            rule["whole_folder"] = False
    return entries | {"encoder": {} if entries.get("is_pipeline") else None}


def with_offsets(base: BaseDraws, offsets: np.ndarray | None) -> Calibration | None:
    """Formats 1 and 2 added offsets to a base, and left its weights as they were."""
    if offsets is None:
        return None
    if isinstance(base, PooledBase):
        return Calibration(base.coefs.weights, base.coefs.offsets + offsets.astype(np.float32))
    return Calibration(np.ones((len(offsets), 1)), offsets)


def _record(path: str, fields: dict[str, Any]) -> object:
    if path == "bases.draws.LinearBase":
        return linear_base(**fields)
    if path == "bases.stack.FittedStack":
        fields["draws"] = _pooled(SimpleNamespace(**fields["draws"]), fields.pop("mixing"))
    return format3.record(_TAGS.get(path, path), fields)


def _pooled(old: Any, mixing: np.ndarray) -> PooledBase:
    """The first features were mixtures of the experts' scores, and the pool held their weights."""
    deal = SimpleNamespace(**old.coefs)
    count, size = len(mixing), deal.mean.shape[1]
    mixtures = old.features[:, : count * size].reshape(-1, count, size)
    scores = np.einsum("ej,njk->ekn", np.linalg.pinv(mixing), mixtures).astype(np.float32)
    weights = deal.scale[:, None] * (old.pool[deal.mean[:, 0], : count * size : size] @ mixing)
    factor = deal.scale[:, None] * deal.sign
    features, pool = (part[:, count * size :].copy() for part in (old.features, old.pool))
    new = Coefficients(weights.astype(np.float32), deal.offset, deal.deviation, factor)
    return PooledBase(scores, features, pool, new)


def _update_fit(fit: dict[str, Any], tree: xr.DataTree) -> None:
    base, offsets, posterior = fit["base"].draws, fit["offsets"], fit["posterior"]
    fit["calibration"], posterior["memo"] = with_offsets(base, offsets), posterior["cache"]
    posterior["problem"]["base"] = calibrated(base, fit["calibration"])
    if posterior["held_out"] is not None:
        old, y = SimpleNamespace(**posterior["held_out"]), fit["rows"]["y"]
        shifts = np.zeros((1, base.shape[1])) if fit["design"]["offsets"] == "known" else offsets
        rows = _held_out_rows(old, y, fit["label_check"], shifts)
        missing = np.concatenate(tree["posterior"]["y_missing"].to_numpy())
        accuracy = _accuracy(old, posterior["proba"][y < 0], missing, posterior["schedule"]["seed"])
        posterior["held_out"] = {
            **{name: getattr(old, name) for name in ("classes", "probs", "design")},
            "rows": rows,
            "worth": np.ones(len(rows)),
            "stored_accuracy": accuracy,
            "tell_shares": False,  # Its shares had laws of their own, which analyses keep.
        }


def _held_out_rows(old: Any, y: np.ndarray, check: LabelCheck, offsets: Any) -> np.ndarray:
    """Find the labels' rows by their probabilities, which were the check's with the offsets."""
    rows = check.rows[:0]
    if check.probs is not None and len(old.classes):
        some = offsets[np.linspace(0, len(offsets) - 1, 32).astype(int)]
        probs = shifted(np.repeat(check.probs.T[None], len(some), axis=0), some).mean(axis=0).T
        checked = KDTree(np.column_stack([probs, y[check.rows]]))
        rows = check.rows[checked.query(np.column_stack([old.probs, old.classes]))[1]]
    return rows


def _accuracy(
    old: Any, probs: np.ndarray, missing: np.ndarray, seed: int
) -> tuple[float, np.ndarray]:
    """Draw the accuracy from a Beta law of the held-out hits, as format 2's models did."""
    own, rng = probs.max(axis=1).mean(), np.random.default_rng([seed, 6])
    right = old.probs.argmax(axis=1) == old.classes
    groups, shares = np.zeros_like(old.classes), np.ones((len(missing), 1))
    if old.design == "per_class" and len(groups):
        counts = [np.bincount(draw, minlength=old.probs.shape[1]) for draw in missing]
        groups, shares = old.classes, np.array(counts) / len(probs)
    hits, misses = (np.bincount(groups, h, shares.shape[1]) for h in (right, ~right))
    prior = (old.prior_weight * np.array([own, 1 - own]) + 0.5) / shares.shape[1]
    rates = (shares * rng.beta(hits + prior[0], misses + prior[1], shares.shape)).sum(axis=1)
    if old.design == "chosen" and len(groups):
        expected = (old.probs.max(axis=1).sum() + prior[0]) / (len(groups) + prior.sum())
        shift = logit(rates) - logit(expected) + rng.normal(0, old.error_spread, len(rates))
        rates = expit(logit(np.clip(own, 1e-3, 1 - 1e-3)) + shift)
    return float(rates.mean()), rng.binomial(len(probs), rates.clip(0, 1)) / len(probs)
