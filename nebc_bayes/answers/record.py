"""The frozen record of one fit of a `DDDClassifier`."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from nebc_bayes.answers.constants import AnswerConstants
from nebc_bayes.answers.rows import Rows
from nebc_bayes.bases.held_out import LabelCheck
from nebc_bayes.bases.protocol import FittedBase
from nebc_bayes.posterior.result import Posterior
from nebc_bayes.shares.design import Design


@dataclass(frozen=True, eq=False)
class Fit:
    rows: Rows
    base: FittedBase
    offsets: Float[np.ndarray, "draws K"] | None  # on the logits of the base's draws
    gamma: float
    label_check: LabelCheck
    posterior: Posterior
    base_name: str
    given: tuple[str, ...]  # which of "gamma" and "alpha" the user fixed
    design: Design = Design()
    atoms_kept: int | None = None  # if `walk_of` gave B, which then need not be stored
    constants: AnswerConstants = AnswerConstants()
    from_format1: bool = False

    @property
    def alpha(self) -> float:
        return float(np.median(self.posterior.alpha))

    @property
    def proba(self) -> Float[np.ndarray, "N K"]:
        return self.rows.pooled(self.posterior.proba)
