"""The classes' descriptions, as directions among the features of embedded texts."""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

from nebc_bayes._messages import Message, Setting
from nebc_bayes.observations.record import ZeroShot
from nebc_bayes.tables.encoding import feature_names, vector_columns
from nebc_bayes.tables.rules import Rule, SentenceRule

_SCALE = 20.0  # on the cosines, as in the loss with which most sentence models are trained


def describe_classes(rules: list[Rule], descriptions: Mapping[Hashable, str]) -> ZeroShot:
    """Several columns of text count alike."""
    if not (texts := [rule for rule in rules if isinstance(rule, SentenceRule)]):
        need = "The classes' descriptions need a column of text, and a sentence model by "
        raise ValueError(Message(need, Setting("embed", words="TableEncoder(embed=True)"), "."))
    if not isinstance(descriptions, Mapping | pd.Series) or len(descriptions) < 2:
        raise ValueError("descriptions must map each of two or more classes to a few words.")
    classes = [name for name, _ in descriptions.items()]
    words = [
        str(name).replace("_", " ") if pd.isna(text) or not str(text).strip() else str(text)
        for name, text in descriptions.items()
    ]
    weights, spans = np.zeros((len(feature_names(rules)), len(words))), vector_columns(rules)
    for rule in texts:
        start = spans[rule.column][0]
        weights[start : start + rule.width] = normalize(rule.embed(words)).T * _SCALE / len(texts)
    return ZeroShot(pd.Index(classes).to_numpy(), weights)
