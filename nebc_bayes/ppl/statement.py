"""The dependent Dirichlet distribution as one statement of any NumPyro model.

What the statement does depends on who runs the model:

| `DDDGibbs`                      | it is interpreted there, with g* integrated out  |
| `Predictive`, or no labels      | it draws labels                                  |
| `log_likelihood` of Gibbs draws | it scores each label given the others            |
| NUTS and the rest               | it is the relaxed model                          |
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn, cast

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, ArrayLike, Bool, Float, Int
from numpyro.primitives import Messenger

from nebc_bayes._messages import warn
from nebc_bayes._numerics import is_traced
from nebc_bayes._types import MatrixLike
from nebc_bayes.ddd.observed import listed
from nebc_bayes.ddd.urn import Scalar
from nebc_bayes.ppl.handlers import DependentDirichlet, Question, ask, supplied, when
from nebc_bayes.ppl.models import floored_log, relaxed_atoms
from nebc_bayes.ppl.statement_arguments import BaseLike, Statement
from nebc_bayes.ppl.urns import Assignment, Urns
from nebc_bayes.ppl.walks import WalkLike, read_walk
from nebc_bayes.samplers.categorical import quantile_class
from nebc_bayes.samplers.counts import score_rows

_SAME_ROWS = 1e-4  # the difference between two fingerprints that rounding can explain
_STALE = (
    "B or sigma is not the one that these draws were made with, so the rows are taken to be new, "
    "and their atoms are drawn afresh. To ask for that, pass the draws of your own sites alone."
)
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
    total_count: Int[ArrayLike, " N"] | None = None,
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
            It may stand beside `obs`, which then gives the labels that are certain.
        labelled: (N,) which rows of `log_likelihood` to use. The default is all rows of a JAX
            array, and those rows of a NumPy array that tell the classes apart.
        total_count: (N,) how many labels of each row `Predictive` draws, as the (N, K) site
            `{name}_counts`. The default is the rows' totals, if `obs` holds counts.

    Returns:
        (N,) the labels. A row with several gives its commonest. Deterministic sites may
        use the result. What is observed of a label belongs in `log_likelihood` instead.

    >>> from numpyro import handlers
    >>> with handlers.seed(rng_seed=0):
    ...     print(dependent_dirichlet("y", np.eye(3), np.eye(3)))
    [0 1 2]
    """
    walk = read_walk(B)
    return state(Statement(name, walk, sigma, alpha, obs, log_likelihood, labelled, total_count))


def state(statement: Statement) -> Int[Array, " N"]:
    """Run a statement in the way that the handlers around it call for."""
    site = ask(statement.name, statement=statement)
    if "fresh" not in site:
        return _run(statement, site)
    # As at any site, `handlers.do` leaves the site as it was and changes what the model gets.
    _run(statement, site["fresh"])
    return jnp.asarray(site["value"])


def _run(statement: Statement, site: Question) -> Int[Array, " N"]:
    name = statement.name
    if site["cond_indep_stack"]:
        raise ValueError(
            f"{name!r} stands inside the plate {site['cond_indep_stack'][0].name!r}, but its rows "
            f"depend on one another. Move it out: it covers all N rows itself."
        )
    if "obs" in site:
        statement = replace(statement, obs=site["obs"])
    if "interpreter" in site:
        return site["interpreter"](statement)

    urns, key = statement.read(), ask(f"{name}_key")["kwargs"]["rng_key"]
    unobserved = statement.obs is None and statement.log_likelihood is None
    if unobserved or numpyro.get_mask() is False:  # `Predictive` masks the whole model
        return _draw(statement, urns, key, site.answer())
    if _gibbs_draw(name, urns) is not None:
        score_labels(statement, urns)
        return placeholder(urns)
    g_star = _relaxed_atoms(name, urns)
    _observe_relaxed(name, urns, g_star)
    if urns.is_known:
        return placeholder(urns)
    # NUTS gives a model no key, and so learns that it cannot use the labels.
    return cast(Array, _SummedOut(name)) if key is None else _draw_from(key, urns, g_star)[0]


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


def score_labels(statement: Statement, urns: Urns, by_row: bool = False, blur: float = 0.0) -> None:
    """Observe each label, or row, given the others. That serves leave-one-out, and is no density.

    `blur` is the spread of a noise on each label's log odds, which leaves E[1 / p] unchanged.
    """
    name, held = statement.name, _gibbs_draw(statement.name, urns)
    held = urns.start() if held is None else held  # ArviZ first runs the model without draws
    if not len(urns.observed.rows):
        return
    atom_key, noise_key = jax.random.split(_key_from(held, supplied(name)))
    if held.log_atoms is None:
        _require_same_labels(name, urns, held)
    if by_row and urns.counts is not None:
        table, g_star = statement.tabulate(urns.counts), urns.draw_atoms(atom_key, held)
        scores = score_rows(noise_key, table, g_star, urns.base_probs, urns.alpha)
        numpyro.factor(f"{name}_observed", scores)
        return
    if held.log_atoms is None:
        probs = urns.leave_one_out(held.atoms, held.classes)
    else:  # one label among many has little say in g
        codes = np.where(urns.counts.any(axis=1), urns.counts.argmax(axis=1), -1)  # type: ignore[union-attr]
        urns = replace(urns, observed=listed(codes, urns.counts))
        probs = urns.walk.mix(np.arange(len(codes)), jnp.exp(held.log_atoms))[urns.observed.rows]
    _observe(name, urns, probs, blur * jax.random.normal(noise_key, (len(probs),)) + blur**2 / 2)


def _key_from(*draw: object) -> Array:
    """Let a posterior draw seed the noise of its own scores, as ArviZ passes no key."""
    parts = jnp.concatenate([jnp.ravel(part) for part in jax.tree.leaves(draw)])
    bits = jax.lax.bitcast_convert_type(parts.astype(jnp.float32), jnp.uint32)
    bits ^= bits >> 16  # a small whole number has only zeros in its lower bits
    weights = jax.random.bits(jax.random.key(0), bits.shape, jnp.uint32)
    return jax.random.key((bits * weights).sum(dtype=jnp.uint32))


def _gibbs_draw(name: str, urns: Urns) -> Assignment | None:
    """Return the draw of `DDDGibbs` that a handler holds, if any."""
    if (log_atoms := supplied(f"{name}_log_g_star")) is not None:
        return Assignment(None, jnp.asarray(urns.observed.classes), None, log_atoms)
    if (cells := supplied(f"{name}_cells")) is None:
        return None
    return Assignment(*jnp.divmod(jnp.asarray(cells, jnp.int32), urns.num_classes), None)


def _draw(statement: Statement, urns: Urns, key: Array | None, given: Array | None) -> Array:
    """Draw labels, and any counts, from the atoms of a posterior draw or else from the prior."""
    name, predicts = statement.name, numpyro.get_mask() is False
    if key is None and given is None:
        raise ValueError(
            f"{name!r} has labels to draw and no random key to draw them with. Run the model under "
            f"Predictive, handlers.seed or DDDGibbs, or pass obs."
        )
    atom_key, key = jax.random.split(jax.random.key(0) if key is None else key)
    totals = _totals(statement, urns)
    g: Any
    if supplied(f"{name}_g_star_gamma") is not None:  # a draw of NUTS
        labels, g = _draw_from(key, urns, _relaxed_atoms(name, urns))
    else:
        labels, g = _draw_from_gibbs(key, name, urns, with_g=totals is not None)
    if totals is not None:
        counts = jax.random.multinomial(atom_key, totals.astype(float), g)
        numpyro.sample(f"{name}_counts", DependentDirichlet(counts.astype(int)), rng_key=key)
    if predicts:  # a sample site would take the posterior's labels, and not be returned
        return jnp.asarray(numpyro.deterministic(name, labels))
    return jnp.asarray(numpyro.sample(name, DependentDirichlet(labels), rng_key=key))


def _totals(statement: Statement, urns: Urns) -> Array | None:
    totals = statement.total_count
    if totals is None:
        obs: Any = statement.obs
        is_table = np.ndim(obs) == 2 and urns.log_likelihood is None
        return jnp.ravel(obs.sum(axis=1)) if is_table else None
    if np.shape(totals) not in ((), (urns.walk.size,)) or not (
        is_traced(totals) or np.all(np.equal(np.abs(totals) // 1, totals))
    ):
        raise ValueError(f"total_count must be a whole number from 0, or {urns.walk.size} of them.")
    return jnp.broadcast_to(
        np.asarray(totals) if isinstance(totals, list) else totals, urns.walk.size
    )


def _draw_from_gibbs(key: Array, name: str, urns: Urns, with_g: bool) -> tuple[Array, Array | None]:
    """Draw from the atoms that `DDDGibbs` left, unless they belong to other rows."""
    held, classes = _gibbs_draw(name, urns), jnp.asarray(urns.observed.classes)
    plain = Urns(urns.walk, urns.base_probs, urns.alpha, urns.observed, None)
    prior, stale = Assignment(classes[:0], classes[:0], None), jnp.array(False)
    if held is not None and np.shape(held.log_atoms) not in ((), urns.base_probs.shape):
        warn(_STALE)
        held = None
    if held is not None and (mark := supplied(f"{name}_fingerprint")) is not None:
        stale = when(jnp.abs(mark - urns.fingerprint()).max() > _SAME_ROWS, partial(warn, _STALE))
    if held is not None and urns.log_likelihood is not None:
        _require_same_labels(name, urns, held)
        classes = held.classes
    with_g |= held is not None and held.log_atoms is not None

    def draw(held: Assignment) -> tuple[Array, Array | None]:
        if not with_g:
            return plain.draw_next(key, held), None
        return _draw_from(jax.random.fold_in(key, 1), plain, plain.draw_atoms(key, held))

    drawn, g = jax.lax.cond(stale, lambda: draw(prior), lambda: draw(held)) if held else draw(prior)
    return urns.keep_given(drawn, classes), g


def _draw_from(key: Array, urns: Urns, g_star: Array) -> tuple[Int[Array, " N"], Array]:
    """Return a label for each row, given the atoms and what is known of it; and g."""
    probs = g = urns.walk.mix(np.arange(urns.walk.size), g_star)
    if urns.log_likelihood is not None:
        rows = urns.observed.rows
        probs = g.at[rows].set(jax.nn.softmax(floored_log(g[rows]) + urns.log_likelihood))
    drawn = quantile_class(probs, jax.random.uniform(key, (len(g),)))
    return urns.keep_given(drawn, jnp.asarray(urns.observed.classes)), g


def _observe_relaxed(name: str, urns: Urns, g_star: Array) -> None:
    if urns.counts is None:
        _observe(name, urns, urns.walk.mix(urns.observed.rows, g_star))
        return
    rows = np.unique(urns.observed.rows)
    counts, logits = urns.counts[rows], floored_log(urns.walk.mix(rows, g_star))
    with numpyro.plate(f"{name}_row", len(rows)):
        numpyro.sample(
            f"{name}_observed", dist.Multinomial(counts.sum(1), logits=logits), obs=counts
        )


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
            numpyro.factor(
                site, jax.nn.logsumexp(floored_log(probs) + urns.log_likelihood, axis=1) + blur
            )
        else:
            own = jax.nn.one_hot(classes, urns.num_classes, axis=0)
            labels = dist.Categorical(logits=floored_log(probs) + (blur * own).T).mask(classes >= 0)
            numpyro.sample(site, labels, obs=jnp.maximum(classes, 0))


def _require_same_labels(name: str, urns: Urns, held: Assignment) -> None:
    if jnp.shape(held.classes) != urns.observed.rows.shape:
        raise ValueError(
            f"The draws of {name}_cells place {jnp.size(held.classes)} labels, but {name!r} now "
            f"lists {len(urns.observed.rows)}. Pass the fitted labels, as a NumPy array."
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
