"""What a base classifier σ is given, and what it gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int

from nebc_bayes._types import Matrix, MatrixLike
from nebc_bayes.bases.draws import FLOOR, BaseDraws, TabulatedBase, base_moments
from nebc_bayes.bases.softmax import Normal
from nebc_bayes.graph.build import Attachment, Graph
from nebc_bayes.graph.spectrum import Spectrum
from nebc_bayes.observations.record import Observations

# (rows, atoms) -> (pairs, K): σ at each atom, had the row beside it no label. An atom is a row in
# its role as the end of a walk, where it holds a distribution over the classes.
HeldOut = Callable[[Int[np.ndarray, " pairs"], Int[np.ndarray, " pairs"]], np.ndarray]


class Data(NamedTuple):
    """All rows of a fit, labelled or not."""

    X: Matrix  # as float64
    given: MatrixLike  # X as the user gave it
    points: Matrix | None  # X / length_scales; None if X is an affinity matrix
    prior_proba: Float[np.ndarray, "N K"] | None
    vector_columns: Mapping[str, slice]  # blocks of X that are compared by cosine
    graph: Graph
    observed: Observations
    groups: Int[np.ndarray, " N"] | None = None  # given or detected, and each held out whole

    def spectrum(self, count: int) -> Spectrum:
        return self.graph.spectrum(count)


class NewRows(NamedTuple):
    """Rows to predict, in the same forms, and how each joins the graph."""

    X: Matrix
    given: MatrixLike
    points: Matrix | None
    attachment: Attachment
    prior_proba: Float[np.ndarray, "n K"] | None = None
    votes: sp.csr_array | None = None  # as `Votes.said`, with the fitted sources' numbers
    batch: Int[np.ndarray, " n"] | None = None  # by the fitted batches' numbers


# The prior on the power of a base that is its own only expert: about 1, to within 0.4.
_OWN_POWER = Normal(np.ones(1), np.array([[0.4**-2]]))


class Panel(NamedTuple):
    """A base as the label model sees it: experts whose scores are log probabilities."""

    scores: Callable[[np.ndarray], Float[np.ndarray, "E rows K"]]
    held_out: Callable[[np.ndarray, np.ndarray], Float[np.ndarray, "E pairs K"]]  # as `HeldOut`
    prior: Normal  # of the experts' weights
    prior_is_fitted: bool = False
    gain: float = 1.0  # on the logits, to undo the softening by the experts' own deviations
    checked: float = 1.0  # Under 1, so few labels check a source that its own shares are assumed.
    seen: np.ndarray | slice = slice(None)  # the classes that a label or a vote names


@dataclass(frozen=True, kw_only=True, eq=False)
class FittedBase:
    """Draws of σ on the fitted rows. A subclass adds the fields that carry σ to new rows.

    Storage writes every field. The held-out functions serve the fit, which then drops them.
    """

    draws: BaseDraws
    saw_labels: bool = True
    takes_offsets: bool = True  # under label_design="auto", if it saw the labels
    held_out: HeldOut | None = None  # None if the base cannot do without a label
    held_out_without_graph: HeldOut | None = None  # None if the base makes no use of the graph
    panel: Panel | None = None  # None if the base is its own only expert
    settings: dict[str, float] = field(default_factory=dict)
    expert_weights: dict[str, float] = field(default_factory=dict)
    approximations: tuple[str, ...] = ()

    def extend(self, new_rows: NewRows) -> BaseDraws:
        """Return σ on new rows: by default their neighbours', or the uniform one without any."""
        step = new_rows.attachment.transition
        touched = np.unique(step.indices)
        near, step = self.draws.at(np.arange(self.draws.num_draws), touched), step[:, touched]
        probs = np.array([step @ draw.T for draw in near])
        probs[:, np.diff(step.indptr) == 0] = 1 / probs.shape[2]
        return TabulatedBase(probs)

    def describe(self) -> dict[str, float]:
        return self.settings

    def as_panel(self) -> Panel:
        def scores(rows: np.ndarray) -> np.ndarray:
            return np.log(np.maximum(base_moments(self.draws.on_rows(rows)).mean, FLOOR))[None]

        def held_out(rows: np.ndarray, atoms: np.ndarray) -> np.ndarray:
            assert self.held_out is not None
            return np.log(np.maximum(self.held_out(rows, atoms), FLOOR))[None]

        return self.panel or Panel(scores, held_out, _OWN_POWER)


class Base(Protocol):
    """A base classifier of your own, for `DDDClassifier(base=...)`. It needs only `fit`.

    `data.X` holds all N rows as numbers, and `data.given` as they were given. `data.graph.affinity`
    is W, and `data.spectrum(count)` has the `values` and `vectors` of the graph's lowest modes.
    `y` holds class numbers, and -1 for an unlabelled row. `fit` returns any object with `draws`,
    and with as many of the rest as it can do better than the default:

    - `draws`: σ as an array of shape (draws, N, K), or (N, K).
    - `extend(new_rows)`: the same for the rows `new_rows.X`. Default: their neighbours' σ.
    - `saw_labels`: whether σ depends on y. Default: True.
    - `held_out(rows, atoms)`: (pairs, K) σ at each row of `atoms`, had the row beside it in `rows`
      no label. Default, and wherever rows come in groups: five more fits, each without a fifth of
      the labels.
    - `describe()`: named numbers for `summary()` and `base_settings_`. Default: none.
    """

    def fit(
        self, data: Data, y: Int[np.ndarray, " N"], *, num_classes: int, num_draws: int, seed: int
    ) -> FittedBase:
        """Return about `num_draws` draws of σ on the `data`, or one if the base is certain."""
        ...
