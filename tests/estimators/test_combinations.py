"""Every pair of inputs and settings is used, or is refused by name."""

import functools
import inspect
import itertools

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel

import nebc_bayes as nb
from nebc_bayes._reuse import fingerprint
from nebc_bayes.bases import held_out
from nebc_bayes.bases.draws import TabulatedBase
from nebc_bayes.bases.programs import ProgramBase
from nebc_bayes.bases.stack import Stack
from nebc_bayes.calibration import hamiltonian
from nebc_bayes.inference import combinations, pipeline
from nebc_bayes.inference.combinations import CONFLICTS, setting_of
from nebc_bayes.inference.trace import Trace

pytestmark = pytest.mark.filterwarnings("ignore::nebc_bayes.DataWarning")
ROWS, _RNG = np.arange(36), np.random.default_rng(0)
TRUTH = np.array([0, 1, 2, 0, 0, 1] * 6)
X = np.column_stack([1.5 * np.eye(3)[TRUTH], TRUTH]) + _RNG.normal(size=(36, 4))
LABELLED = ROWS % 5 < 2
SAID = np.where(_RNG.random((3, 36)) < 0.8, TRUTH, _RNG.integers(3, size=(3, 36)))
PROBS = 0.1 + 0.7 * np.eye(3)[SAID[0]]


class OwnBase:
    """It reads all that `data` holds, as the library cannot know what a user's base needs."""

    def fit(self, data, y, *, num_classes, num_draws, seed):
        points = sp.csr_array(data.X if data.points is None else data.points).toarray()
        tilt = len(data.vector_columns) + np.sum(
            data.prior_proba if np.ndim(data.prior_proba) else 0
        )
        odds = 1.1 + np.sin(np.outer(points[:, 0] + tilt, 1 + np.arange(num_classes)))
        return type("Fitted", (), {"draws": odds / odds.sum(1, keepdims=True), "saw_labels": False})


def own_program(features, num_classes):
    return nb.logistic_base(2 * features, num_classes)


PARAMETERS = {
    "class_proportions": [0.3, 0.3, 0.4],
    "costs": [[0, 1, 1], [1, 0, 1], [1e9, 1e9, 0]],
    "parents": {1: 5, 2: 5},  # which some labels then name
    "label_design": "per_class",
    "label_design=None": None,
    "alpha": 0.2,
    "alpha=0": 0,
    "gamma": 0.65,
    "anchors": 5,
    "max_atoms": 2,
    "num_samples": 6,
    "num_chains": 3,
    "num_warmup": 7,
    "random_state": 1,
    "n_neighbors": 4,
    "length_scales": [1, 3, 0.3, 1],
    "vector_columns": {"words": (1, 3)},
    "unlabeled": 7,
    "graph=dense": "dense",
    "graph=precomputed": "precomputed",
    **{f"sampler={name}": name for name in ("rho_lambda", "collapsed", "nuts", "joint")},
    **{f"base={name}": name for name in ("graph_gp", "logistic", "uniform")},
    "base=array": PROBS,
    "base=classifier": LogisticRegression(C=0.1),
    "base=own": OwnBase(),
    "base=function": own_program,
}
ARGUMENTS = {
    "prior_proba": pd.DataFrame(0.1 + 0.7 * np.eye(3)[SAID[1]]),
    "affinity": rbf_kernel(X[:, ::2]),
    "audit": pd.Series(LABELLED & (ROWS > 12)),
    "groups": pd.Series(ROWS // 2),
    "strata": pd.Series(ROWS % 5 == 0) | (ROWS > 25),
    "label_probability": pd.Series(0.3 + ROWS / 100),
    "batches": pd.Series(X[:, 3] > 0.5),
    "rows_left_out": 50,
}
FORMS = ["counts", "order", "tags", "votes", "votes_alone", "dask", "sparse"]
OPTIONS = [*PARAMETERS, *ARGUMENTS, *FORMS]
# These cannot be written together: they are two values of one argument, or two forms of it.
RIVALS = [
    *({"votes", "votes_alone"}, {"counts", "votes_alone"}, {"dask", "sparse"}),
    *({"tags", "counts"}, {"tags", "order"}, {"parents", "votes_alone"}),
]
# The first of each pair asks for what the second does anyway.
IMPLIED = {
    *(("label_design=None", f"base={kind}") for kind in ("uniform", "array", "own", "function")),
    *(("label_design=None", other) for other in ("counts", "sampler=joint")),
    *(("base=graph_gp", "sampler=joint"), ("base=logistic", "counts")),
    ("label_design", "audit"),  # Both say that the other labels are no random sample.
}
# Whether an input is used does not depend on how far these loops go.
_REPEATS = """bases.logistic._BOOTSTRAPS bases.held_out._NUM_FOLDS
bases.experts.relevance._NUM_FOLDS bases.experts.relevance._NUM_STEPS
calibration.laplace._MAX_STEPS calibration.selection._MAX_STEPS"""


def labels(options):
    grades = pd.CategoricalDtype([0, 1, 2], ordered=True)
    known = LABELLED & ("votes_alone" not in options)
    if "tags" in options:
        return pd.DataFrame(np.where(known[:, None], TRUTH[:, None] == [0, 1], -1))
    if "counts" in options:
        columns = (
            pd.CategoricalIndex(grades.categories, dtype=grades) if "order" in options else None
        )
        return pd.DataFrame(
            np.eye(3, dtype=int)[SAID].sum(axis=0) * known[:, None], columns=columns
        )
    y = pd.Series(np.where(known, TRUTH, 7 if "unlabeled" in options else -1))
    y = y.mask(y.isin([1, 2]) & (ROWS > 22) & ("parents" in options), 5)
    return pd.Series(pd.Categorical(y, np.union1d(y, [0, 1, 2]), True)) if "order" in options else y


def fit(options):
    parameters = {o.partition("=")[0]: PARAMETERS[o] for o in options if o in PARAMETERS}
    given = {"X": pd.DataFrame(rbf_kernel(X) if "graph=precomputed" in options else X)}
    given |= {"y": labels(options)} | {o: ARGUMENTS[o] for o in options if o in ARGUMENTS}
    if "tags" in options:
        parameters["separator"], given["y"] = ";", as_text(given["y"].to_numpy())
    if {"votes", "votes_alone"} & options:
        votes = [as_text(s[:, None] == [0, 1]) if "tags" in options else s for s in SAID]
        given["votes"] = pd.DataFrame(dict(enumerate(votes)))
    if "sparse" in options:
        given["X"] = sp.csr_array(given["X"].to_numpy())
    if "dask" in options:
        lazy = {n: dd.from_pandas(v, 1) for n, v in given.items() if hasattr(v, "index")}
        given |= lazy | {"sample": 18}
        parameters |= {"base": pd.DataFrame(PROBS)} if "base=array" in options else {}
    model = (nb.MultiLabelDDD if "tags" in options else nb.DDDClassifier)(
        **{"num_samples": 4} | parameters
    )
    return model.fit(given.pop("X"), given.pop("y"), **given)


def as_text(has):
    cells = [";".join(np.array(["a", "b"])[row > 0]) or "none" for row in has]
    return pd.Series(cells).where(has[:, 0] >= 0)


@pytest.fixture(scope="module")
def outcome():
    """Return a function from options to all that they led to, or to their refusal.

    The samplers have tests of their own, so here they only note what they were given. Nothing of
    the outcome merely repeats an input: it has reached B, σ, a sampler or an answer.
    """
    seen, experts = [], {}

    def sampler(problem, alpha, plan, _):
        base = problem.base
        if isinstance(base, ProgramBase):
            seen.append((base.features, getattr(base.program, "__name__", ""), plan.alpha))
            base = TabulatedBase(PROBS[None, : len(problem.y)])
        sigma = base.at(np.arange(base.num_draws)).mean(axis=0).T.astype(float)
        seen.append((problem.walk, sigma, problem.tallies(), alpha, plan.sampler, plan.schedule))
        proba = problem.with_given_labels(problem.walk @ sigma)
        return Trace(
            "rho_lambda", alpha, proba, 0 * proba, plan.schedule, problem._replace(base=base)
        )

    def walk_of(graph, gamma, atoms_kept, original=pipeline.walk_of):
        seen.append(atoms_kept)  # At γ = 0 a row has one atom, and so keeps any limit.
        return original(graph, gamma, atoms_kept)

    def fit_experts(stack, task, original=Stack.fit_experts):
        """Most pairs ask the same of the experts, which take most of a fit's time."""
        data = task.data
        described = data.points, data.prior_proba, str(data.vector_columns), data.graph.affinity
        described += (data.graph.geometry and data.graph.geometry.radius, task.has_grades)
        key = fingerprint(stack.graph_alone, *described, task.y, task.values)
        if stack.panel or (key, None) not in experts:
            experts[key, stack.panel] = original(stack, task)
        return experts[key, stack.panel]

    @functools.cache
    def outcome(*options):
        seen.clear()
        try:
            model = fit(set(options))
        except (ValueError, TypeError) as error:
            return error
        for part in getattr(model, "estimators_", [model]):
            posterior = part.posterior_
            split = [[0.45, 0.1, 0.45]] if len(part.classes_) == 3 else None
            seen.append(posterior.prediction_sets(0.8, proba=split))
            seen.append(part.transduction_)
            seen.append(posterior.observed.weights @ posterior.proba)
        return fingerprint(*seen)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "_posterior", sampler)
        patch.setattr(Stack, "fit_experts", fit_experts)
        patch.setattr(hamiltonian, "_BUDGET", 0)
        for count in _REPEATS.split():
            patch.setattr(f"nebc_bayes.{count}", 2)
        patch.setattr(held_out, "GAMMAS", np.array([0.3]))
        patch.setattr(pipeline, "walk_of", walk_of)
        patch.setattr(pipeline, "_check_joint_labels", lambda _, unchecked: unchecked)
        yield outcome


def listed_conflicts(options):
    """Return each two of these options that the table of conflicts refuses."""
    named = {*options, *(o.partition("=")[0] for o in options if PARAMETERS.get(o, 1) is not None)}
    named |= {"votes"} if "votes_alone" in named else set()
    named |= {"coarse"} if "parents" in named and "counts" not in named else set()
    named |= set() if "sampler" in named else {"sampler=auto"}
    return [
        (option, other)
        for option, others, _, unless, only_with in CONFLICTS
        if option in named and unless not in named and only_with in {"", *named}
        for other in named.intersection(others.split())
    ]


def faults(outcome, pair):
    """Yield what is wrong with how this pair is taken."""
    # A NumPyro function needs the joint sampler, and so is tried beside it.
    needs = ("sampler=joint",) * ("base=function" in pair and not any("sampler" in o for o in pair))
    found, conflicts = outcome(*sorted({*pair, *needs})), listed_conflicts({*pair, *needs})
    if isinstance(found, TypeError) and "tags" in pair:  # `MultiLabelDDD` has no such argument.
        name = ({*pair} - {"tags"}).pop().partition("=")[0]
        # The command line reads `unlabeled` itself, and so takes it beside tags.
        if not (conflicts or name == "unlabeled") or not (f"'{name}'" in str(found) or needs):
            yield f"{pair} is refused without a listed conflict: {found}"
    elif isinstance(found, Exception) or conflicts:
        if not any(all(str(setting_of(o)) in str(found) for o in two) for two in conflicts):
            yield f"{pair} should be {'refused by name' if conflicts else 'taken'}: {found}"
    else:
        for option, other in {pair, pair[::-1]} - IMPLIED:
            changed = found != outcome(*sorted({other, *needs}))
            # Another marker must change nothing. Sparse rows are merely held in another way.
            if option != "sparse" and changed == (option == "unlabeled"):
                yield f"{option} is ignored beside {other}"


def can_be_written(pair):
    return len({option.partition("=")[0] for option in pair}) == 2 and set(pair) not in RIVALS


def test_every_pair_is_used_or_refused_by_name(outcome):
    pairs = filter(can_be_written, itertools.combinations(OPTIONS, 2))
    found = [fault for pair in pairs for fault in faults(outcome, pair)]
    assert not found, "\n".join(found)


def test_a_pair_that_is_taken_and_dropped_is_found(outcome, monkeypatch):
    for holder in vars(combinations), globals():
        monkeypatch.setitem(holder, "CONFLICTS", ())
    for pair in ("prior_proba", "sampler=joint"), ("groups", "votes_alone"):
        assert list(faults(outcome.__wrapped__, pair)) == ["{} is ignored beside {}".format(*pair)]


def test_beside_an_audit_the_design_says_whether_the_other_labels_count(outcome, monkeypatch):
    monkeypatch.setitem(PARAMETERS, "label_design", "random")
    assert outcome.__wrapped__("audit", "label_design") != outcome("audit")


def test_no_argument_escapes_the_pairs():
    names = {*nb.DDDClassifier().get_params(), *inspect.signature(nb.DDDClassifier.fit).parameters}
    untried = names - {option.partition("=")[0] for option in OPTIONS}
    assert untried == {"self", "X", "y", "classes", "sample", "progress"}


@pytest.mark.parametrize(
    "bad",
    [
        {"costs": [[0, 1]]},
        {"class_proportions": [0.5, 0.5]},
        {"base": PROBS[:5]},
        {"vector_columns": {"words": (2, 9)}},
        {"sampler": "nuts", "alpha": 0},
        {"sampler": "joint", "base": "uniform"},
        {"num_warmup": -1},
        {"audit": ROWS},
        {"groups": ROWS[:5]},
        {"prior_proba": PROBS[:, :2]},
    ],
    ids=lambda bad: "+".join(bad),
)
def test_a_mistake_is_found_before_the_graph_is_built(bad, monkeypatch):
    monkeypatch.delattr("nebc_bayes.inference.rows.build_graph")
    arguments = {name: value for name, value in bad.items() if name in ARGUMENTS}
    model = nb.DDDClassifier(**{name: bad[name] for name in bad.keys() - arguments})
    with pytest.raises(ValueError, match="|".join(bad)):
        model.fit(X, labels(()), **arguments)


def test_the_joint_sampler_needs_dense_features_for_a_regression():
    with pytest.raises(ValueError, match='base="logistic" does not combine with a sparse X'):
        fit({"sparse", "sampler=joint", "base=logistic"})


def test_inputs_for_new_rows_are_refused_without_new_rows():
    with pytest.raises(ValueError, match="votes describes new rows"):
        fit({"votes"}).results(votes=pd.DataFrame(SAID.T))
