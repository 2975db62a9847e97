"""From the `base` argument to a `Base`."""

import inspect
from collections.abc import Callable
from typing import Any

from nebc_bayes._checks import check_choice
from nebc_bayes.bases.classifier import Classifier
from nebc_bayes.bases.given import Given
from nebc_bayes.bases.logistic import Logistic
from nebc_bayes.bases.protocol import Base
from nebc_bayes.bases.stack import Stack
from nebc_bayes.bases.user_base import Own

NAMED: dict[str, Callable[[], Base]] = {
    "auto": Stack,
    "graph_gp": lambda: Stack(graph_alone=True),
    "logistic": Logistic,
    "uniform": Given,
}


def as_base(base: Any) -> Base:
    if isinstance(base, str):
        return NAMED[check_choice(base, "base", NAMED)]()
    if hasattr(base, "fit") and _takes_a_fit(base.fit):
        return Own(base)
    if hasattr(base, "predict_proba"):
        return Classifier(base)
    if hasattr(base, "fit"):
        raise ValueError(
            "A classifier as base needs predict_proba, and a base of your own needs "
            "fit(data, y, *, num_classes, num_draws, seed); see nb.Base."
        )
    if callable(base):
        from nebc_bayes.bases.programs import NumPyroFunction

        return NumPyroFunction(base)
    return Given(base)


def _takes_a_fit(fit: Callable[..., object]) -> bool:
    return bool({"data", "num_classes"} & inspect.signature(fit).parameters.keys())
