"""A base of one's own, and what `fit` takes beside X."""

import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KNeighborsClassifier

import nebc_bayes as nb
from nebc_bayes.tables.blocks import mark_blocks
from tests.data.format1.make import GIVEN, NEW, TRUTH, X, Y

pytestmark = pytest.mark.filterwarnings("ignore::nebc_bayes.DataWarning")


class Recorded:
    """Returns the given members, and shows what it was given."""

    def __init__(self, **members):
        self.members, self.seen = members, []

    def __deepcopy__(self, _):
        return self

    def fit(self, data, y, *, num_classes, num_draws, seed):
        self.seen.append((data, y))
        return SimpleNamespace(**self.members)


def test_a_base_with_draws_alone_equals_the_same_array():
    own = nb.DDDClassifier(base=Recorded(draws=GIVEN, saw_labels=False)).fit(X, Y)
    plain = nb.DDDClassifier(base=GIVEN).fit(X, Y)
    pd.testing.assert_frame_equal(own.results(NEW), plain.results(NEW))


def test_a_base_that_saw_the_labels_is_refitted_without_each_of_them():
    base = Recorded(draws=GIVEN, describe=lambda: {"width": 2.0})
    model = nb.DDDClassifier(base=base).fit(X, Y)
    assert (sum(y < 0 for _, y in base.seen)[Y >= 0] == 1).all()
    assert model.base_settings_ == {"width": 2.0}


def test_a_base_predicts_new_rows_by_its_own_rule():
    base = Recorded(draws=GIVEN, saw_labels=False, extend=lambda new: GIVEN[: len(new.X)])
    assert_allclose(
        nb.DDDClassifier(base=base, gamma=0).fit(X, Y).predict_proba(NEW[1:]), GIVEN[:5]
    )


def test_a_base_that_cannot_be_refitted_says_so():
    with pytest.warns(nb.DataWarning, match="cannot be fitted without a fifth"):
        nb.DDDClassifier(base=KNeighborsClassifier(12)).fit(X, Y)


def test_predicting_changes_nothing_but_the_cache():
    model = nb.DDDClassifier().fit(X, Y)
    before = [dict(vars(part)) for part in (model, model.record_, model.posterior_)]
    model.results(NEW)
    for old, part in zip(before, (model, model.record_, model.posterior_), strict=True):
        assert vars(part).keys() == old.keys()
        assert all(value is old[name] for name, value in vars(part).items())


def test_a_warning_points_at_the_callers_line():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        nb.DDDClassifier(sampler="collapsed", num_samples=12, num_chains=1).fit(X, Y)
    assert {warning.filename for warning in caught} == {__file__}


def test_a_base_sees_the_network_the_probabilities_and_the_vectors():
    base, W = Recorded(draws=GIVEN, saw_labels=False), rbf_kernel(X)
    names = ["mass[kg]", "x[0]", "x[1]", "text[a]", "text[b]"]
    frame = pd.DataFrame(np.column_stack([X, np.eye(2)[TRUTH % 2]]), columns=names)
    frame = mark_blocks(frame, {"text": (3, 5)})  # as `TableEncoder` does
    nb.DDDClassifier(base=base).fit(frame, Y, affinity=W, prior_proba=GIVEN)
    data = base.seen[0][0]
    assert_allclose(data.graph.affinity.toarray(), W - np.eye(len(W)))
    assert_allclose(data.prior_proba, GIVEN)
    assert data.vector_columns == {"text": slice(3, 5)}


def test_gamma_is_zero_where_linked_rows_differ():
    W = (TRUTH[:, None] != TRUTH).astype(float)
    assert (
        nb.DDDClassifier(base=GIVEN).fit(X, np.append(TRUTH[:30], [-1] * 6), affinity=W).gamma_ == 0
    )


@pytest.mark.parametrize(
    ("options", "extras", "message"),
    [
        ({}, {"affinity": np.ones((36, 5))}, "a column for each fitted row"),
        ({"base": Recorded()}, {"prior_proba": GIVEN[:, :2]}, "a column for each of the classes"),
        ({"base": "logistic"}, {"prior_proba": GIVEN}, "does not combine with prior_proba"),
        ({"graph": "precomputed"}, {"affinity": np.ones((36, 36))}, r"fit\(X, y, affinity=W\)"),
        ({"vector_columns": {"text": (1, 9)}}, {}, "within the 3 columns"),
    ],
)
def test_extras_that_do_not_fit_are_refused(options, extras, message):
    with pytest.raises(ValueError, match=message):
        nb.DDDClassifier(**options).fit(X, Y, **extras)


def test_new_rows_bring_what_the_fitted_ones_did():
    model = nb.DDDClassifier(base=Recorded(draws=GIVEN)).fit(X, Y, prior_proba=GIVEN)
    with pytest.raises(ValueError, match="prior_proba.*Give that here too"):
        model.predict(NEW)
    with pytest.raises(ValueError, match="fitted without affinity"):
        model.predict(NEW, prior_proba=GIVEN[:6], affinity=rbf_kernel(NEW, X))
