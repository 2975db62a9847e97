"""One fit, from top to bottom: graph → base → γ and α → B → label model → sampler → `Fit`.

Labels, counts, votes and each of several tags all take these steps. `plan.py` has checked the
input, and has decided what each step does.
"""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import logsumexp

from nebc_bayes._messages import DataWarning
from nebc_bayes._reuse import Workspace
from nebc_bayes._types import Matrix
from nebc_bayes.bases.axes import busy_columns, sample_of
from nebc_bayes.bases.choice import default_base
from nebc_bayes.bases.draws import of_fitted_rows
from nebc_bayes.bases.held_out import LabelCheck, LeaveOneOut, checkable_labels, choose_smoothing
from nebc_bayes.bases.protocol import Data, FittedBase, HeldOut
from nebc_bayes.bases.tag_stack import tag_bases
from nebc_bayes.calibration.calibrate import Population, calibrate
from nebc_bayes.calibration.design import Design, beyond_the_audit, prior_design
from nebc_bayes.calibration.design_note import explaining_column
from nebc_bayes.calibration.groups import Groups, find_groups, held_out_labels
from nebc_bayes.calibration.matching import under_known_shares
from nebc_bayes.calibration.wrong_labels import check_against_audit, with_rate
from nebc_bayes.graph.affinity import normalize_rows, transition_matrix
from nebc_bayes.graph.build import Graph
from nebc_bayes.graph.truncation import TruncatedWalk, walk_of
from nebc_bayes.inference.anchors import Anchors, choose_anchors
from nebc_bayes.inference.batch_shift import without_shifts
from nebc_bayes.inference.count_smoothing import smoothing_of_counts
from nebc_bayes.inference.fit import Fit
from nebc_bayes.inference.likelihood import pointwise_log_likelihood
from nebc_bayes.inference.plan import Plan
from nebc_bayes.inference.problem import Problem
from nebc_bayes.inference.rows import Features, Rows, column_name
from nebc_bayes.inference.solved import check_rho_lambda, solved_posterior
from nebc_bayes.inference.trace import Trace
from nebc_bayes.observations.record import Observations

_ON_BATCHES = "Each batch's shift is estimated by EM, and its error is allowed for approximately."
_ON_COARSE = "A label that names a parent teaches the base, but the layer keeps it to its own row."


def run(features: Features, observed: Observations, plan: Plan, workspace: Workspace) -> Fit:
    # 1. The graph, once any batches are moved together, and the labels that are held out together.
    check_against_audit(observed)
    features, observed = without_shifts(features, observed)
    rows = Rows.connect(features, observed, workspace)
    graph, schedule = rows.graph, plan.schedule
    picked = observed.as_picked()
    groups = find_groups(picked, graph) if plan.holds_out else Groups(observed.y, None)

    # 2. The base σ, which can also say what it would be without any one label.
    described = features.X, features.given, features.points, observed.prior_proba
    data = Data(*described, features.vector_columns, graph, observed, groups.of_row)
    sizes = {"num_classes": len(observed.classes), "num_draws": schedule.num_draws}
    base = plan.fit_base(data, groups.y, **sizes, seed=schedule.seed)
    held_out, without_graph = under_known_shares(base, observed)

    # 3. γ and α, or anchors, and with them B. Each label is then predicted from the others.
    loo, anchors, alphas = _smoothing(graph, observed, groups, base, held_out, plan)
    walk = anchors.walk if anchors else walk_of(graph, loo.gamma, plan.atoms_kept)
    walk = _isolated(walk, observed.coarse) if observed.coarse.any() else walk
    check = with_rate(loo.check(held_out, without_graph), observed)
    if without_graph is None and base.panel is not None:  # A source has taught the graph's expert.
        check = check._replace(graph_gain=None)

    # 4. The label model, which learns the experts' weights and the classes' offsets from those.
    labels = held_out_labels(check, picked, groups)
    design = prior_design(plan.label_design, picked, groups, labels)
    # A base that did not see the labels stays the exact model, unless the user asks otherwise.
    wanted = base.saw_labels and base.takes_offsets if plan.calibrates is None else plan.calibrates
    calibration, notes = None, (*_on_search(graph), *[_ON_BATCHES] * bool(observed.batches))
    notes += (_ON_COARSE,) * bool(observed.coarse.any())
    if wanted and (observed.y < 0).any():
        columns = partial(_columns_to_pick_by, data, groups)
        population = Population((picked.y < 0) & ~rows.unreached, observed, columns)
        found = calibrate(base, design, labels, population, loo, walk, schedule)
        calibration, design, labels, acceptance = found
        design = design._replace(apart_by=_explaining_feature(features, picked, design))
        notes = _on_label_model(acceptance), *notes
    # The held-out functions hold every expert's features, a third of a large fit's memory.
    base = replace(base, held_out=None, held_out_without_graph=None, panel=None)
    del held_out, without_graph

    # 5. The posterior of the Dirichlet layer.
    sigma, joint = of_fitted_rows(base.draws, calibration, observed), plan.sampler == "joint"
    sigma = anchors.base(sigma) if anchors and not joint else sigma
    trace = _posterior(Problem(*walk, sigma, observed, graph.ordering), loo.alpha, plan, alphas)
    if joint:
        base, check = replace(base, draws=trace.problem.base), _check_joint_labels(trace, check)

    trace = replace(
        trace,
        base_saw_labels=base.saw_labels,
        notes=base.approximations + notes,
        held_out=None if calibration is None else labels,
    )
    return Fit(
        rows=rows,
        base=base,
        base_name=plan.base_name,
        calibration=calibration,
        design=design,
        label_check=check,
        posterior=trace,
        given=plan.given,
        gamma=1.0 if anchors else loo.gamma,
        anchors=anchors.rows if anchors else None,
        atoms_kept=None if anchors or observed.coarse.any() else plan.atoms_kept,
    )


def run_tags(
    features: Features, tags: list[Observations], plan: Plan, workspace: Workspace
) -> list[Fit]:
    """Fit each tag, with a base that borrows from the others. The most evenly split one leads."""
    Y, fits = np.column_stack([tag.y for tag in tags]), dict[int, Fit]()
    base_of, rarer = tag_bases(Y), np.minimum((Y == 0).sum(axis=0), (Y == 1).sum(axis=0))
    for number in np.argsort(-rarer, kind="stable"):
        own = plan._replace(fit_base=default_base(base_of(number), tags[number]).fit)
        with warnings.catch_warnings():
            if lead := next(iter(fits.values()), None):
                warnings.simplefilter("ignore", DataWarning)  # What is amiss is said once.
                own = own._replace(gamma=lead.gamma, alpha=lead.alpha)
                if not rarer[number] and plan.label_design == "auto":  # It cannot show a design.
                    own = own._replace(label_design=lead.design.name or "auto")
            fits[number] = run(features, tags[number], own, workspace)
    return [fits[number] for number in range(len(tags))]


def _smoothing(
    graph: Graph,
    observed: Observations,
    groups: Groups,
    base: FittedBase,
    held_out: HeldOut | None,
    plan: Plan,
) -> tuple[LeaveOneOut, Anchors | None, np.ndarray | None]:
    """Choose what the plan leaves open. Under a base that is yet to be sampled, the priors do.

    Counts also give draws of α.
    """
    transition, given = transition_matrix(graph.affinity), (plan.gamma, plan.alpha)
    y, alphas = np.where(observed.coarse | (not plan.holds_out), -1, groups.y), None
    if observed.counts is None or plan.sampler == "joint":
        smoothing = choose_smoothing(transition, y, held_out, *given, groups.of_row)
    else:
        count = plan.schedule.num_draws
        smoothing, alphas = smoothing_of_counts(transition, observed.counts, base, *given, count)
    loo = LeaveOneOut.of(transition, y, groups.of_row, smoothing)
    return *choose_anchors(graph, loo, held_out, plan, len(observed.classes)), alphas


def _isolated(walk: TruncatedWalk, rows: np.ndarray) -> TruncatedWalk:
    """Leave each of these rows alone with its own atom, so that its σ is its answer."""
    others = sp.diags_array(1.0 - rows)
    matrix = normalize_rows(
        sp.csr_array(others @ walk.matrix @ others + sp.diags_array(1.0 * rows))
    )
    matrix.sum_duplicates()
    return walk._replace(matrix=matrix)


def _columns_to_pick_by(data: Data, groups: Groups, rows: np.ndarray) -> dict[str, Matrix]:
    """Return what a person may have looked at in picking these rows, or in passing them over."""
    blocks = {} if data.points is None else {"X": data.points[rows]}
    if data.observed.votes is not None:
        blocks["votes"] = data.observed.votes.said[rows]
    if (unaudited := beyond_the_audit(data.observed.as_picked())) is not None:
        blocks["audit"] = np.column_stack([unaudited[rows], rows]).astype(float)
    if not groups.num_labelled:  # Groups would explain why the labels lie together.
        blocks["neighbours"] = (normalize_rows(data.graph.affinity[rows]) @ (groups.y >= 0))[
            :, None
        ]
    return blocks


def _explaining_feature(features: Features, observed: Observations, design: Design) -> str | None:
    if not design.lies_apart or features.points is None:
        return None
    rows = np.union1d(
        *(sample_of(np.flatnonzero(side), 500) for side in (observed.y >= 0, observed.y < 0))
    )
    columns = busy_columns(features.X[rows])[:1_000]
    cells = pd.DataFrame(sp.csr_array(features.X[rows][:, columns]).toarray(), columns=columns)
    found = explaining_column(cells, observed.y[rows] >= 0)
    return None if found is None else column_name(features.given, int(found))  # type: ignore


def _posterior(problem: Problem, alpha: float, plan: Plan, alphas: np.ndarray | None) -> Trace:
    """Answer in NumPy where that will do. The sweeps then wait for a joint question."""
    sampler, schedule, quick, choice = plan.sampler, plan.schedule, None, ""
    if sampler == "rho_lambda" and problem.counts is None:
        quick = solved_posterior(problem, alpha, schedule)
    elif sampler == "auto" and problem.counts is None:
        (quick, choice), sampler = check_rho_lambda(problem, alpha, schedule), "collapsed"
    if quick is not None:
        # The totals' closed form leaves out which anchor each label lies on, and rows' weights.
        plain = bool(problem.walk.diagonal().all()) and not problem.observed.has_all_votes
        plain &= problem.observed.hierarchy is None  # A parent's total needs joint draws.
        return replace(quick, by_moments=True, totals_by_moments=plain, choice=choice)
    from nebc_bayes.inference import sampling  # It imports JAX.

    if sampler == "joint":
        return sampling.sample_jointly(problem, plan.alpha, schedule).warn_of_problems()
    if alphas is not None and plan.alpha is None and sampler in ("auto", "collapsed"):
        return sampling.sample_over_alphas(problem, alphas, schedule).warn_of_problems()
    trace = sampling.sample_problem(problem, alpha, sampler, schedule).warn_of_problems()
    return replace(trace, choice=choice or trace.choice)


def _check_joint_labels(trace: Trace, unchecked: LabelCheck) -> LabelCheck:
    """Predict each label from the others by importance sampling, as the base cannot be refitted."""
    if trace.problem.counts is not None:
        return unchecked
    walk, y = trace.problem.walk, trace.problem.y
    rows, log_likelihood = checkable_labels(y), pointwise_log_likelihood(walk, y, trace.atoms())
    held_out = len(log_likelihood) * np.exp(-logsumexp(-log_likelihood, axis=0))
    check = LabelCheck(rows, held_out[np.isin(np.flatnonzero(y >= 0), rows)], None)
    return with_rate(check, trace.observed)


def _on_label_model(acceptance: float) -> str:
    how = f"short Hamiltonian chains, which took {acceptance:.0%} of their steps"
    return (
        f"The label model scores each label by experts that did not see it. Its designs are "
        f"weighed by Laplace's approximation, and its draws come from "
        f"{how if acceptance else 'that too, as it is too large for Hamiltonian chains'}."
    )


def _on_search(graph: Graph) -> tuple[str, ...]:
    if graph.geometry is None or not graph.approximate:
        return ()
    found = f"On a sample it found {graph.geometry.recall:.0%} of the true ones."
    return (f"The neighbours were found by an approximate search. {found}",)
