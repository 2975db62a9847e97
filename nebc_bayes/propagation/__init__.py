"""The point-estimate methods of the two talks, as pure functions.

Labels `y` are class numbers from 0, with -1 for an unlabelled row. `W` is a dense or sparse matrix
of non-negative affinities, and its diagonal is ignored.
"""

from nebc_bayes.propagation.entropy import label_entropy
from nebc_bayes.propagation.harmonic import harmonic_function
from nebc_bayes.propagation.iteration import label_iterates, label_iteration
from nebc_bayes.propagation.length_scales import learn_length_scales
from nebc_bayes.propagation.parametric import parametric_em
from nebc_bayes.propagation.spectral import greens_function, heat_kernel, laplacian, normalized_cut

__all__ = [
    "greens_function",
    "harmonic_function",
    "heat_kernel",
    "label_entropy",
    "label_iterates",
    "label_iteration",
    "laplacian",
    "learn_length_scales",
    "normalized_cut",
    "parametric_em",
]
