"""`label_doubt`, and labels that cannot be taken as true."""

import warnings

import numpy as np
import pytest

import nebc_bayes as nb
from nebc_bayes.calibration.wrong_labels import check_against_audit
from nebc_bayes.observations.record import Observations
from tests.votes.crowds import blobs, noisy


@pytest.mark.parametrize("rate", [0, 0.1, 0.3])
def test_the_doubts_add_up_to_about_the_number_of_wrong_labels(rate):
    X, truth, rng = blobs(260, apart=6)
    y = noisy(truth, 1 - rate, rng)
    with warnings.catch_warnings(record=True, action="always") as caught:
        doubt = nb.DDDClassifier(num_samples=4).fit(X, y).suspect_labels()["label_doubt"]
    wrong = np.sum(y != truth)
    assert abs(doubt.sum() - wrong) < 0.3 * wrong + 1
    assert (y != truth)[doubt.index[:wrong]].sum() >= 0.9 * wrong
    assert any("votes" in str(each.message) for each in caught) == (rate > 0.2)


def test_an_audit_that_contradicts_a_rules_labels_points_to_votes_which_mend_them():
    rng = np.random.default_rng(0)
    truth, audit = (rng.random(400) < 0.4).astype(int), np.arange(400) < 80
    X, rule = rng.normal(size=(400, 2)) + truth[:, None], truth * (rng.random(400) < 0.3)
    with pytest.warns(nb.DataWarning, match="audit contradicts.*votes"):
        check_against_audit(Observations(np.arange(2), np.where(audit, truth, rule), audit=audit))
    check_against_audit(Observations(np.arange(2), truth, audit=audit))
    model = nb.DDDClassifier().fit(X, np.where(audit, truth, -1), votes=rule, audit=audit)
    share = model.posterior_.class_shares().loc[1]
    assert rule.mean() < share["lower"] < truth.mean() < share["upper"]
