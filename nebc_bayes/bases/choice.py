"""From the `base` argument to the function that fits it."""

import inspect
from collections.abc import Callable
from typing import Any

from nebc_bayes._alignment import align_probs, index_of
from nebc_bayes._checks import check_choice
from nebc_bayes._types import Matrix, MatrixLike
from nebc_bayes.bases.classifier import Classifier
from nebc_bayes.bases.logistic import fit_logistic
from nebc_bayes.bases.protocol import FittedBase
from nebc_bayes.bases.self_training import SelfTraining
from nebc_bayes.bases.stack import Stack
from nebc_bayes.bases.user_base import Own, given_base
from nebc_bayes.bases.voting import Voting
from nebc_bayes.observations.record import Observations

FitBase = Callable[..., FittedBase]  # as `Base.fit`


def kind_of(base: Any) -> str:
    if isinstance(base, str):
        return check_choice(base, "base", ("auto", "graph_gp", "logistic", "uniform"))
    if isinstance(base, Stack):
        return "graph_gp" if base.graph_alone else "auto"
    if hasattr(base, "fit") and {"data", "num_classes"} & {*inspect.signature(base.fit).parameters}:
        return "own"
    if hasattr(base, "predict_proba"):
        return "classifier"
    if hasattr(base, "fit"):
        raise ValueError(
            "A classifier as base needs predict_proba, and a base of your own needs "
            "fit(data, y, *, num_classes, num_draws, seed); see nb.Base."
        )
    return "function" if callable(base) else "array"


def default_base(stack: Stack, observed: Observations) -> Stack | Voting | SelfTraining:
    if observed.votes is not None:
        return Voting(stack)
    return stack if observed.prior_proba is None else SelfTraining(stack)


def choose_base(
    base: Any, joint: bool, X: Matrix, given: MatrixLike, observed: Observations
) -> FitBase:
    """A base that needs neither the labels nor the graph is made, and so checked, at once."""
    match kind := kind_of(base):
        case "auto" | "graph_gp" if joint:  # Weighing other experts would use the labels twice.
            from nebc_bayes.bases.programs import graph_program  # It imports NumPyro.

            return graph_program
        case "auto" | "graph_gp":
            stack = base if isinstance(base, Stack) else Stack(graph_alone=kind == "graph_gp")
            return default_base(stack, observed).fit
        case "logistic" if not joint:
            return fit_logistic
        case "own" | "classifier":
            return (Own if kind == "own" else Classifier)(base).fit
        case "logistic" | "function":
            from nebc_bayes.bases.programs import unsampled  # It imports NumPyro.

            ready: FittedBase = unsampled(
                base if callable(base) else None, X, len(observed.classes)
            )
        case "array":
            probs = align_probs(base, observed.classes, index_of(given), "base")
            ready = given_base(probs, X.shape[0], len(observed.classes))
        case _:
            ready = given_base(None, X.shape[0], len(observed.classes))
    return lambda *_, **__: ready
