"""The mean of correlated draws and its Monte Carlo standard error, by batch means."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float


class BatchMeans:
    """The running mean of batches, and the standard error of a linear map of it (Welford)."""

    def __init__(self, project: Callable[[np.ndarray], np.ndarray] = np.asarray) -> None:
        self.project = project
        self.batches = self.draws = 0
        self.total = self.center = self.squares = np.zeros(())

    def add(self, totals: Float[np.ndarray, "chains N K"], count: int) -> None:
        """Add one batch of each chain, as its sum over `count` consecutive draws."""
        for total in totals:
            self.batches += 1
            self.draws += count
            self.total = self.total + total
            gap = self.project(total.astype(float) / count) - self.center
            gap *= count / self.draws
            self.center = self.center + gap
            self.squares = self.squares + gap * gap * (self.draws * (self.draws - count) / count)

    def result(self) -> tuple[Float[np.ndarray, "N K"], Float[np.ndarray, "N K"]]:
        return self.total / self.draws, np.sqrt(self.squares / (self.batches - 1) / self.draws)
