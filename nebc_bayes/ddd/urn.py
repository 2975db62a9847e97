"""The Pólya urn of one atom, equation (17), with its limits at α = 0 and α = ∞.

An atom is one of the distributions g*_j from which labels are drawn. The urn's functions use
operators only, so they serve NumPy and JAX arrays alike.
"""

from typing import TYPE_CHECKING, TypeAlias, TypeVar

import numpy as np
from jaxtyping import Float
from scipy.special import softmax

if TYPE_CHECKING:
    from jaxtyping import Array

Scalar: TypeAlias = "float | Array"  # a number, which may be traced
Values = TypeVar("Values", np.ndarray, "Array")

ALPHA_PRIOR = (1.0, 1.5)  # log-normal: the median, and the standard deviation of the logarithm
SMALLEST_ALPHA = 1e-15  # stands for 0 in a density: at 0 itself, mixed atoms would have none
BASE_FLOOR = 1e-12  # a label that the base rules out everywhere would leave nothing to sample

# Beyond these bounds the urn equals its limit to rounding, and the formulas need no special case.
_FINITE_ALPHAS = 1e-150, 1e150


def base_share(alpha: Scalar, total: Values) -> Values:
    """Return α / (α + n): the chance that a label comes from the base, on an atom that has n.

    The first label on an atom always does, even at α = 0.
    """
    xp = (total + alpha).__array_namespace__()
    limit = (total == 0) | (alpha == xp.inf)
    finite = xp.where(limit, 1, alpha)
    return xp.where(limit, 1, finite / (finite + total))


def urn_probability(alpha: Scalar, base_prob: Values, same_class: Values, total: Values) -> Values:
    """Return (α σ_jk + n_jk) / (α + n_j): the chance that an atom's next label is of class k."""
    return base_share(alpha, total) * base_prob + same_class / (alpha + total + (total == 0))


def finite_alpha(alpha: float) -> float:
    """Replace 0 and ∞ by float64 numbers at which a Dirichlet draw equals its limit."""
    return float(np.clip(alpha, *_FINITE_ALPHAS))


def draw_dirichlet(
    rng: np.random.Generator, concentration: Float[np.ndarray, "... K"]
) -> Float[np.ndarray, "... K"]:
    """Draw in logarithms, and with NumPy, whose gamma sampler is far faster than JAX's."""
    a = np.maximum(concentration, 1e-300, dtype=float)
    log_gamma = np.log(rng.standard_gamma(a + 1)) - rng.standard_exponential(a.shape) / a
    return softmax(log_gamma, axis=-1)
