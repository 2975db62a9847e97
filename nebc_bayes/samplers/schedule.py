"""How long a sampler runs."""

from typing import NamedTuple

UNSET = -1  # as `num_warmup`, it leaves the choice to the sampler


class Schedule(NamedTuple):
    num_samples: int
    num_chains: int
    num_warmup: int
    seed: int
    progress: bool | None = None  # None: on a terminal or in a notebook, once a run is long

    @property
    def num_draws(self) -> int:
        return self.num_samples * self.num_chains

    def warmed(self, default: int) -> "Schedule":
        """Return the schedule with this warm-up, unless the user chose one."""
        return self._replace(num_warmup=default) if self.num_warmup == UNSET else self
