import numpy as np
import pytest

import nebc_bayes as nb
from nebc_bayes import _progress

X = np.random.default_rng(0).normal(size=(700, 3))
Y = np.where(np.arange(700) < 30, X[:, 0] > 0, -1)
STEPS = [
    *("Comparing rows", "spectrum", "features", "Fitting the experts", "Following walks"),
    *("Averaging", "Solving", "Bounding", "novelty", "Choosing rows", "Predicting", "Explaining"),
]


@pytest.mark.parametrize("progress", [True, None])
def test_each_long_step_shows_a_bar_if_asked_and_none_in_a_log(progress, monkeypatch, capsys):
    monkeypatch.setattr(_progress, "_DELAY", 0)
    model = nb.DDDClassifier(progress=progress).fit(X, Y)
    model.results(), model.results(X[:5]), model.explain(40)
    shown = capsys.readouterr().err
    for step in STEPS:
        assert (step in shown) == bool(progress), step
