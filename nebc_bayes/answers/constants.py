"""The fitted constants behind the answers."""

from typing import NamedTuple

from nebc_bayes.answers.support import WalkRule


class AnswerConstants(NamedTuple):
    # Printed by `python -m benchmarks.novelty`.
    walk: WalkRule = WalkRule(edge_power=0.5, patience=2.0)
    group_weights: tuple[float, ...] = (-4.39, 1.16, 1.14, 0.13, -1.89, 1.8)
    # Set by judgement: the log odds of remoteness at which a row's novelty is at least a half. The
    # margin is lower for new rows, as only distance can reveal a class that the fit never saw.
    fitted_row_margin: float = 4.0
    new_row_margin: float = 2.0


CONSTANTS = AnswerConstants()
