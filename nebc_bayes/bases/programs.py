"""Bases written as NumPyro functions, whose parameters are sampled jointly with the labels."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, Float
from numpy.typing import ArrayLike
from numpyro import handlers
from sklearn.preprocessing import StandardScaler

from nebc_bayes._checks import check_base_probs
from nebc_bayes._types import Matrix
from nebc_bayes.bases.draws import ALL, RowChoice, on_device
from nebc_bayes.bases.experts.graph import graph_spectrum
from nebc_bayes.bases.graph_features import GraphFeatures, graph_features
from nebc_bayes.bases.pooled import PooledBase
from nebc_bayes.bases.protocol import Data, FittedBase, NewRows

Program = Callable[[Array, int], Array]  # (features, K) -> σ, as a NumPyro function
# Log-normal priors on the scale of each block's weights, in logits.
_CLUSTER_SCALE, _OTHER_SCALE, _SCALE_SD = 2.5, 0.7, 0.75


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ProgramBase:
    """σ = program(features, K), with draws of the program's NumPyro sites."""

    features: Float[np.ndarray, "N ..."]
    sites: dict[str, np.ndarray]
    program: Program = field(metadata={"static": True})
    num_classes: int = field(metadata={"static": True})

    @property
    def num_draws(self) -> int:
        return max(map(len, self.sites.values()), default=1)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.features), self.num_classes

    def draw(self, number: int | Array) -> Float[Array, "N K"]:
        values = {name: jnp.asarray(v)[number % self.num_draws] for name, v in self.sites.items()}
        return handlers.substitute(self.program, values)(self.features, self.num_classes)

    def at(self, numbers: np.ndarray, rows: RowChoice = ALL) -> Float[np.ndarray, "S K R"]:
        return np.array(list(map(on_device(self.on(self.features[rows])), numbers))).swapaxes(1, 2)

    def on_rows(self, rows: RowChoice) -> "ProgramBase":
        return self.on(self.features[rows])

    def on(self, features: np.ndarray) -> "ProgramBase":
        return replace(self, features=features)


def logistic_base(features: Float[Array, "N D"], num_classes: int) -> Float[Array, "N K"]:
    """Multinomial logistic regression, for features of about unit variance.

    scale ~ LogNormal(1, 0.7),  weights, intercept ~ Normal(0, 1),
    σ = softmax(scale × features @ weights / √D + intercept)
    """
    num_features = features.shape[1]
    scale = numpyro.sample("scale", dist.LogNormal(1.0, 0.7))
    weights = numpyro.sample(
        "weights", dist.Normal().expand((num_features, num_classes)).to_event()
    )
    intercept = numpyro.sample("intercept", dist.Normal().expand((num_classes,)).to_event())
    return jax.nn.softmax(scale * (features @ weights) / np.sqrt(num_features) + intercept)


@dataclass(frozen=True, kw_only=True, eq=False)
class FittedProgram(FittedBase):
    draws: ProgramBase
    center: np.ndarray | float
    scale: np.ndarray | float

    def extend(self, new_rows: NewRows) -> ProgramBase:
        X = new_rows.X if isinstance(new_rows.X, np.ndarray) else new_rows.X.toarray()
        return self.draws.on((X - self.center) / self.scale)


def unsampled(program: Program | None, X: Matrix, num_classes: int) -> FittedProgram:
    """Return a base whose sites are yet to be drawn. None is `logistic_base` on z-scores."""
    scaler = StandardScaler().fit(X)
    center, scale = (scaler.mean_, scaler.scale_) if program is None else (0.0, 1.0)
    draws = checked_program(program or logistic_base, (X - center) / scale, len(X), num_classes)
    return FittedProgram(draws=draws, saw_labels=False, center=center, scale=scale)


def checked_program(
    program: Program, features: ArrayLike, num_rows: int, num_classes: int
) -> ProgramBase:
    """Try a base on the features, and return it with no draws yet."""
    features = np.asarray(features, dtype=float)
    if features.shape[:1] != (num_rows,) or not np.isfinite(features).all():
        raise ValueError(
            f"features must be finite and have {num_rows} rows, as B does; got {features.shape}."
        )
    with jax.enable_x64(True):
        traced = handlers.trace(handlers.seed(program, 0))
        probs = np.asarray(traced(jnp.asarray(features), num_classes))
        sites = {name: site for name, site in traced.trace.items() if site["type"] == "sample"}
        if probs.shape != (num_rows, num_classes):
            raise ValueError(
                f"The base must return class probabilities of shape {(num_rows, num_classes)}, "
                f"got {probs.shape}."
            )
        check_base_probs(probs, num_rows)
        if (
            "alpha" in sites
            or not sites
            or any(s["fn"].support.is_discrete for s in sites.values())
        ):
            raise ValueError(
                "The base must sample at least one site, all continuous and none named 'alpha'. "
                "For a base with no parameters, use sample_posterior."
            )
        some = np.arange(num_rows)[:0:-2]
        try:
            again = handlers.replay(program, traced.trace)(jnp.asarray(features[some]), num_classes)
        except (TypeError, ValueError):
            again = None
    if np.shape(again) != probs[some].shape or not np.allclose(again, probs[some], atol=1e-6):
        raise ValueError(
            "The base must treat each row alone, because it is called on subsets of the rows. "
            "Standardise the features beforehand, and sample no parameter per row."
        )
    return ProgramBase(features, {}, program, num_classes)


@dataclass(frozen=True)
class BlockProgram:
    """Logistic regression on the graph features, with one log-normal scale for each block."""

    widths: tuple[int, ...]
    medians: tuple[float, ...]
    spreads: tuple[float, ...]  # of the logarithms

    def __call__(self, features: Float[Array, "N D"], num_classes: int) -> Float[Array, "N K"]:
        prior = dist.LogNormal(np.log(self.medians), np.array(self.spreads)).to_event()
        scales = jnp.repeat(numpyro.sample("scales", prior), np.array(self.widths))
        shape = sum(self.widths), num_classes
        weights = numpyro.sample("weights", dist.Normal().expand(shape).to_event())
        return jax.nn.softmax(features @ (scales[:, None] * weights))


@dataclass(frozen=True, kw_only=True, eq=False)
class FittedGraphGP(FittedBase):
    """A base that is linear in the graph features."""

    draws: PooledBase | ProgramBase
    features: GraphFeatures

    def extend(self, new_rows: NewRows) -> PooledBase | ProgramBase:
        return self.draws.on(self.features.of_new_rows(new_rows.attachment))


def graph_program(data: Data, y: np.ndarray, *, num_classes: int, **_: int) -> FittedGraphGP:
    features = graph_features(data.graph, graph_spectrum(data), num_classes)
    medians = [_CLUSTER_SCALE if name == "clusters" else _OTHER_SCALE for name in features.widths]
    spreads = np.full(len(medians), _SCALE_SD).tolist()
    program = BlockProgram(tuple(features.widths.values()), tuple(medians), tuple(spreads))
    draws = ProgramBase(features.values, {}, program, num_classes)
    return FittedGraphGP(draws=draws, saw_labels=False, features=features)
