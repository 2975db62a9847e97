"""One fit, in one pass: data → base → γ, α → class offsets → B → sampler → `Fit`."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float

from nebc_bayes._messages import Message, Setting
from nebc_bayes.answers.record import Fit
from nebc_bayes.answers.rows import Rows
from nebc_bayes.answers.suspects import check_joint_labels
from nebc_bayes.bases.draws import with_offsets
from nebc_bayes.bases.held_out import GAMMA_PRIOR, check_labels, choose_smoothing
from nebc_bayes.bases.protocol import Base, Data
from nebc_bayes.graph.affinity import transition_matrix
from nebc_bayes.graph.build import Graph
from nebc_bayes.graph.truncation import TruncatedWalk, truncate
from nebc_bayes.posterior.problem import Problem
from nebc_bayes.posterior.result import Posterior
from nebc_bayes.posterior.solved import solved_posterior
from nebc_bayes.shares.matching import matching_tilts

WHOLE_WALK_LIMIT = 500  # rows; above it B is truncated unless max_atoms says otherwise
DEFAULT_ATOMS = 32


class Options(NamedTuple):
    """The estimator's parameters, checked."""

    base: Base
    base_name: str
    sampler: str
    alpha: float | None
    gamma: float | None
    proportions: Float[np.ndarray, " K"] | None
    max_atoms: int | str | None
    num_samples: int
    num_chains: int
    num_warmup: int | None
    seed: int
    progress: bool | None

    @property
    def given(self) -> tuple[str, ...]:
        return tuple(name for name in ("gamma", "alpha") if getattr(self, name) is not None)


def fit_given_base(data: Data, rows: Rows, options: Options) -> Fit:
    y, num_draws = rows.y, options.num_samples * options.num_chains
    base = options.base.fit(
        data, y, num_classes=len(rows.classes), num_draws=num_draws, seed=options.seed
    )

    transition = transition_matrix(data.graph.affinity)
    gamma, alpha = choose_smoothing(transition, y, base.held_out, options.gamma, options.alpha)
    check = check_labels(transition, y, base.held_out, base.held_out_without_graph, gamma, alpha)

    proportions = options.proportions
    offsets = None if proportions is None else matching_tilts(base.draws, proportions)

    walk, draws = _walk(data.graph, gamma, options.max_atoms), with_offsets(base.draws, offsets)
    problem = Problem(*walk, draws, y, rows.classes, data.graph.ordering)
    notes = base.approximations + _search_note(data.graph)
    posterior = replace(
        _posterior(problem, alpha, options), base_saw_labels=base.saw_labels, notes=notes
    )
    base = replace(base, held_out=None, held_out_without_graph=None)
    return Fit(rows, base, offsets, gamma, check, posterior, options.base_name, options.given)


def fit_jointly(data: Data, rows: Rows, options: Options) -> Fit:
    """The same pass, with the base's parameters and α left to the sampler."""
    from nebc_bayes.posterior import inference

    joint = Setting("sampler", "joint")
    if options.proportions is not None:
        known = Setting("class_proportions")
        raise ValueError(Message(known, " does not combine with ", joint, ". Drop one."))
    if not hasattr(options.base, "as_program"):
        bases = Setting("base", "graph_gp"), ", ", Setting("base", "logistic")
        raise ValueError(Message(joint, " needs ", *bases, " or a NumPyro function."))
    base = options.base.as_program(data)
    # Choosing γ from the labels would use them twice, which this sampler exists to avoid.
    gamma = GAMMA_PRIOR[0] if options.gamma is None else options.gamma
    posterior = inference.sample_joint_posterior(
        _walk(data.graph, gamma, options.max_atoms),
        base.draws.features,
        rows.y,
        base.draws.program,
        options.alpha,
        num_samples=options.num_samples,
        num_chains=options.num_chains,
        num_warmup=inference.NUTS_WARMUP if options.num_warmup is None else options.num_warmup,
        seed=options.seed,
        classes=rows.classes,
        progress=options.progress,
    )
    posterior = replace(posterior, notes=_search_note(data.graph))
    base, check = replace(base, draws=posterior.problem.base), check_joint_labels(posterior)
    return Fit(rows, base, None, gamma, check, posterior, options.base_name, options.given)


def _posterior(problem: Problem, alpha: float, options: Options) -> Posterior:
    if options.sampler == "rho_lambda":
        return replace(solved_posterior(problem, float(alpha), *options[-5:]), by_moments=True)
    from nebc_bayes.posterior.inference import sample_problem, warn_of_problems

    return warn_of_problems(sample_problem(problem, alpha, options.sampler, *options[-5:]))


def _walk(graph: Graph, gamma: float, limit: int | str | None) -> TruncatedWalk:
    size = graph.affinity.shape[0]
    if limit in (None, "auto") and size <= WHOLE_WALK_LIMIT:
        # At this size the inverse is ready long before `walk_matrix` has compiled.
        system = np.eye(size) - gamma * transition_matrix(graph.affinity).toarray()
        whole = np.maximum((1 - gamma) * np.linalg.inv(system), 0)
        return TruncatedWalk(sp.csr_array(whole), np.zeros(size))
    if limit is None:
        from nebc_bayes.graph.dense_walk import walk_matrix

        return TruncatedWalk(sp.csr_array(walk_matrix(graph.affinity, gamma)), np.zeros(size))
    atoms = DEFAULT_ATOMS if limit == "auto" else int(limit)
    return truncate(graph.affinity, gamma, atoms, graph.ordering)


def _search_note(graph: Graph) -> tuple[str, ...]:
    return ("The neighbours were found by an approximate search.",) if graph.approximate else ()
