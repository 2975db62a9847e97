"""One fit, in one pass: data → base → γ, α → B → class offsets → sampler → `Fit`."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from nebc_bayes._messages import Message, Setting
from nebc_bayes.answers.record import Fit
from nebc_bayes.answers.rows import Rows
from nebc_bayes.answers.suspects import check_joint_labels
from nebc_bayes.bases.draws import with_offsets
from nebc_bayes.bases.held_out import GAMMA_PRIOR, check_labels, choose_smoothing
from nebc_bayes.bases.protocol import Base, Data
from nebc_bayes.estimators.ddd_design import Allowance, Picking, allow_for, assumed_design
from nebc_bayes.graph.affinity import transition_matrix
from nebc_bayes.graph.build import Graph
from nebc_bayes.graph.sparse_walk import WHOLE, walk_of
from nebc_bayes.posterior.problem import Problem
from nebc_bayes.posterior.result import Posterior
from nebc_bayes.posterior.solved import solved_posterior
from nebc_bayes.shares.known import typical_offset, unlabelled_shares, with_offset
from nebc_bayes.shares.sources import sources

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
    picking: Picking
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
    y, num_draws, picking = rows.y, options.num_samples * options.num_chains, options.picking
    base = options.base.fit(
        data, y, num_classes=len(rows.classes), num_draws=num_draws, seed=options.seed
    )

    known, held_out, without_graph = None, base.held_out, base.held_out_without_graph
    if options.proportions is not None and (y < 0).any():
        known = unlabelled_shares(options.proportions, y, rows.classes, len(y))
        offset = typical_offset(base.draws, y, known)
        held_out, without_graph = with_offset(held_out, offset), with_offset(without_graph, offset)

    transition = transition_matrix(data.graph.affinity)
    gamma, alpha = choose_smoothing(transition, y, held_out, options.gamma, options.alpha)
    check = check_labels(transition, y, held_out, without_graph, gamma, alpha)
    atoms_kept = _atoms_kept(data.graph, options.max_atoms)
    walk = walk_of(data.graph, gamma, atoms_kept)

    allowance = Allowance(assumed_design(picking, rows, base.draws, walk.matrix, check))
    # A base that did not see the labels stays the exact model, unless the user asks otherwise.
    wanted = picking.is_stated or (base.saw_labels and base.takes_offsets)
    if (y < 0).any() and (known is not None or (wanted and picking.design is not None)):
        pull = sources(base.draws, walk.matrix, y, alpha)
        allowance = allow_for(
            allowance.design, picking, known, pull, rows, check, num_draws, options.seed
        )
    design, offsets, labels, notes = allowance

    draws = with_offsets(base.draws, offsets)
    posterior = replace(
        _posterior(Problem(*walk, draws, y, rows.classes, data.graph.ordering), alpha, options),
        base_saw_labels=base.saw_labels,
        notes=base.approximations + notes + _search_note(data.graph),
        held_out=labels,
    )
    base = replace(base, held_out=None, held_out_without_graph=None)
    name, given = options.base_name, options.given
    return Fit(rows, base, offsets, gamma, check, posterior, name, given, design, atoms_kept)


def fit_jointly(data: Data, rows: Rows, options: Options) -> Fit:
    """The same pass, with the base's parameters and α left to the sampler."""
    from nebc_bayes.posterior.inference import NUTS_WARMUP
    from nebc_bayes.posterior.joint import sample_joint_posterior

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
    walk = walk_of(data.graph, gamma, _atoms_kept(data.graph, options.max_atoms))
    posterior = sample_joint_posterior(
        walk,
        base.draws.features,
        rows.y,
        base.draws.program,
        options.alpha,
        num_samples=options.num_samples,
        num_chains=options.num_chains,
        num_warmup=NUTS_WARMUP if options.num_warmup is None else options.num_warmup,
        seed=options.seed,
        classes=rows.classes,
        progress=options.progress,
    )
    posterior = replace(posterior, notes=_search_note(data.graph))
    base, check = replace(base, draws=posterior.problem.base), check_joint_labels(posterior)
    design = assumed_design(options.picking, rows, base.draws, walk.matrix, check)
    name, given = options.base_name, options.given
    return Fit(rows, base, None, gamma, check, posterior, name, given, design=design)


def _posterior(problem: Problem, alpha: float, options: Options) -> Posterior:
    if options.sampler == "rho_lambda":
        return replace(solved_posterior(problem, float(alpha), *options[-5:]), by_moments=True)
    from nebc_bayes.posterior.inference import sample_problem, warn_of_problems

    return warn_of_problems(sample_problem(problem, alpha, options.sampler, *options[-5:]))


def _atoms_kept(graph: Graph, limit: int | str | None) -> int:
    if limit == "auto":
        return WHOLE if graph.affinity.shape[0] <= WHOLE_WALK_LIMIT else DEFAULT_ATOMS
    return WHOLE if limit is None else int(limit)


def _search_note(graph: Graph) -> tuple[str, ...]:
    if graph.geometry is None or not graph.approximate:
        return ()
    recall = f"On a sample it found {graph.geometry.recall:.0%} of the true ones."
    return (f"The neighbours were found by an approximate search. {recall}",)
