"""What is stored of every estimator. The names on the left are the format's, and never change."""

from typing import Any

from nebc_bayes.bases.programs import logistic_base
from nebc_bayes.estimators.ddd import DDDClassifier
from nebc_bayes.estimators.graph_classifier import GraphClassifier
from nebc_bayes.estimators.harmonic import HarmonicClassifier
from nebc_bayes.estimators.label_iteration import LabelIterationClassifier
from nebc_bayes.estimators.length_scale_learner import LengthScaleLearner
from nebc_bayes.estimators.parametric import ParametricNeBC
from nebc_bayes.estimators.storage.record import Record
from nebc_bayes.graph.build import Geometry, Graph

_CLASSIFIER = {
    "classes": "classes_",
    "labels": "_codes",
    "row_index": "_index",
    "proba": "label_distributions_",
    "unreached": "unreached_",
    "far": "far_",
}
_SOLVER = {"converged": "converged_", "n_iter": "n_iter_"}
_ATTRIBUTES: dict[type, dict[str, str]] = {
    DDDClassifier: _CLASSIFIER
    | {"alpha": "alpha_", "gamma": "gamma_", "base_settings": "base_settings_"},
    HarmonicClassifier: _CLASSIFIER | _SOLVER | {"class_prior": "class_prior_"},
    LabelIterationClassifier: _CLASSIFIER | _SOLVER | {"walked": "_walked", "shares": "_shares"},
    ParametricNeBC: _CLASSIFIER
    | _SOLVER
    | {"walked": "_walked", "theta": "theta_", "objective": "objective_"},
    LengthScaleLearner: _SOLVER
    | {
        "length_scales": "length_scales_",
        "entropy": "entropy_",
        "initial_entropy": "initial_entropy_",
    },
}
ESTIMATORS = {kind.__name__: kind for kind in _ATTRIBUTES}
_LOGISTIC_BASE = "nebc_bayes.logistic_base"


def write(model: Any, record: Record) -> None:
    for name, attribute in _ATTRIBUTES[type(model)].items():
        record[name] = getattr(model, attribute)
    for name, value in model.get_params(deep=False).items():
        record[f"param_{name}"] = _LOGISTIC_BASE if value is logistic_base else value
    record["num_features"] = model.n_features_in_
    record["feature_names"] = getattr(model, "feature_names_in_", None)
    if isinstance(model, GraphClassifier):
        _write_graph(model._graph, record)


def read(kind: str, record: Record) -> Any:
    model = ESTIMATORS[kind]()
    # A parameter that came after the file keeps its default.
    params = {n: record[f"param_{n}"] for n in model.get_params() if f"param_{n}" in record}
    if isinstance(params.get("base"), str) and params["base"] == _LOGISTIC_BASE:
        params["base"] = logistic_base
    model.set_params(**params)
    for name, attribute in _ATTRIBUTES[type(model)].items():
        setattr(model, attribute, record[name])
    model.n_features_in_ = record["num_features"]
    if record["feature_names"] is not None:
        model.feature_names_in_ = record["feature_names"]
    if isinstance(model, GraphClassifier):
        model._graph = _read_graph(record)
        model.transduction_ = model.classes_[model.label_distributions_.argmax(axis=1)]
    return model


def _write_graph(graph: Graph, record: Record) -> None:
    record["graph_kind"], record["affinity"] = graph.kind, graph.affinity
    record["point_of_row"] = graph.point_of_row
    if (geometry := graph.geometry) is not None:
        record["points"], record["point_radius"] = geometry.points, geometry.radius
        record["point_center"], record["point_scale"] = geometry.center, geometry.scale
        record["num_neighbors"] = geometry.n_neighbors


def _read_graph(record: Record) -> Graph:
    geometry = None
    if "points" in record:
        geometry = Geometry(
            points=record["points"],
            center=record["point_center"],
            scale=record["point_scale"],
            radius=record["point_radius"],
            n_neighbors=record["num_neighbors"],
        )
    return Graph(
        kind=record["graph_kind"],
        affinity=record["affinity"],
        point_of_row=record["point_of_row"],
        far=record["far"],
        geometry=geometry,
    )
