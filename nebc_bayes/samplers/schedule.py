"""How long a sampler runs."""

from typing import NamedTuple


class Schedule(NamedTuple):
    num_samples: int
    num_chains: int
    num_warmup: int
    seed: int
    progress: bool | None = None  # None: on a terminal or in a notebook, once a run is long

    @property
    def num_draws(self) -> int:
        return self.num_samples * self.num_chains
