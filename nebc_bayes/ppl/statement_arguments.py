"""The arguments of `dependent_dirichlet`. Whatever is concrete is checked; the rest is traced."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from nebc_bayes._checks import check_alpha, check_base_probs
from nebc_bayes._numerics import is_traced
from nebc_bayes._types import MatrixLike
from nebc_bayes.ddd.observed import Observed, one_each, read_observed
from nebc_bayes.ddd.urn import Scalar
from nebc_bayes.ppl.urns import Urns
from nebc_bayes.ppl.walks import Walk

BaseLike = Float[ArrayLike, "N K"] | Callable[[Int[Array, " R"]], Float[Array, "R K"]]


@dataclass(frozen=True)
class Statement:
    """One call of `dependent_dirichlet`, before σ is evaluated."""

    name: str
    walk: Walk
    sigma: BaseLike
    alpha: Scalar
    obs: MatrixLike | Observed | None = None
    log_likelihood: Float[ArrayLike, "N K"] | None = None
    labelled: Bool[ArrayLike, " N"] | None = None

    def __post_init__(self) -> None:
        if self.obs is not None and self.log_likelihood is not None:
            raise ValueError(
                f"{self.name!r} has both obs and log_likelihood. Give one: in log_likelihood a "
                f"certain label is 0 for its class and -inf for the others."
            )
        if self.labelled is not None and self.log_likelihood is None:
            raise ValueError("labelled goes with log_likelihood. In obs, -1 marks no label.")

    def read(self, atoms: Int[Array, " L"] | None = None) -> Urns:
        """Evaluate σ, at all atoms or at the given ones. It may sample sites, so call this once."""
        base_probs = self._base_probs(atoms)
        shape = self.walk.size, base_probs.shape[1]
        if np.ndim(self.alpha):
            raise ValueError(f"alpha must be a single number, got shape {np.shape(self.alpha)}.")
        alpha = self.alpha if is_traced(self.alpha) else check_alpha(cast(float, self.alpha))
        if self.log_likelihood is None:
            return Urns(self.walk, base_probs, alpha, _read_obs(self.obs, *shape), None)
        rows, values = _read_log_likelihood(self.log_likelihood, self.labelled, shape)
        return Urns(self.walk, base_probs, alpha, Observed(rows, np.full_like(rows, -1)), values)

    def _base_probs(self, atoms: Array | None) -> Float[Array, "R K"]:
        size, probs = self.walk.size, self.sigma
        if callable(probs):
            rows = jnp.arange(size) if atoms is None else atoms
            size, probs, atoms = len(rows), probs(rows), None
        if np.ndim(probs) != 2 or np.shape(probs)[0] != size:
            raise ValueError(
                f"sigma must have shape (N, K), with {size} rows and one column per class; got "
                f"shape {np.shape(probs)}."
            )
        if size and not is_traced(probs):
            probs = check_base_probs(probs, size)
        return jnp.asarray(probs) if atoms is None else jnp.asarray(probs)[atoms]


def _read_obs(obs: MatrixLike | Observed | None, size: int, num_classes: int) -> Observed:
    if isinstance(obs, Observed):
        return obs
    if obs is None:
        return one_each(np.full(size, -1, np.int32))
    if not is_traced(obs):
        return read_observed(obs, size, num_classes)
    if np.shape(obs) != (size,):
        raise ValueError(
            f"A traced obs must be class numbers of shape ({size},), got {np.shape(obs)}. Counts "
            f"decide how many labels there are, so compute them outside the model."
        )
    # Which rows have a label is not known yet, so every row is listed, with -1 for none.
    return Observed._make((np.arange(size, dtype=np.int32), jnp.asarray(obs, jnp.int32)))


def _read_log_likelihood(
    log_likelihood: ArrayLike, labelled: ArrayLike | None, shape: tuple[int, int]
) -> tuple[Int[np.ndarray, " L"], Float[Array, "L K"]]:
    if np.shape(log_likelihood) != shape:
        raise ValueError(
            f"log_likelihood must have sigma's shape {shape}, got {np.shape(log_likelihood)}. "
            f"A row of zeros says nothing of its label."
        )
    values = log_likelihood
    if not isinstance(values, jax.Array):
        values = np.asarray(values, dtype=float)
    if labelled is not None:
        if (
            is_traced(labelled)
            or np.shape(labelled) != shape[:1]
            or np.asarray(labelled).dtype != bool
        ):
            raise ValueError(f"labelled must be a NumPy array of {shape[0]} booleans.")
        speaks = np.asarray(labelled)
    elif isinstance(values, np.ndarray):
        speaks = (values != values[:, :1]).any(axis=1) | ~np.isfinite(values[:, 0])
    else:  # it may depend on other sites, so a row that is flat now need not stay so
        speaks = np.ones(shape[0], bool)
    rows = np.flatnonzero(speaks).astype(np.int32)
    if not is_traced(values):
        bad = rows[~np.isfinite(np.asarray(values)[rows].max(axis=1))]
        if bad.size:
            raise ValueError(
                f"Each row of log_likelihood must allow some class, and hold no NaN or +inf, but "
                f"row {bad[0]} is {np.asarray(values)[bad[0]]}. For an unlabelled row give zeros."
            )
    return rows, jnp.asarray(values[rows], dtype=float)
