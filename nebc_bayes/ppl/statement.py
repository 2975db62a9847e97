"""The dependent Dirichlet distribution as one statement of any NumPyro model.

What the statement does depends on who runs the model:

| `DDDGibbs`                      | it is interpreted there, with g* integrated out  |
| `Predictive`, or no labels      | it draws labels                                  |
| `log_likelihood` of Gibbs draws | it scores each label given the others            |
| NUTS, SVI and the rest          | it is the relaxed model                          |
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NoReturn, cast

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, ArrayLike, Bool, Float, Int
from numpyro.primitives import _PYRO_STACK, Messenger

from nebc_bayes._numerics import is_traced
from nebc_bayes._types import MatrixLike
from nebc_bayes.ddd.urn import Scalar
from nebc_bayes.ppl.models import relaxed_atoms
from nebc_bayes.ppl.statement_arguments import BaseLike, Statement
from nebc_bayes.ppl.urns import Urns
from nebc_bayes.ppl.walks import WalkLike, read_walk
from nebc_bayes.samplers.categorical import quantile_class

# From the statement's full name, with any scope, and its arguments, to the labels that it returns.
Interpreter = Callable[[str, Statement], Int[Array, " N"]]


def dependent_dirichlet(
    name: str,
    B: WalkLike,
    sigma: BaseLike,
    alpha: Scalar = 1.0,
    obs: MatrixLike | None = None,
    *,
    log_likelihood: Float[ArrayLike, "N K"] | None = None,
    labelled: Bool[ArrayLike, " N"] | None = None,
) -> Int[Array, " N"]:
    """State that the labels of N rows follow the dependent Dirichlet distribution:

        g*_j ~ Dirichlet(α σ_j),    z_i ~ Categorical(b_i),    y_i ~ Categorical(g*_{z_i})

    B, σ, α and `log_likelihood` may depend on any other sites. Sample the model with
    `DDDGibbs(NUTS(model))`. Under plain NUTS it is the relaxed model, which is far slower.

    Args:
        name: the site that records the labels of all N rows.
        B: (N, N) p(z_i = j): dense, sparse, a `truncated_walk` or a `walk_operator`.
        sigma: (N, K) the base's class probabilities. Or a function from row numbers to those rows
            of σ, with which a gradient costs as much as the labelled rows alone.
        alpha: how closely g* follows the base, from 0 to inf.
        obs: (N,) class numbers with -1 for an unlabelled row, or (N, K) counts of each row's
            labels. With neither this nor `log_likelihood`, all labels are drawn.
        log_likelihood: (N, K) log p(what was reported of row i | y_i = k), for uncertain labels.
        labelled: (N,) which rows of `log_likelihood` to use. The default is all rows of a JAX
            array, and those rows of a NumPy array that tell the classes apart.

    Returns:
        (N,) the labels. A row with several gives its commonest. Deterministic sites may
        use the result. What is observed of a label belongs in `log_likelihood` instead.

    >>> from numpyro import handlers
    >>> with handlers.seed(rng_seed=0):
    ...     print(dependent_dirichlet("y", np.eye(3), np.eye(3)))
    [0 1 2]
    """
    return state(Statement(name, read_walk(B), sigma, alpha, obs, log_likelihood, labelled))


def state(statement: Statement) -> Int[Array, " N"]:
    """Run a statement in the way that the handlers around it call for."""
    name = statement.name
    site = _ask_handlers(name, statement=statement)
    if site["cond_indep_stack"]:
        raise ValueError(
            f"{name!r} stands inside the plate {site['cond_indep_stack'][0].name!r}, but its rows "
            f"depend on one another. Move it out: it covers all N rows itself."
        )
    if "obs" in site:
        statement = replace(statement, obs=site["obs"])
    if "interpreter" in site:
        return site["interpreter"](statement)

    urns, cells = statement.read(), supplied(f"{name}_cells")
    unobserved = statement.obs is None and statement.log_likelihood is None
    if unobserved or numpyro.get_mask() is False:  # `Predictive` masks the whole model
        return _draw(name, urns, cells, site["kwargs"]["rng_key"])
    if cells is not None:
        score_each_label(name, urns, cells)
        return placeholder(urns)
    g_star = _relaxed_atoms(name, urns)
    _observe(name, urns, urns.walk.mix(urns.observed.rows, g_star))
    return placeholder(urns) if urns.is_known else cast(Array, _SummedOut(name))


class interpret(Messenger):
    """A handler that takes over every statement of a model.

    `obs` holds concrete labels by name, to stand in for ones that the model computes with JAX.
    """

    def __init__(
        self, fn: Callable, interpreter: Interpreter, obs: Mapping[str, MatrixLike] | None = None
    ) -> None:
        super().__init__(fn)
        self.interpreter, self.obs = interpreter, obs or {}

    def process_message(self, msg: dict) -> None:
        if "statement" not in msg:
            return
        name = msg["name"]
        if msg["scale"] is not None or isinstance(msg["fn"], dist.MaskedDistribution):
            raise ValueError(
                f"DDDGibbs cannot sample {name!r} under handlers.scale or handlers.mask, as the "
                f"labels' atoms would have no conditional to be drawn from. To leave a label out, "
                f"set it to -1."
            )
        if name in self.obs:
            msg["obs"] = self.obs[name]
        msg["interpreter"] = partial(self.interpreter, name)


def placeholder(urns: Urns) -> Int[Array, " N"]:
    """Return the labels if all are known, or else a stand-in on which no density may depend."""
    return jnp.asarray(
        urns.observed.classes if urns.is_known else np.zeros(urns.walk.size, "int32")
    )


def supplied(name: str) -> Array | None:
    """Return the value that a handler holds for this name, such as a posterior draw."""
    return _ask_handlers(name)["value"]


def score_each_label(name: str, urns: Urns, cells: Int[Array, " L"], blur: Scalar = 0.0) -> None:
    """Observe each label given the others. These terms serve leave-one-out, and are no density.

    `blur` is added to each label's log odds, or for an uncertain label to its log-likelihood.
    """
    _require_same_labels(name, urns, cells)
    if len(cells):
        _observe(name, urns, urns.leave_one_out(*jnp.divmod(cells, urns.num_classes)), blur)


def _ask_handlers(name: str, **more: object) -> dict:
    """Show the handlers a sample site and return what they make of it, leaving none in a trace."""
    message = {
        "type": "sample",
        "name": name,
        "fn": dist.Poisson(1.0, validate_args=False),  # nothing initialises or enumerates this
        "args": (),
        "kwargs": {"rng_key": None, "sample_shape": ()},
        "value": None,
        "scale": None,
        "is_observed": False,
        "intermediates": [],
        "cond_indep_stack": [],
        "infer": {},
        **more,
    }
    for handler in reversed(_PYRO_STACK):
        handler.process_message(message)
        if message["is_observed"]:  # by `condition`, whose value a later `substitute` would replace
            message.setdefault("obs", message["value"])
        if message.get("stop"):
            break
    return message


def _draw(name: str, urns: Urns, cells: Array | None, key: Array | None) -> Int[Array, " N"]:
    """Draw labels given whatever is known of the atoms: Gibbs draws, NUTS draws, or nothing."""
    if key is None:  # the site had a value, such as a posterior draw, so `seed` gave it no key
        key = _ask_handlers(f"{name}_key")["kwargs"]["rng_key"]
    if key is None:
        raise ValueError(
            f"{name!r} has labels to draw and no random key to draw them with. Run the model under "
            f"Predictive, handlers.seed or DDDGibbs, or pass obs."
        )
    classes = jnp.asarray(urns.observed.classes)
    if cells is not None:
        held = jnp.divmod(jnp.asarray(cells, jnp.int32), urns.num_classes)
        drawn = urns.draw_next(key, *held)
        if urns.log_likelihood is not None:
            _require_same_labels(name, urns, cells)
            classes = held[1]
    elif supplied(f"{name}_g_star_gamma") is not None:
        g = urns.walk.mix(np.arange(urns.walk.size), _relaxed_atoms(name, urns))
        if urns.log_likelihood is not None:
            rows = urns.observed.rows
            g = g.at[rows].set(jax.nn.softmax(_log(g[rows]) + urns.log_likelihood))
        drawn = quantile_class(g, jax.random.uniform(key, (len(g),)))
    else:
        drawn = urns.draw_next(key, classes[:0], classes[:0])
    return jnp.asarray(numpyro.deterministic(name, urns.keep_given(drawn, classes)))


def _relaxed_atoms(name: str, urns: Urns) -> Float[Array, "N K"]:
    if not is_traced(urns.alpha) and urns.alpha == 0:
        raise ValueError("The relaxed model is not continuous at alpha=0. Use DDDGibbs there.")
    with numpyro.plate(f"{name}_atoms", urns.walk.size):
        g_star = relaxed_atoms(urns.alpha, urns.base_probs, f"{name}_g_star")
    numpyro.deterministic(f"{name}_g", urns.walk.mix(np.arange(urns.walk.size), g_star))
    return g_star


def _observe(name: str, urns: Urns, probs: Float[Array, "L K"], blur: Scalar = 0.0) -> None:
    if not len(probs):
        return
    site, classes = f"{name}_observed", urns.observed.classes
    with numpyro.plate(f"{name}_label", len(probs)):
        if urns.log_likelihood is not None:
            numpyro.factor(site, jax.nn.logsumexp(_log(probs) + urns.log_likelihood, axis=1) + blur)
        else:
            own = jax.nn.one_hot(classes, urns.num_classes, axis=0)
            labels = dist.Categorical(logits=_log(probs) + (blur * own).T).mask(classes >= 0)
            numpyro.sample(site, labels, obs=jnp.maximum(classes, 0))


def _log(probs: Array) -> Array:
    return jnp.log(jnp.maximum(probs, jnp.finfo(probs.dtype).tiny))


def _require_same_labels(name: str, urns: Urns, cells: Array) -> None:
    if jnp.shape(cells) != urns.observed.rows.shape:
        raise ValueError(
            f"The draws of {name}_cells place {jnp.size(cells)} labels, but {name!r} now lists "
            f"{len(urns.observed.rows)}. Pass the labels that were sampled with, as a NumPy array."
        )


class _SummedOut:
    """What the relaxed model returns for labels that it never draws. Any use says so."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError(
            f"The relaxed model sums the labels {self._name!r} out, so the rest of the model "
            f"cannot use them. Sample with DDDGibbs(NUTS(model))."
        )

    def __getattr__(self, attribute: str) -> NoReturn:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        self._refuse()

    __array__ = __jax_array__ = __getitem__ = __iter__ = __index__ = __bool__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _refuse
