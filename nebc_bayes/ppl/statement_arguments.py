"""The arguments of `dependent_dirichlet`. Whatever is concrete is checked; the rest is traced."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from nebc_bayes._checks import check_alpha, check_base_probs
from nebc_bayes._numerics import is_traced
from nebc_bayes._types import MatrixLike
from nebc_bayes.ddd.observed import Observed, are_many, listed, read_given
from nebc_bayes.ddd.urn import Scalar
from nebc_bayes.ppl.summed_atoms import SummedAtoms
from nebc_bayes.ppl.urns import Urns
from nebc_bayes.ppl.walks import Walk
from nebc_bayes.samplers.counts import Table, count_table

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
    total_count: Int[ArrayLike, " N"] | None = None
    table: Table | None = None  # many counts, from a caller that has tabulated them

    def __post_init__(self) -> None:
        if self.labelled is not None and self.log_likelihood is None:
            raise ValueError("labelled goes with log_likelihood. In obs, -1 marks no label.")

    def read(self, atoms: Int[Array, " L"] | None = None) -> Urns:
        """Evaluate σ, at all atoms or at the given ones. It may sample sites, so call this once."""
        base_probs = self._base_probs(atoms)
        shape = self.walk.size, base_probs.shape[1]
        if np.ndim(self.alpha):
            raise ValueError(f"alpha must be a single number, got shape {np.shape(self.alpha)}.")
        alpha = self.alpha if is_traced(self.alpha) else check_alpha(cast(float, self.alpha))
        codes, counts = _read_obs(self.obs, *shape)
        if self.log_likelihood is not None:
            labels = _with_likelihoods(codes, counts, self.log_likelihood, self.labelled, shape)
            return Urns(self.walk, base_probs, alpha, *labels)
        if self.table is None and not are_many(counts):
            observed = codes if isinstance(codes, Observed) else listed(codes, counts)
            return Urns(self.walk, base_probs, alpha, observed, None, counts)
        first = codes if isinstance(codes, Observed) else listed(codes)
        table = self.table or self.tabulate(counts)
        return SummedAtoms(
            self.walk, base_probs, alpha, first, None, counts, name=self.name, table=table
        )

    def tabulate(self, counts: Any) -> Table:
        rows = np.flatnonzero(counts.any(axis=1))
        atoms, weights = self.walk.rows(rows)
        return count_table(counts[rows], atoms, weights, self.walk.size)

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


def _read_obs(obs: Any, size: int, num_classes: int) -> tuple[Any, Any]:
    """Return class numbers and any counts, or the labels as listed if they are traced."""
    if isinstance(obs, Observed):
        return obs, None
    if not is_traced(obs):
        return read_given(np.full(size, -1) if obs is None else obs, size, num_classes)
    if np.shape(obs) != (size,):
        raise ValueError(
            f"A traced obs must be class numbers of shape ({size},), got {np.shape(obs)}. Counts "
            f"decide how many labels there are, so compute them outside the model."
        )
    # Which rows have a label is not known yet, so every row is listed, with -1 for none.
    return Observed._make((np.arange(size, dtype=np.int32), jnp.asarray(obs, jnp.int32))), None


def _with_likelihoods(
    codes: Any, counts: Any, log_likelihood: Any, labelled: Any, shape: tuple[int, int]
) -> tuple[Observed, Float[Array, "L K"]]:
    """List certain and uncertain labels together. Where a row has both, they are of one label."""
    if isinstance(codes, Observed):
        raise ValueError("Beside log_likelihood, obs must be a NumPy array, and cannot be traced.")
    speaking, values = _read_log_likelihood(log_likelihood, labelled, shape)
    if counts is not None and (several := speaking[counts[speaking].sum(axis=1) > 1]).size:
        raise ValueError(
            f"Row {several[0]} has several labels, and log_likelihood cannot say which it means. "
            f"Leave that row out with labelled=."
        )
    first, repeats = np.union1d(speaking, listed(codes).rows), listed(codes, counts).repeats()
    rows, classes = np.hstack([[first, codes[first]], repeats or [[], []]]).astype(np.int32)
    scores = jnp.zeros((len(rows), shape[1])).at[np.searchsorted(first, speaking)].set(values)
    allowed = (classes[:, None] < 0) | (classes[:, None] == np.arange(shape[1]))
    scores = jnp.where(allowed, scores, -np.inf)
    if not is_traced(scores) and (bad := rows[~np.isfinite(scores.max(axis=1))]).size:
        raise ValueError(f"log_likelihood rules out the class that obs gives row {bad[0]}.")
    return Observed(rows, classes), scores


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
