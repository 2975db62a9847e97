"""The Pólya urn of one atom, equation (17), with its limits at α = 0 and α = ∞.

These functions use operators only, so they serve NumPy and JAX arrays alike.
"""

from typing import Any

BASE_FLOOR = 1e-12  # a label that the base rules out everywhere would leave nothing to sample

# Beyond these bounds the urn equals its limit to rounding, and the formulas need no special case.
_SMALLEST_ALPHA, _LARGEST_ALPHA = 1e-150, 1e150


def base_share(alpha: Any, total: Any) -> Any:
    """Return α / (α + n): the chance that a label comes from the base, on an atom that has n.

    The first label on an atom always does, even at α = 0.
    """
    xp = (total + alpha).__array_namespace__()
    limit = (total == 0) | (alpha == xp.inf)
    finite = xp.where(limit, 1, alpha)
    return xp.where(limit, 1, finite / (finite + total))


def urn_probability(alpha: Any, base_prob: Any, same_class: Any, total: Any) -> Any:
    """Return (α σ_jk + n_jk) / (α + n_j): the chance that an atom's next label is of class k."""
    return base_share(alpha, total) * base_prob + same_class / (alpha + total + (total == 0))


def finite_alpha(alpha: float) -> float:
    """Replace 0 and ∞ by float64 numbers at which a Dirichlet draw equals its limit."""
    return min(max(alpha, _SMALLEST_ALPHA), _LARGEST_ALPHA)
