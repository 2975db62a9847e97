"""Another model's probabilities as an expert. It has not seen the labels, so none is held out."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from nebc_bayes.bases.experts.expert import Expert, LogLink
from nebc_bayes.bases.protocol import NewRows

KIND = "prior_proba"
_FLOOR = 0.01  # of the uniform probability


class GivenProbabilities(NamedTuple):
    def __call__(self, new_rows: NewRows) -> Float[np.ndarray, "n K"]:
        assert new_rows.prior_proba is not None  # the estimator has checked
        return new_rows.prior_proba


def outside_expert(proba: Float[np.ndarray, "N K"]) -> Expert:
    outputs, log_link = proba.astype(np.float32), LogLink(1e-6, _FLOOR / proba.shape[1])
    return Expert(KIND, outputs, lambda _, j: outputs[j], log_link, GivenProbabilities(), None)
