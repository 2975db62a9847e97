"""Warnings. Failure to converge is reported with scikit-learn's `ConvergenceWarning`."""


class DataWarning(UserWarning):
    """The fit went through, but something in the input makes part of it unreliable."""
