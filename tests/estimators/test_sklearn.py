import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import nebc_bayes as nb
from tests.estimators.clusters import CLASSIFIERS, TRUTH, features, labels

X, Y = features(), np.array(labels())
NEW = X + 0.01


@pytest.fixture(params=CLASSIFIERS)
def kind(request):
    return request.param


# The checks fit noise with every row labelled, which is what these warnings are about.
@pytest.mark.filterwarnings("ignore::nebc_bayes.DataWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "model",
    [
        nb.DDDClassifier(num_samples=20, num_chains=1, gamma=0.3, alpha=1, max_atoms=4),
        nb.HarmonicClassifier(),
        nb.LabelIterationClassifier(),
        nb.ParametricNeBC(max_iter=10),
        nb.LengthScaleLearner(max_rows=10, max_iter=5),
    ],
    ids=lambda model: type(model).__name__,
)
def test_scikit_learns_checks(model):
    results = check_estimator(model, on_fail=None, on_skip=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    # This check uses -1 as a class.
    expected = {"check_classifiers_classes"} if hasattr(model, "predict") else set()
    assert set(failed) == expected, failed


def test_a_pickle_gives_the_same_answers(kind):
    model = kind().fit(X, Y)
    twin = pickle.loads(pickle.dumps(model))
    assert_array_equal(twin.predict_proba(NEW), model.predict_proba(NEW))
    assert twin.results().equals(model.results())


def test_a_pipeline_passes_on_the_unlabelled_rows(kind):
    pipeline = make_pipeline(StandardScaler(), nb.LengthScaleLearner(shared=True), kind())
    pipeline.fit(X * [1, 1000], labels("ash", "elm", None))
    assert pipeline.predict(NEW * [1, 1000]).tolist() == ["ash"] * 20 + ["elm"] * 20


def test_score_ignores_unlabelled_rows(kind):
    model, y = kind().fit(X, Y), np.full(40, np.nan)
    y[[5, 6, 7, 30]] = 0
    assert model.score(X, y) == 0.75
    assert model.score(X, y, sample_weight=1 + 2 * TRUTH) == 0.5
    with pytest.raises(ValueError, match="nothing to score"):
        model.score(X, np.full(40, -1))


def test_cross_validation_and_search_run_on_hidden_labels(kind):
    X_all, y_all, folds = nb.hidden_label_folds(X, labels("ash", "elm", None), 2)
    assert cross_val_score(kind(), X_all, y_all, cv=folds).tolist() == [1, 1]
    search = GridSearchCV(
        kind(), {"n_neighbors": [6, 10]}, scoring="neg_log_loss", cv=folds, refit=False
    )
    scores = search.fit(X_all, y_all).cv_results_["mean_test_score"]
    assert (scores > np.log(0.5)).all()


def test_ordinary_folds_work_too():
    y = np.where(np.arange(40) % 2, TRUTH, -1)
    search = GridSearchCV(nb.HarmonicClassifier(), {"n_neighbors": [4, 6]}, cv=3).fit(X, y)
    assert search.best_score_ == 1
    assert_array_equal(search.predict(NEW), TRUTH)


def test_a_failed_fit_does_not_leave_the_last_one_in_use(kind):
    model = kind().fit(X, Y)
    with pytest.raises(ValueError, match="No row is labelled"):
        model.fit(X, np.full(40, -1))
    with pytest.raises(NotFittedError):
        model.predict(X)
