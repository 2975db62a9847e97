"""One `dependent_dirichlet` statement with g* integrated out: its density, sweep and draws.

What is left of the atoms is where each label lies, and for an uncertain label its class:

    p(y_L, z_L | B, σ, α) = Π_i b_{i z_i} ℓ_{i y_i} (α σ_{z_i y_i} + n_{z_i y_i}) / (α + n_{z_i})

where n counts the labels before i. The fractions multiply to the ratio of gamma functions, in a
form that holds from α = 0 to ∞.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from nebc_bayes._numerics import is_traced
from nebc_bayes.ddd.observed import Observed
from nebc_bayes.ddd.urn import BASE_FLOOR, SMALLEST_ALPHA, Scalar, urn_probability
from nebc_bayes.ppl.walks import Walk
from nebc_bayes.samplers import collapsed
from nebc_bayes.samplers.categorical import draw_from_urns
from nebc_bayes.samplers.counts import concentration

# More exchanges in a sweep took a quarter of a step's time, and added no effective draws.
_MAX_EXCHANGES = 4


class Assignment(NamedTuple):
    """The atom and the class of each of the L labels; or log g*, where z is summed out."""

    atoms: Any  # (L,)
    classes: Int[Array, " L"]
    ranks: Any  # the two counts n above, kept so that no gradient has to sort
    log_atoms: Any = None  # (N, K)


@partial(jax.jit, static_argnames="num_classes")
def assign(atoms: Array, classes: Array, num_classes: int) -> Assignment:
    atoms, classes = jnp.asarray(atoms, jnp.int32), jnp.asarray(classes, jnp.int32)
    return Assignment(atoms, classes, collapsed.urn_ranks(atoms, classes, num_classes))


@dataclass(frozen=True)
class Urns:
    """The checked arguments of a statement, at one value of the model's other sites."""

    walk: Walk
    base_probs: Float[Array, "N K"]  # for `log_density`, σ at the labels' atoms instead: (L, K)
    alpha: Scalar
    observed: Observed
    log_likelihood: Float[Array, "L K"] | None  # if given, it replaces the observed classes
    counts: Int[np.ndarray, "N K"] | None = None  # if some row has several certain labels

    @property
    def num_classes(self) -> int:
        return self.base_probs.shape[1]

    @property
    def is_known(self) -> bool:
        """Whether every row has exactly one certain label, so that there is nothing to draw."""
        rows, size = self.observed.rows, self.walk.size
        if self.log_likelihood is not None or is_traced(self.observed):
            return False
        return len(rows) == size and self.counts is None

    def start(self) -> Assignment:
        if not len(self.observed.rows):
            self.walk.rows(self.observed.rows)  # B is still checked
            return assign(*self.observed, self.num_classes)
        classes = jnp.asarray(self.observed.classes)
        if self.log_likelihood is not None:
            classes = jnp.argmax(self.log_likelihood, axis=1)
        return assign(collapsed.start(self._labels(classes)), classes, self.num_classes)

    def log_density(self, assignment: Assignment) -> Array:
        """Return log p(y_L, z_L | B, σ, α), up to a term that the other sites do not affect."""
        atoms, classes, ranks, _ = assignment
        if not len(atoms):
            return jnp.zeros(())
        label = jnp.arange(len(atoms))
        urns = collapsed.log_urns(label, classes, self.base_probs, self._positive_alpha, ranks)
        total = urns.sum() + self.walk.log_prob(self.observed.rows, atoms)
        if self.log_likelihood is not None:
            total += self.log_likelihood[label, classes].sum()
        return total

    def sweep(self, key: Array, assignment: Assignment) -> Assignment:
        """One transition that leaves that density unchanged."""
        z, classes, *_ = assignment
        if not len(z):
            return assignment
        labels, base_probs, alpha = self._labels(classes), self.base_probs, self._positive_alpha
        z, classes = collapsed.sweep(key, z, labels, base_probs, alpha, _MAX_EXCHANGES)
        return assign(z, classes, self.num_classes)

    def draw_next(self, key: Array, assignment: Assignment) -> Int[Array, " N"]:
        """Draw one more label for every row, jointly, from urns that hold the given ones."""
        (atom_key, urn_key), (atoms, classes, *_) = jax.random.split(key), assignment
        z = jnp.concatenate([atoms, self.walk.draw_atoms(atom_key)])
        y = jnp.concatenate([classes, jnp.full(self.walk.size, -1, jnp.int32)])
        return draw_from_urns(urn_key, z, y, self.base_probs, self.alpha)[len(atoms) :]

    def keep_given(self, drawn: Array, classes: Array) -> Int[Array, " N"]:
        """Put each labelled row's first label in its place. A class of -1 is no label."""
        count = len(classes)
        first = jnp.full(len(drawn), count).at[self.observed.rows].min(jnp.arange(count))
        given = jnp.append(classes, -1)[first]
        return jnp.where(given < 0, drawn, given).astype(jnp.int32)

    def atom_mean(self, assignment: Assignment) -> Float[Array, "N K"]:
        """Return E[g* | z_L, y_L]."""
        return collapsed.atom_mean(
            assignment.atoms, assignment.classes, self.base_probs, self.alpha
        )

    def draw_atoms(self, key: Array, assignment: Assignment) -> Float[Array, "N K"]:
        """Draw g* given the labels' atoms, unless the state holds it."""
        if assignment.log_atoms is not None:
            return jnp.exp(assignment.log_atoms)
        labels = collapsed.count_labels(*assignment[:2], self.base_probs.shape)
        return jax.random.dirichlet(key, concentration(self.base_probs, self.alpha) + labels)

    def fingerprint(self) -> Float[Array, " 3"]:
        """Return a few numbers that change with the rows, with B and with σ."""
        rows = np.arange(self.walk.size)
        left = np.sin(rows**1.5 + 1)
        right: Any = np.cos(rows**1.5)[:, None]  # NumPy's, so that a fixed B is not traced
        classes = np.sin(np.arange(self.num_classes) + 0.5)
        sums = left @ self.walk.mix(rows, right)[:, 0], left @ self.base_probs @ classes
        return jnp.append(jnp.stack(sums) / np.sqrt(len(rows)), len(rows))

    def log_joint(self, assignment: Assignment) -> Array:
        """Return log p(y_L, z_L | B, σ, α) of certain labels, in full."""
        labels = self._labels(assignment.classes)
        return collapsed.log_joint(assignment.atoms, labels, self.base_probs, self.alpha)

    def leave_one_out(self, z: Array, classes: Array) -> Float[Array, "L K"]:
        """Return p(y_i = k | the other labels and their atoms), with z_i summed out."""
        _, _, atoms, weights, _ = self._labels(classes)
        own = (atoms == z[:, None])[..., None] * jax.nn.one_hot(classes, self.num_classes)[:, None]
        counts = collapsed.count_labels(z, classes, self.base_probs.shape)[atoms] - own
        base = jnp.maximum(self.base_probs[atoms], BASE_FLOOR)
        urns = urn_probability(self._positive_alpha, base, counts, counts.sum(2, keepdims=True))
        return (weights[..., None] * urns).sum(axis=1)

    @property
    def _positive_alpha(self) -> Array:
        return jnp.maximum(self.alpha, SMALLEST_ALPHA)

    def _labels(self, classes: Array) -> collapsed.Labels:
        rows, scores = self.observed.rows, self.log_likelihood
        likelihood = None if scores is None else jax.nn.softmax(scores)
        parts = rows, classes, *self.walk.rows(rows), likelihood
        return jax.tree.map(jnp.asarray, collapsed.Labels._make(parts))
