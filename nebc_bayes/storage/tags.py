"""The one registry of what can be stored. A file holds a record's tag, and never its module.

A tag and its record's fields keep their meaning within a format. A class may move or be renamed
freely: only its line here changes. Classes are imported when they are met, as some need JAX.
"""

from pkgutil import resolve_name

RECORDS = {
    "graph": "graph.build:Graph",
    "geometry": "graph.build:Geometry",
    "kernel": "graph.affinity:Kernel",
    "observations": "observations.record:Observations",
    "label_check": "bases.held_out:LabelCheck",
    "held_out_labels": "calibration.groups:HeldOutLabels",
    "design": "calibration.design:Design",
    "given_base": "bases.protocol:FittedBase",
    "stack": "bases.stack:FittedStack",
    "logistic": "bases.logistic:FittedLogistic",
    "graph_gp": "bases.programs:FittedGraphGP",
    "program": "bases.programs:FittedProgram",
    "block_program": "bases.programs:BlockProgram",
    "tabulated_draws": "bases.draws:TabulatedBase",
    "offset_draws": "bases.draws:OffsetBase",
    "batches": "observations.record:Batches",
    "hierarchy": "observations.hierarchy:Hierarchy",
    "zero_shot": "observations.record:ZeroShot",
    "calibration": "bases.draws:Calibration",
    "pooled_draws": "bases.pooled:PooledBase",
    "coefficients": "bases.pooled:Coefficients",
    "program_draws": "bases.programs:ProgramBase",
    "graph_features": "bases.graph_features:GraphFeatures",
    "point_map": "bases.graph_features:PointMap",
    "log_link": "bases.experts.expert:LogLink",
    "graph_expert": "bases.experts.graph:GraphExtension",
    "plane": "bases.experts.linear:Plane",
    "components": "bases.experts.linear:Components",
    "topics": "bases.experts.linear:Topics",
    "kernel_sum": "bases.experts.relevance:KernelSum",
    "metric": "bases.experts.relevance:Metric",
    "diffusion": "bases.experts.network:Diffusion",
    "neighbor_mean": "bases.experts.network:NeighborMean",
    "link_plane": "bases.experts.network:LinkPlane",
    "degree_plane": "bases.experts.network:DegreePlane",
    "degrees": "bases.experts.network:Degrees",
    "given_probabilities": "bases.experts.panel:GivenProbabilities",
    "linked": "bases.experts.recoded:Linked",
    "affine": "bases.tag_stack:Affine",
    "probit": "bases.experts.grades:Probit",
    "votes": "observations.record:Votes",
    "confusions": "bases.confusions:Confusions",
    "taught_by_votes": "bases.taught:TaughtRegression",
    "heard_votes": "bases.voting:VoteLikelihood",
}
FUNCTIONS = {"logistic_base": "bases.programs:logistic_base"}

_PATHS = {tag: f"nebc_bayes.{path}" for tag, path in (RECORDS | FUNCTIONS).items()}
_TAGS = {path: tag for tag, path in _PATHS.items()}


def tag_of(thing: object) -> str | None:
    """Return the tag of a class or a function, or None if it cannot be stored."""
    return _TAGS.get(f"{getattr(thing, '__module__', '')}:{getattr(thing, '__name__', '')}")


def tagged(tag: str) -> type:
    """Return the class or function of a tag. An unknown one raises KeyError."""
    return resolve_name(_PATHS[tag])
