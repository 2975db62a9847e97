"""Each program of models/ recovers what it hid."""

import inspect
import runpy
from pathlib import Path

import numpy as np
import pytest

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
