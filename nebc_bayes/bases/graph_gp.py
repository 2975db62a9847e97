"""The graph expert's features under a softmax likelihood, which the joint sampler fits."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nebc_bayes.bases.experts.graph import graph_spectrum
from nebc_bayes.bases.graph_features import GraphFeatures, graph_features
from nebc_bayes.bases.pooled import PooledBase
from nebc_bayes.bases.protocol import Data, FittedBase, NewRows

if TYPE_CHECKING:
    from nebc_bayes.bases.programs import ProgramBase

# Log-normal priors on the scale of each block's weights, in logits.
_CLUSTER_SCALE, _OTHER_SCALE, _SCALE_SD = 2.5, 0.7, 0.75


@dataclass(frozen=True, kw_only=True, eq=False)
class FittedGraphGP(FittedBase):
    """A base that is linear in the graph features."""

    draws: "PooledBase | ProgramBase"
    features: GraphFeatures

    def extend(self, new_rows: NewRows) -> "PooledBase | ProgramBase":
        return self.draws.on(self.features.of_new_rows(new_rows.attachment))


def graph_program(data: Data, y: np.ndarray, *, num_classes: int, **_: int) -> FittedGraphGP:
    from nebc_bayes.bases.block_program import BlockProgram  # which imports NumPyro
    from nebc_bayes.bases.programs import ProgramBase

    features = graph_features(data.graph, graph_spectrum(data), num_classes)
    medians = [_CLUSTER_SCALE if name == "clusters" else _OTHER_SCALE for name in features.widths]
    spreads = np.full(len(medians), _SCALE_SD).tolist()
    program = BlockProgram(tuple(features.widths.values()), tuple(medians), tuple(spreads))
    draws = ProgramBase(features.values, {}, program, num_classes)
    return FittedGraphGP(draws=draws, saw_labels=False, features=features)
