"""The migration from format 3, which stored a fit as the nest of records that the code then had."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from nebc_bayes.calibration.design import named
from nebc_bayes.calibration.groups import HeldOutLabels
from nebc_bayes.observations.reading import read_shares
from nebc_bayes.observations.record import Observations
from nebc_bayes.storage.entries import Entries
from nebc_bayes.storage.tags import RECORDS, tagged

_RENAMED = {"tilt": "calibration", "deal": "coefs", "readings": "log_links"}
_TAGS = {"tilt": "calibration", "deal": "coefficients", "reading": "log_link"}
# What the entries that later formats added to a fit mean in a file that has none.
_UNSAID: dict[str, Any] = {
    **dict.fromkeys(["calibration", "anchors", "atoms_kept", "held_out", "accuracy", "ordering"]),
    **dict.fromkeys(["by_moments", "totals_by_moments"], False),
    "choice": "",
    "design": {},
}


def migrate(stored: Entries, tree: xr.DataTree) -> dict[str, Any]:
    entries = stored.decoded({"record": lambda content: record(content[0], dict(content[1]))})
    return flatten(entries, tree)


def record(tag: str, fields: Mapping[str, Any]) -> Any:
    """Build a record that today's format has too. Any other is returned as its fields."""
    tag, fields = _TAGS.get(tag, tag), {_RENAMED.get(n, n): value for n, value in fields.items()}
    as_it_was = tag in RECORDS and tag not in ("design", "held_out_labels")
    return tagged(tag)(**fields) if as_it_was else fields


def flatten(entries: dict[str, Any], tree: xr.DataTree) -> dict[str, Any]:
    """Turn the records `rows` and `fit` into today's entries."""
    if "estimators" in entries:
        return entries | {"estimators": [flatten(each, tree) for each in entries["estimators"]]}
    if (rows := entries.get("rows")) is None:
        return entries
    fit = _UNSAID | entries.get("fit", {})
    fit |= fit.get("posterior", {})
    problem, shares = fit.get("problem", {}), entries["param_class_proportions"]
    observed = Observations(
        rows["classes"],
        rows["y"],
        problem.get("counts"),
        rows.get("votes"),
        index=rows.get("label_names") if rows["names"] is None else rows["names"],
        ordered=fit.get("ordered", False),
        costs=rows.get("costs"),
        shares=None if shares is None else read_shares(shares, rows["classes"]),
        rows_left_out=fit.get("rows_left_out", 0),
    )
    entries = entries | rows | {"observed": observed, "inputs": rows.get("extras", ())}
    if "fit" not in entries:
        return entries
    memo, labels, design = fit["memo"], fit["held_out"], dict(fit["design"])
    if labels and (other_law := labels.pop("stored_accuracy", None)):
        fit["accuracy"] = _mixed_accuracy(fit["proba"][observed.y < 0], tree, *other_law)
    basis = design.pop("offsets", None)
    design |= {"chances": (0.5, 0.5, 0, 0)} if basis == "either" else {}
    return (
        entries
        | fit
        | {
            "proba": entries["proba"],
            "design": named(design.get("name"))._replace(**design, by_audit=basis == "audit"),
            "held_out": labels and HeldOutLabels(**labels),
            "posterior_proba": fit["proba"],
            "schedule": tuple(fit["schedule"].values()),
            "sigma": problem["base"],
            "walk": (problem["walk"], problem["dropped_mass"])
            if fit["atoms_kept"] is None
            else None,
            "label_atoms": memo.get("label_atoms"),
            "exact_atoms": memo.get("exact") and tuple(memo["exact"].values()),
        }
    )


def _mixed_accuracy(
    probs: np.ndarray, tree: xr.DataTree, mean: float, draws: np.ndarray
) -> tuple[float, np.ndarray]:
    """A model that format 2 first stored takes half of its accuracy's draws from a second law."""
    own = (np.concatenate(tree["posterior"]["y_missing"].to_numpy()) == probs.argmax(1)).mean(
        axis=1
    )
    return (probs.max(axis=1).mean() + mean) / 2, np.append(own, draws)
