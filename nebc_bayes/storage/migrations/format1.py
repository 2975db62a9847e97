"""The migration from format 1, which left some constants to the code. They are written out here."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from nebc_bayes.bases.draws import TabulatedBase, shifted
from nebc_bayes.bases.graph_features import GraphFeatures, PointMap
from nebc_bayes.bases.held_out import LabelCheck
from nebc_bayes.bases.logistic import FittedLogistic
from nebc_bayes.bases.pooled import linear_base
from nebc_bayes.bases.programs import (
    BlockProgram,
    FittedGraphGP,
    FittedProgram,
    ProgramBase,
    logistic_base,
)
from nebc_bayes.bases.protocol import FittedBase
from nebc_bayes.graph.affinity import Kernel
from nebc_bayes.graph.build import Geometry, Graph
from nebc_bayes.storage.entries import Entries
from nebc_bayes.storage.migrations import format2, format3

_KERNEL = Kernel(5.0, 2.0, 3.0, 2.0, 0.9)


def migrate(stored: Entries, tree: xr.DataTree) -> dict[str, Any]:
    """Return the file's flat entries, with the records that they make today."""
    record = stored.decoded({"timestamp": pd.Timestamp, "multi_index": pd.MultiIndex.from_arrays})
    if isinstance(base := record.get("param_base"), str) and base == "nebc_bayes.logistic_base":
        record["param_base"] = logistic_base
    if "affinity" not in record:
        return format2.with_rules(record)
    geometry = None
    if "points" in record:
        names = "points", "point_center", "point_scale", "point_radius", "num_neighbors"
        geometry = replace(Geometry(*_each(record, *names)), constants=_KERNEL)
    kind, affinity, point_of_row, far = _each(
        record, "graph_kind", "affinity", "point_of_row", "far"
    )
    graph = Graph(kind, affinity, point_of_row, far, geometry)
    rows = _each(record, "labels", "classes", "row_index", "unreached")
    record["rows"] = dict(
        zip(["y", "classes", "names", "unreached"], rows, strict=True), graph=graph
    )
    if "sampler" in record:
        record["fit"] = _fit(record, graph, tree)
    return format3.flatten(format2.with_rules(record), tree)


def _each(record: dict[str, Any], *names: str) -> list[Any]:
    return [record[name] for name in names]


def _fit(record: dict[str, Any], graph: Graph, tree: xr.DataTree) -> dict[str, Any]:
    base = replace(
        _base(record), saw_labels=record["base_saw_labels"], settings=record["base_settings"]
    )
    stats = tree["sample_stats"].data_vars if "sample_stats" in tree else {}
    residual = record["eigenvector_residual"]
    notes = [f"The eigenvectors have residual {residual:.1g}."] if residual else []
    if graph.approximate:
        notes.append("The neighbours were found by an approximate search.")
    problem = {"base": base.draws, "walk": record["walk"], "dropped_mass": record["dropped_mass"]}
    # Known proportions were folded into the draws. Only a regression's new rows still need them.
    offsets = record["base_tilts"] if isinstance(base, FittedLogistic) else None
    if offsets is not None:
        unshifted = shifted(record["base_probs"].swapaxes(1, 2), -offsets).swapaxes(1, 2)
        base = replace(base, draws=TabulatedBase(unshifted))
    draws = tree["posterior"]
    return {
        "base": base,
        "base_name": record["param_base"] if isinstance(record["param_base"], str) else "given",
        "calibration": format2.with_offsets(base.draws, offsets),
        "label_check": LabelCheck(*_each(record, "checked_rows", "checked_proba", "graph_gain")),
        "given": tuple(n for n in ("gamma", "alpha") if record[f"param_{n}"] is not None),
        "alpha": record["posterior_alpha"],
        "proba": record["posterior_proba"],
        "proba_mcse": record["posterior_mcse"],
        "schedule": dict(enumerate([draws.sizes["draw"], draws.sizes["chain"], 0, record["seed"]])),
        "problem": problem,
        "stats": {"log_joint" if n == "lp" else str(n): v.to_numpy() for n, v in stats.items()},
        "known_problems": record["problems"],
        "memo": {"exact": {"z": record["atoms"], "atom_mean": record["atom_mean"]}},
        "parameters": {name: draws[name].to_numpy() for name in record["parameter_names"]},
        "notes": tuple(notes),
    }


def _base(record: dict[str, Any]) -> FittedBase:
    kind, size = record["base_kind"], len(record["classes"])
    if kind == "joint_logistic":
        program = ProgramBase(record["base_features"], record["base_sites"], logistic_base, size)
        scaled = "feature_center" in record
        center, scale = _each(record, "feature_center", "feature_scale") if scaled else (0.0, 1.0)
        return FittedProgram(draws=program, center=center, scale=scale)
    if kind == "table" and "logistic_weights" not in record:
        return FittedBase(draws=TabulatedBase(record["base_probs"]))
    if kind == "table":
        parts = {n: record[f"logistic_{n}"] for n in ("center", "scale", "weights", "intercept")}
        seen = np.unique(record["labels"][record["labels"] >= 0])
        return FittedLogistic(draws=TabulatedBase(record["base_probs"]), seen=seen, **parts)

    values, widths, point_map = record["base_features"], record["blocks"], None
    if "linear_axes" in record:
        names = "linear_axes", "linear_offset", "log_radius_center", "log_radius_scale"
        point_map = PointMap._make([*_each(record, *names), 3.0, None])
    features = GraphFeatures(record["graph_features"], widths, point_map)
    if kind == "linear":
        return FittedGraphGP(draws=linear_base(values, record["base_weights"]), features=features)
    # Every site has its draws, so the priors play no part.
    blocks = BlockProgram(tuple(widths.values()), (1.0,) * len(widths), (1.0,) * len(widths))
    draws = ProgramBase(values, record["base_sites"], blocks, size)
    return FittedGraphGP(draws=draws, features=features)
