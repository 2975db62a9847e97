"""One fit, in one pass: data → base → γ, α → B → label model → sampler → `Fit`."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import logsumexp

from nebc_bayes._messages import Message, Setting
from nebc_bayes.bases.draws import BaseDraws, tilted
from nebc_bayes.bases.held_out import (
    GAMMA_PRIOR,
    Checker,
    LabelCheck,
    checkable_labels,
    choose_smoothing,
)
from nebc_bayes.bases.protocol import Base, Data, FittedBase
from nebc_bayes.calibration.design import Design
from nebc_bayes.calibration.groups import Groups, find_groups
from nebc_bayes.calibration.known import typical_offset, unlabelled_shares, with_offset
from nebc_bayes.calibration.wrong_labels import with_rate
from nebc_bayes.graph.affinity import transition_matrix
from nebc_bayes.graph.build import Graph
from nebc_bayes.graph.sparse_walk import WHOLE, walk_of
from nebc_bayes.graph.truncation import TruncatedWalk
from nebc_bayes.inference.allowance import Allowance, Picking, allow_for, assumed_design
from nebc_bayes.inference.anchors import (
    ATOMS_KEPT,
    Anchors,
    choose_anchors,
    counts_to_try,
    place_anchors,
)
from nebc_bayes.inference.automatic import check_rho_lambda
from nebc_bayes.inference.count_smoothing import smoothing_of_counts
from nebc_bayes.inference.fit import Fit
from nebc_bayes.inference.likelihood import pointwise_log_likelihood
from nebc_bayes.inference.problem import Problem
from nebc_bayes.inference.rows import Rows
from nebc_bayes.inference.sample import Sample
from nebc_bayes.inference.solved import solved_posterior
from nebc_bayes.samplers.schedule import Schedule

WHOLE_WALK_LIMIT = 500  # rows; above it B is truncated unless max_atoms says otherwise
DEFAULT_ATOMS = 32
_UNCHECKED = LabelCheck(np.zeros(0, int), np.zeros(0), None)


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
    schedule: Schedule
    anchors: int | str | None = None

    @property
    def given(self) -> tuple[str, ...]:
        names = "gamma", "alpha", "anchors"
        return tuple(name for name in names if getattr(self, name) not in (None, "auto"))


class Walk(NamedTuple):
    """B, and what `Fit` records of it."""

    truncated: TruncatedWalk
    gamma: float
    atoms_kept: int | None = None
    anchors: Anchors | None = None

    def problem(self, draws: BaseDraws, rows: Rows, counts: np.ndarray | None = None) -> Problem:
        base = self.anchors.base(draws) if self.anchors else draws
        return Problem(*self.truncated, base, rows.y, rows.classes, rows.graph.ordering, counts)


def fit_given_base(data: Data, rows: Rows, options: Options) -> Fit:
    picking, schedule, size = options.picking, options.schedule, len(rows.classes)
    groups = find_groups(rows.y, data.graph, data.groups)
    y, data = groups.y, data._replace(groups=groups.of_row)
    base = options.base.fit(
        data, y, num_classes=size, num_draws=schedule.num_draws, seed=schedule.seed
    )

    known, held_out, without_graph = None, base.held_out, base.held_out_without_graph
    if options.proportions is not None and (rows.y < 0).any():
        known = unlabelled_shares(options.proportions, rows.y, rows.classes, len(y))
        offset = typical_offset(base.draws, rows.y, known)
        held_out, without_graph = (f and with_offset(f, offset) for f in (held_out, without_graph))

    transition = transition_matrix(data.graph.affinity)
    # A walk would give a row the votes of its neighbours.
    gamma = 0.0 if options.gamma is None and data.votes is not None else options.gamma
    smoothing = choose_smoothing(transition, y, held_out, gamma, options.alpha, groups.of_row)
    anchors, checker = None, Checker.of(transition, y, groups.of_row, smoothing)
    if options.anchors is not None:
        optional = options.anchors == "auto"
        judges = 0 if held_out is None or (rows.y >= 0).all() else len(checker.rows)
        counts = counts_to_try(len(y), judges, size) if optional else [options.anchors]
        candidates = (_anchors(data.graph, count, options) for count in counts)
        learn_alpha = options.alpha is None
        anchors, checker = choose_anchors(candidates, checker, held_out, learn_alpha, optional)
    check = with_rate(checker.check(held_out, without_graph), y, size)
    if data.votes is not None:  # the graph is among the experts that they teach, and not set apart
        check = check._replace(graph_gain=None)
    del transition
    walk = _walk(data.graph, smoothing.gamma, anchors, options)
    problem = walk._replace(anchors=None).problem(base.draws, rows)

    design = assumed_design(picking, rows, groups, problem, check)
    allowance = Allowance(design._replace(offsets="none"))
    # A base that did not see the labels stays the exact model, unless the user asks otherwise.
    wanted = picking.is_stated or (base.saw_labels and base.takes_offsets)
    if (rows.y < 0).any() and (known is not None or (wanted and picking.design is not None)):
        allowance = allow_for(
            design, picking, known, base, problem, rows, groups, checker, check, schedule
        )
    # The held-out functions hold every expert's features, a third of a large fit's memory.
    base = replace(base, held_out=None, held_out_without_graph=None, panel=None)
    del held_out, without_graph
    problem = walk.problem(tilted(base.draws, allowance.tilt), rows)
    posterior = _posterior(problem, checker.alpha, options)
    return _record(rows, base, walk, check, allowance, posterior, options)


def fit_counts(data: Data, rows: Rows, options: Options) -> Fit:
    """The same pass where rows have several labels, which need no label model."""
    counts, schedule = data.counts, options.schedule
    assert counts is not None
    sizes = {"num_classes": len(rows.classes), "num_draws": schedule.num_draws}
    base = options.base.fit(data, rows.y, **sizes, seed=schedule.seed)
    held_out = base.held_out or (lambda _, atoms: base.draws.at(np.zeros(1, int), atoms)[0].T)
    transition = transition_matrix(data.graph.affinity)
    gamma, alpha = smoothing_of_counts(transition, counts, held_out, options.gamma, options.alpha)
    walk = _walk(data.graph, gamma, None, options)
    posterior = _posterior(walk.problem(base.draws, rows, counts), alpha, options)
    base, allowance = replace(base, held_out=None), Allowance(Design(offsets="counts"))
    return _record(rows, base, walk, _UNCHECKED, allowance, posterior, options)


def fit_jointly(data: Data, rows: Rows, options: Options) -> Fit:
    """The same pass, with the base's parameters and α left to the sampler."""
    from nebc_bayes.inference.joint_sampling import sample_jointly
    from nebc_bayes.inference.sampling import NUTS_WARMUP

    joint = Setting("sampler", "joint")
    for name, value in {"class_proportions": options.proportions, "groups": data.groups}.items():
        if value is not None:
            raise ValueError(
                Message(Setting(name), " does not combine with ", joint, ". Drop one.")
            )
    if not hasattr(options.base, "as_program"):
        bases = Setting("base", "graph_gp"), ", ", Setting("base", "logistic")
        raise ValueError(Message(joint, " needs ", *bases, " or a NumPyro function."))
    base = options.base.as_program(data)
    # Choosing γ from the labels would use them twice, which this sampler exists to avoid.
    gamma = GAMMA_PRIOR[0] if options.gamma is None else options.gamma
    walk = _walk(data.graph, gamma, None, options)
    posterior = sample_jointly(
        walk.truncated,
        base.draws.features,
        rows.y if data.counts is None else data.counts,
        base.draws.program,
        options.alpha,
        options.schedule.warmed(NUTS_WARMUP),
        rows.classes,
    )
    # The sampler's copy of B differs in its last digits from the one that `load` derives.
    posterior = replace(posterior, problem=posterior.problem._replace(walk=walk.truncated.matrix))
    base, check = replace(base, draws=posterior.problem.base), _check_joint_labels(posterior)
    design = assumed_design(options.picking, rows, Groups(rows.y, None), posterior.problem, check)
    allowance = Allowance(design._replace(offsets="none"))
    return _record(rows, base, walk, check, allowance, posterior, options)


def _record(
    rows: Rows,
    base: FittedBase,
    walk: Walk,
    check: LabelCheck,
    allowance: Allowance,
    posterior: Sample,
    options: Options,
) -> Fit:
    design, tilt, labels, notes = allowance
    notes = base.approximations + notes + _search_note(rows.graph)
    posterior = replace(posterior, base_saw_labels=base.saw_labels, notes=notes, held_out=labels)
    fit = Fit(rows, base, tilt, walk.gamma, check, posterior, options.base_name, options.given)
    anchors = walk.anchors.rows if walk.anchors else None
    return replace(fit, design=design, atoms_kept=walk.atoms_kept, anchors=anchors)


def _posterior(problem: Problem, alpha: float, options: Options) -> Sample:
    """Answer in NumPy where that will do. The sweeps then wait for a joint question."""
    sampler, alpha, quick, choice = options.sampler, float(alpha), None, ""
    if sampler == "rho_lambda" and problem.counts is None:
        quick = solved_posterior(problem, alpha, options.schedule)
    elif sampler == "auto" and problem.counts is None:
        (quick, choice), sampler = check_rho_lambda(problem, alpha, options.schedule), "collapsed"
    if quick is not None:
        # The totals' closed form leaves out which anchor each label lies on.
        by_row = bool(problem.walk.diagonal().all())
        return replace(quick, by_moments=True, totals_by_moments=by_row, choice=choice)
    from nebc_bayes.inference.sampling import sample_problem

    sample = sample_problem(problem, alpha, sampler, options.schedule).warn_of_problems()
    return replace(sample, choice=choice or sample.choice)


def _anchors(graph: Graph, count: Any, options: Options) -> Anchors:
    kept = ATOMS_KEPT if options.max_atoms == "auto" else _atoms_kept(graph, options.max_atoms)
    return place_anchors(graph, count, kept, options.schedule.seed)


def _walk(graph: Graph, gamma: float, anchors: Anchors | None, options: Options) -> Walk:
    if anchors is None and "anchors" in options.given:
        anchors = _anchors(graph, options.anchors, options)
    if anchors:
        return Walk(anchors.walk, 1.0, anchors=anchors)
    kept = _atoms_kept(graph, options.max_atoms)
    return Walk(walk_of(graph, gamma, kept), gamma, kept)


def _atoms_kept(graph: Graph, limit: int | str | None) -> int:
    if limit == "auto":
        return WHOLE if graph.affinity.shape[0] <= WHOLE_WALK_LIMIT else DEFAULT_ATOMS
    return WHOLE if limit is None else int(limit)


def _search_note(graph: Graph) -> tuple[str, ...]:
    if graph.geometry is None or not graph.approximate:
        return ()
    recall = f"On a sample it found {graph.geometry.recall:.0%} of the true ones."
    return (f"The neighbours were found by an approximate search. {recall}",)


def _check_joint_labels(sample: Sample) -> LabelCheck:
    """Predict each label from the others by importance sampling, as the base cannot be refitted."""
    if sample.problem.counts is not None:
        return _UNCHECKED
    walk, y = sample.problem.walk, sample.problem.y
    rows, log_likelihood = checkable_labels(y), pointwise_log_likelihood(walk, y, sample.atoms())
    held_out = len(log_likelihood) * np.exp(-logsumexp(-log_likelihood, axis=0))
    check = LabelCheck(rows, held_out[np.isin(np.flatnonzero(y >= 0), rows)], None)
    return with_rate(check, y, len(sample.problem.classes))
