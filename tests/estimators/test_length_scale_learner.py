import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline

from nebc_bayes import DataWarning
from nebc_bayes.estimators.length_scale_learner import LengthScaleLearner
from nebc_bayes.estimators.point_classifiers import (
    HarmonicClassifier,
    LabelIterationClassifier,
    ParametricNeBC,
)
from tests.propagation.graphs import blobs

X, TRUTH, _ = blobs()
Y = np.where(np.arange(40) % 20 < 5, TRUTH, -1)
X[:, 1] = np.random.default_rng(1).uniform(-8, 8, 40)  # noise, wider than the gap in column 0


@pytest.mark.parametrize("kind", [HarmonicClassifier, LabelIterationClassifier, ParametricNeBC])
def test_any_estimator_can_use_the_scales(kind):
    learner = LengthScaleLearner().fit(X, Y)
    assert learner.converged_
    assert learner.entropy_ < learner.initial_entropy_
    assert_array_equal(kind(length_scales=learner.length_scales_).fit(X, Y).transduction_, TRUTH)


@pytest.mark.filterwarnings("ignore:Column 0 makes up")  # which is what was learned
def test_a_pipeline_equals_passing_the_scales_and_beats_having_none():
    pipeline = make_pipeline(LengthScaleLearner(), HarmonicClassifier())
    pipeline = pickle.loads(pickle.dumps(pipeline.fit(X, Y)))
    direct = HarmonicClassifier(length_scales=pipeline[0].length_scales_).fit(X, Y)
    assert_allclose(pipeline.predict_proba(X + 0.01), direct.predict_proba(X + 0.01))
    assert pipeline.score(X, TRUTH) > HarmonicClassifier().fit(X, Y).score(X, TRUTH)


def test_tables_and_text_labels():
    table = pd.DataFrame(X, columns=["signal", "noise"])
    learner = LengthScaleLearner(unlabeled="?").set_output(transform="pandas")
    scaled = learner.fit_transform(table, np.array(["ash", "elm", "?"])[Y])
    pd.testing.assert_frame_equal(scaled, table / LengthScaleLearner().fit(X, Y).length_scales_)


def test_stopping_early_warns():
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        learner = LengthScaleLearner(max_iter=1).fit(X, Y)
    assert (learner.converged_, learner.n_iter_) == (False, 1)


def test_without_unlabelled_rows_it_says_that_nothing_was_learned():
    with pytest.warns(DataWarning, match="Every row is labelled"):
        learner = LengthScaleLearner().fit(X, TRUTH)
    assert np.ptp(learner.length_scales_) == 0


def test_labels_of_another_length_are_refused():
    with pytest.raises(ValueError, match="40 rows and y has 39"):
        LengthScaleLearner().fit(X, Y[:-1])
