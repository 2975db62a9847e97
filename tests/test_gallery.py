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
