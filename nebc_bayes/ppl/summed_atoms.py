"""A statement whose rows have many labels. It keeps g* and sums z out, whatever the counts.

Given the labels' atoms, α and γ could hardly move. So the inner kernel moves g* along with them, in
coordinates that follow the counts: each atom is a transform of near-normal numbers to about
Dirichlet(α σ_j + m_j), where m_j are the labels that a rough fit puts on it. The fit changes with B
as g* must, if it is to keep explaining the counts. It affects the mixing, and never the posterior.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, Float, Int

from nebc_bayes._numerics import is_traced
from nebc_bayes.ppl.log_dirichlet import log_gamma_density
from nebc_bayes.ppl.urns import Assignment, Urns
from nebc_bayes.samplers import counts
from nebc_bayes.samplers.categorical import quantile_class

POSITION = "_position"  # ends the name of the site that the inner kernel moves
_FITTING_STEPS, _OVERSHOOT = 4, 1.6
_WORTH, _FEW = 0.2, 20.0  # of what a row says of its atom; with less, the prior's coordinates win
_LOGISTIC = 1.6  # the slope at which a logistic law is about standard normal


@dataclass(frozen=True, kw_only=True)
class SummedAtoms(Urns):
    """`observed` has each row's commonest label alone, and a state holds log g*."""

    name: str
    table: counts.Table

    @property
    def is_known(self) -> bool:
        return False

    def start(self) -> Assignment:
        return self._state(counts.start(self.table, self._prior))

    def log_density(self, assignment: Assignment) -> Array:
        log_atoms, density = self._atoms(assignment)
        return density + counts.log_likelihood(self.table, jnp.exp(log_atoms))

    def sweep(self, key: Array, assignment: Assignment) -> Assignment:
        log_atoms = self._atoms(assignment)[0]
        if self._alpha_is(0):  # the atoms are corners, which no gradient moves
            log_atoms = counts.sweep(key, log_atoms, self.table, self._prior)
        return self._state(log_atoms)

    def draw_next(self, key: Array, assignment: Assignment) -> Int[Array, " N"]:
        atom_key, class_key = jax.random.split(key)
        probs = self.atom_mean(assignment)[self.walk.draw_atoms(atom_key)]
        return quantile_class(probs, jax.random.uniform(class_key, (len(probs),)))

    def atom_mean(self, assignment: Assignment) -> Float[Array, "N K"]:
        return jnp.exp(assignment.log_atoms)

    def log_joint(self, assignment: Assignment) -> Array:
        return counts.log_likelihood(self.table, self.atom_mean(assignment))

    def _state(self, log_atoms: Array) -> Assignment:
        return Assignment(None, jnp.asarray(self.observed.classes), None, log_atoms)

    def _alpha_is(self, limit: float) -> bool:
        return not is_traced(self.alpha) and bool(self.alpha == limit)

    @property
    def _prior(self) -> Float[Array, "N K"]:
        return counts.concentration(self.base_probs, self.alpha)

    def _atoms(self, held: Assignment) -> tuple[Float[Array, "N K"], Array | float]:
        """Return log g*, and what its prior adds to the density."""
        prior = self._prior
        alpha = prior.sum(axis=1, keepdims=True)
        log_base = jnp.log(prior / alpha)
        if self._alpha_is(np.inf):
            return log_base, 0.0
        if self._alpha_is(0):
            return held.log_atoms, (self.atom_mean(held) * log_base).sum()
        normal = dist.Normal().expand(prior.shape).to_event()
        position = numpyro.sample(self.name + POSITION, normal)
        # This is `sample_log_dirichlet`, with one number in place of its two.
        worth = prior + self._fitted_labels()
        spread, tail = jax.lax.rsqrt(worth + 1), jax.nn.log_sigmoid(_LOGISTIC * position)
        log_gamma = jnp.log1p(worth) + spread * position + tail / worth
        slope = spread - _LOGISTIC * jnp.expm1(tail) / worth
        # The gamma variables' sum is a spare coordinate, which may be given any law.
        log_sum, total = jax.nn.logsumexp(log_gamma, 1, keepdims=True), worth.sum(1, keepdims=True)
        spare = log_gamma_density(total, log_sum - jnp.log(total))
        atoms = log_gamma_density(prior, log_gamma - log_sum - log_base) + jnp.log(slope)
        density = atoms.sum() + (spare - log_gamma_density(alpha, 0.0)).sum()
        return log_gamma - log_sum, density + (position**2).sum() / 2

    def _fitted_labels(self) -> Float[Array, "N K"]:
        """Undo B's blur of the rows' shares roughly, and weigh each by what it says of its atom."""
        table, rows = self.table, self.observed.rows
        shares = (table.y + 0.5) / (table.y + 0.5).sum(axis=1, keepdims=True)
        fit = shares
        for _ in range(_FITTING_STEPS):
            blurred = counts.mix(table, self.base_probs.at[rows].set(fit))
            fit *= jnp.clip(shares / jnp.maximum(blurred, 1e-9), 0.1, 10) ** _OVERSHOOT
        own = (table.weights * (table.atoms == rows[:, None])).sum(axis=1, keepdims=True)
        told = _WORTH * own**2 * table.y.sum(axis=1, keepdims=True)
        labels = told * told**2 / (told**2 + _FEW**2) * fit / fit.sum(axis=1, keepdims=True)
        return jnp.zeros_like(self.base_probs).at[rows].set(labels)
