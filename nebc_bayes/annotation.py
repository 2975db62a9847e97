"""Fill in a column of an `AnnData`'s `.obs`, by scanpy's conventions."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import scipy.sparse as sp

from nebc_bayes._messages import warn
from nebc_bayes._types import MatrixLike
from nebc_bayes.answers.unlabeled_groups import NOTABLE
from nebc_bayes.calibration.design_note import explaining_column
from nebc_bayes.estimators.ddd_classifier import DDDClassifier

if TYPE_CHECKING:
    from collections.abc import Hashable, Sequence

    from anndata import AnnData

_FEW_GENES = 50  # Up to so many, scanpy builds its graph from X, and not from the PCA.
_PER_CELL = ("confidence", "lower", "upper", "novelty", "label_doubt", "query_rank")


def annotate(
    adata: AnnData,
    label: str,
    *,
    batch_key: str | None = None,
    groups_key: str | None = None,
    votes_keys: Sequence[str] | None = None,
    audit_key: str | None = None,
    strata_key: str | None = None,
    use_rep: str | None = None,
    neighbors_key: str | None = None,
    key_added: str | None = None,
    unlabeled: Hashable = -1,
    model: DDDClassifier | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Predict the missing entries of `adata.obs[label]`, which itself is left as it is.

    With `key` = `key_added`, by default `f"{label}_predicted"`, this writes:

    - `.obs[key]`: each cell's class, as a categorical with the label's own order and colours.
    - `.obs[f"{key}_confidence"]`, and likewise `_lower`, `_upper`, `_novelty`, `_label_doubt` and
      `_query_rank`, as in `DDDClassifier.results`.
    - `.obs[f"{key}_group"]`: the number of the group with no label, if one stands out.
    - `.obsm[f"{key}_proba"]`: a DataFrame of class probabilities.
    - `.uns[key]`: `params`, `summary`, `class_counts` and `unlabeled_groups`.

    Args:
        adata: cells, with or without a graph from `scanpy.pp.neighbors`.
        label: the column of `.obs`.
        batch_key: the column of `.obs` with each cell's batch. The batches are moved together, so
            the graph is built anew, and `.obsm[f"{key}_corrected"]` gets the moved features.
        groups_key, votes_keys, audit_key, strata_key: the columns of `.obs` that hold those
            arguments of `DDDClassifier.fit`.
        use_rep: "X", or a key of `.obsm`. By default what the graph was built from, or else
            "X_pca" if it is there, or else "X".
        neighbors_key: the key of `.uns` that describes the graph. By default "neighbors"; without
            that, or if `use_rep` names other features than that graph's, a graph is built.
        key_added: the stem of the keys that are written.
        unlabeled: a label that means none, such as "Unknown". A missing value always does.
        model: a classifier with other settings. It is fitted in place, for further questions.
        copy: whether to return an annotated copy, in place of changing `adata`.
    """
    from natsort import natsorted

    keys = {"batches": batch_key, "groups": groups_key, "audit": audit_key, "strata": strata_key}
    votes = [votes_keys] if isinstance(votes_keys, str) else list(votes_keys or ())
    for name in [label, *votes, *filter(None, keys.values())]:
        if name not in adata.obs:
            raise KeyError(f"adata.obs has no column {name!r}. It has {list(adata.obs.columns)}.")
    beside = {name: adata.obs[each] for name, each in keys.items() if each}
    if batch_key and neighbors_key:
        raise ValueError(
            "With batch_key the graph is built after the correction. Drop neighbors_key."
        )
    key = key_added or f"{label}_predicted"
    if label in (key, *(f"{key}_{name}" for name in (*_PER_CELL, "group"))):
        raise ValueError(f"key_added={key!r} would overwrite the labels. Choose another.")
    if copy and adata.isbacked:
        adata = adata.to_memory()
    use_rep, neighbors_key = _choose_inputs(adata, use_rep, neighbors_key)
    features = _features(adata, use_rep, neighbors_key)
    neighbors_key = None if batch_key else neighbors_key
    affinity = _affinity(adata, neighbors_key)
    model = DDDClassifier() if model is None else model
    if unlabeled != -1:
        model.set_params(unlabeled=unlabeled)
    given = adata.obs[label]
    model.fit(
        features, given, affinity=affinity, votes=adata.obs[votes] if votes else None, **beside
    )
    if model.record_.design.lies_apart and not batch_key:
        others = adata.obs.select_dtypes(exclude="number").drop(
            columns=[label, *votes], errors="ignore"
        )
        if column := explaining_column(others, model.rows_.y >= 0):
            warn(f"The labelled cells lie apart, and differ in {column!r}. Give that as batch_key.")

    adata = adata.copy() if copy else adata
    answers, groups = model.results().set_axis(adata.obs_names), model.unlabeled_groups()
    known = given.cat.categories if given.dtype == "category" else pd.Index([])
    # AnnData sorts text in this way whenever it is plotted or written.
    others = natsorted(name for name in model.classes_ if name not in known)
    order = [*known[known.isin(model.classes_)], *others]
    adata.obs[key] = pd.Categorical(answers["predicted"], order, model.posterior_.ordered)
    for name in _PER_CELL:
        adata.obs[f"{key}_{name}"] = answers[name].astype(float)
    number = np.full(adata.n_obs, -1)
    notable = groups[groups["chance"] >= NOTABLE]
    for group, members in notable["members"].items():
        number[members] = group
    adata.obs[f"{key}_group"] = pd.Categorical.from_codes(number, notable.index.astype(str))
    names = [str(name) for name in model.classes_]
    # HDF5 reads a slash in a column's name as a path, and cell types such as CD4+/CD25 have one.
    columns = [name.replace("/", "|") for name in names]
    adata.obsm[f"{key}_proba"] = pd.DataFrame(model.label_distributions_, adata.obs_names, columns)
    if (batches := model.rows_.observed.batches) is not None and not sp.issparse(features):
        adata.obsm[f"{key}_corrected"] = features - np.asarray(batches.shifts)[batches.of_row]
    colors = dict(zip(known, adata.uns.get(f"{label}_colors", ()), strict=False))
    adata.uns.pop(f"{key}_colors", None)
    if all(name in colors for name in order):
        adata.uns[f"{key}_colors"] = [colors[name] for name in order]
    adata.uns[key] = {
        "params": {"label": label, "use_rep": use_rep, "neighbors_key": neighbors_key or ""},
        "summary": "".join(model.summary()),
        "class_counts": model.posterior_.class_count_intervals().set_axis(names),
        "unlabeled_groups": groups[["row", "size", "chance", "novelty"]],
    }
    return adata if copy else None


def _choose_inputs(
    adata: AnnData, use_rep: str | None, neighbors_key: str | None
) -> tuple[str, str | None]:
    if neighbors_key is not None and _affinity(adata, neighbors_key) is None:
        raise KeyError(
            f"adata.uns[{neighbors_key!r}] describes no graph. Run "
            f"scanpy.pp.neighbors(adata, key_added={neighbors_key!r}) first."
        )
    params = adata.uns.get(neighbors_key or "neighbors", {}).get("params", {})
    from_x = params and (np.all(params.get("n_pcs") == 0) or adata.n_vars <= _FEW_GENES)
    usual = params.get("use_rep", "X" if from_x or "X_pca" not in adata.obsm else "X_pca")
    if use_rep in (None, usual) and _affinity(adata, "neighbors") is not None:
        neighbors_key = neighbors_key or "neighbors"
    return use_rep or usual, neighbors_key


def _affinity(adata: AnnData, neighbors_key: str | None) -> MatrixLike | None:
    """Files from before scanpy named its keys hold the one graph under "connectivities"."""
    usual = "connectivities" if neighbors_key == "neighbors" else None
    return adata.obsp.get(adata.uns.get(neighbors_key, {}).get("connectivities_key", usual))


def _features(adata: AnnData, use_rep: str, neighbors_key: str | None) -> MatrixLike:
    if use_rep == "X" and adata.X is not None and not adata.isbacked:
        _warn_of_raw_counts(adata.X[:: 1 + adata.n_obs // 500])
        return adata.X
    if use_rep not in adata.obsm:
        raise KeyError(
            f"use_rep={use_rep!r} is not in memory. Name one of adata.obsm, which has "
            f"{list(adata.obsm)}, or run scanpy.pp.pca(adata) first."
        )
    width = adata.uns.get(neighbors_key, {}).get("params", {}).get("n_pcs")
    features = adata.obsm[use_rep]
    features = features if sp.issparse(features) else np.asarray(features)
    return features[:, : int(np.max(width))] if width else features


def _warn_of_raw_counts(sample: MatrixLike) -> None:
    counts = sp.csr_array(sample)
    values, (low, high) = counts.data, np.quantile(counts.sum(axis=1), [0.1, 0.9])
    if values.size and values.min() >= 0 and (values % 1 == 0).all() and high > 1.5 * low:
        warn(
            "adata.X looks like raw counts, in which cells differ mostly by their sequencing "
            "depth. Run scanpy.pp.normalize_total, scanpy.pp.log1p and scanpy.pp.pca first."
        )
