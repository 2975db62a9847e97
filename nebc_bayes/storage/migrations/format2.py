"""The migration from format 2, whose records were named by their module and class."""

from typing import Any

from nebc_bayes.bases.pooled import linear_base
from nebc_bayes.inference.sample import Memo
from nebc_bayes.storage.entries import Entries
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
    "posterior.held_out.HeldOutLabels": "held_out_labels",
    "shares.design.Design": "design",
    "bases.protocol.FittedBase": "given_base",
    "bases.stack.FittedStack": "stack",
    "bases.logistic.FittedLogistic": "logistic",
    "bases.graph_gp.FittedGraphGP": "graph_gp",
    "bases.programs.FittedProgram": "program",
    "bases.block_program.BlockProgram": "block_program",
    "bases.draws.TabulatedBase": "tabulated_draws",
    "bases.draws.OffsetBase": "offset_draws",
    "bases.pooled.PooledBase": "pooled_draws",
    "bases.pooled.Deal": "deal",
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


def migrate(stored: Entries) -> dict[str, Any]:
    builders = {
        "record": lambda content: _record(*content),
        "logistic_base": lambda _: tagged("logistic_base"),
    }
    return stored.decoded(builders)


def _record(path: str, pairs: list[list[Any]]) -> object:
    fields = dict(pairs)
    if path in _DROPPED:
        return None
    if path == "bases.draws.LinearBase":
        return linear_base(**fields)
    tag = _TAGS[path]
    if tag == "fit":
        del fields["constants"], fields["from_format1"]
    if tag == "posterior":
        fields["memo"] = Memo(**fields.pop("cache"))
    return tagged(tag)(**fields)
