"""Each program of models/ recovers what it hid."""

import inspect
import runpy
from pathlib import Path

import numpy as np
import pytest

import nebc_bayes as nb

pytestmark = pytest.mark.usefixtures("quick_compilation")
PROGRAMS = sorted((Path(__file__).parent.parent / "models").glob("*.py"))


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_the_truth_lies_within_a_posterior_that_has_narrowed(path):
    main = runpy.run_path(str(path))["main"]
    # A mean and a standard deviation need fewer draws than the intervals that a program prints.
    takes_draws = "num_samples" in inspect.signature(main).parameters
    estimates = main(num_samples=150) if takes_draws else main()
    assert estimates
    for true, draws in estimates.values():
        assert abs(draws.mean() - true) < 4 * draws.std()
        assert draws.std() < 0.45 * np.abs(true)  # every prior here is wider than that


def test_a_fits_shift_and_shares_are_those_of_the_exact_model():
    program = runpy.run_path(str(PROGRAMS[0].with_name("batch_shift.py")))
    labelled, y, new = data = program["simulate"](1)
    exact, batch = program["sample"](data, 1, 150), np.repeat([0, 1], len(y))
    model = nb.DDDClassifier().fit(np.vstack([labelled, new]), [*y, *[-1] * len(y)], batches=batch)
    found = {
        "shift": model.batch_shifts_.loc[1],
        "shares": model.label_distributions_[batch == 1].mean(0),
    }
    for name, values in found.items():
        assert (abs(values - exact[name].mean(axis=0)) < 1.5 * exact[name].std(axis=0)).all()


def test_a_fit_with_parents_has_the_exact_models_children_and_shares():
    program = runpy.run_path(str(PROGRAMS[0].with_name("coarse_labels.py")))
    points, B, _, names = data = program["simulate"](0)
    exact = np.eye(3)[program["sample"](data, 0, 150)["y"]]
    model = nb.DDDClassifier(parents=program["PARENTS"]).fit(points, names)
    coarse = names == "T cell"
    assert not exact[:, coarse, 0].any()
    assert not model.label_distributions_[coarse, 0].any()
    theirs, ours = exact.mean(axis=0)[coarse, 1], model.label_distributions_[coarse, 1]
    assert np.corrcoef(theirs, ours)[0, 1] > 0.85
    assert np.mean(((ours > 0.5) == (theirs > 0.5))[abs(theirs - 0.5) > 0.3]) > 0.9
    shares, found = exact.mean(axis=1), model.posterior_.class_shares()[:3]
    assert (abs(found["mean"] - shares.mean(axis=0)) < 2 * shares.std(axis=0)).all()
    assert (found["upper"] - found["lower"] > 0.7 * 3.29 * shares.std(axis=0)).all()
