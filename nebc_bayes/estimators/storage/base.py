"""What is stored of the base σ: its draws, and what carries it over to new rows."""

from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from nebc_bayes.bases.draws import Base, LinearBase, ProgramBase, TabulatedBase
from nebc_bayes.bases.graph_features import GraphFeatures, PointMap
from nebc_bayes.bases.programs import BlockProgram, logistic_base
from nebc_bayes.estimators.ddd import DDDClassifier
from nebc_bayes.estimators.ddd_base import BaseExtension, Standardizer
from nebc_bayes.estimators.storage.record import Record


def write(model: DDDClassifier, record: Record) -> None:
    if hasattr(model.base, "fit") or (callable(model.base) and model.base is not logistic_base):
        raise ValueError(
            f"The base {getattr(model.base, '__name__', type(model.base).__name__)} is code, which "
            f'cannot be stored without pickle. Fit with base="graph_gp", "logistic", "uniform" or '
            f"an array of probabilities; or keep the draws with posterior_.to_arviz(); or use "
            f"joblib.dump."
        )
    _write_extension(model._extension, record)
    _write_draws(model.posterior_._problem.base, record)


def read(record: Record, classes: np.ndarray) -> tuple[Base, BaseExtension]:
    extension = BaseExtension(tilts=record["base_tilts"])
    if "graph_features" in record:
        point_map = None
        if "linear_axes" in record:
            center, scale = record["log_radius_center"], record["log_radius_scale"]
            point_map = PointMap(record["linear_axes"], record["linear_offset"], center, scale)
        extension.features = GraphFeatures(record["graph_features"], record["blocks"], point_map)
    if "feature_center" in record:
        extension.standardizer = Standardizer(record["feature_center"], record["feature_scale"])
    if "logistic_weights" in record:
        extension.classifier = _read_logistic(record)
    return _read_draws(record, len(classes)), extension


def _write_draws(base: Base, record: Record) -> None:
    if isinstance(base, TabulatedBase):
        record["base_kind"], record["base_probs"] = "table", base.probs
        return
    record["base_features"] = base.features
    if isinstance(base, LinearBase):
        record["base_kind"], record["base_weights"] = "linear", base.weights
    else:
        record["base_kind"] = "joint_logistic" if base.program is logistic_base else "joint_blocks"
        record["base_sites"] = base.sites


def _read_draws(record: Record, num_classes: int) -> Base:
    kind = record["base_kind"]
    if kind == "table":
        return TabulatedBase(record["base_probs"])
    if kind == "linear":
        return LinearBase(record["base_features"], record["base_weights"])
    program: Any = logistic_base
    if kind == "joint_blocks":
        program = BlockProgram(tuple(record["blocks"].items()))
    return ProgramBase(record["base_features"], record["base_sites"], program, num_classes)


def _write_extension(extension: BaseExtension, record: Record) -> None:
    record["base_tilts"] = extension.tilts
    if (features := extension.features) is not None:
        record["graph_features"], record["blocks"] = features.values, features.widths
        if (point_map := features.point_map) is not None:
            record["linear_axes"], record["linear_offset"] = point_map.axes, point_map.offset
            record["log_radius_center"] = point_map.log_radius_center
            record["log_radius_scale"] = point_map.log_radius_scale
    if (standardizer := extension.standardizer) is not None:
        record["feature_center"], record["feature_scale"] = standardizer.center, standardizer.scale
    if extension.classifier is not None:
        scaler, regression = extension.classifier
        record["logistic_center"] = scaler.mean_ if scaler.with_mean else None
        record["logistic_scale"], record["logistic_classes"] = scaler.scale_, regression.classes_
        record["logistic_weights"] = regression.coef_
        record["logistic_intercept"] = regression.intercept_


def _read_logistic(record: Record) -> Pipeline:
    center, scale = record["logistic_center"], record["logistic_scale"]
    scaler, regression = StandardScaler(with_mean=center is not None), LogisticRegression()
    scaler.mean_, scaler.scale_, regression.classes_ = center, scale, record["logistic_classes"]
    regression.coef_ = record["logistic_weights"]
    regression.intercept_ = record["logistic_intercept"]
    scaler.n_features_in_ = regression.n_features_in_ = len(scale)
    return make_pipeline(scaler, regression)
