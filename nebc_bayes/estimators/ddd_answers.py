"""The tables and the summary of a fitted `DDDClassifier`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import logsumexp

from nebc_bayes.bases.held_out import LabelCheck, checkable_labels, probability_wrong
from nebc_bayes.graph.build import Attachment
from nebc_bayes.posterior.beliefs import in_row_blocks, row_uncertainty
from nebc_bayes.posterior.decisions import prediction_sets
from nebc_bayes.posterior.likelihood import pointwise_log_likelihood
from nebc_bayes.posterior.result import Posterior

if TYPE_CHECKING:
    from nebc_bayes.estimators.ddd import DDDClassifier

_NUM_QUERIES = 10
_UNCERTAINTY = ["lower", "upper", "entropy_evidence", "entropy_overlap"]


def of_fitted_rows(model: DDDClassifier, table: pd.DataFrame, level: float) -> pd.DataFrame:
    posterior, codes = model.posterior_, model._codes
    probs = model.label_distributions_
    table.insert(0, "given", pd.Categorical.from_codes(codes, pd.Index(model.classes_)))
    table["prediction_set"] = _sets(probs, model.classes_, level)
    table[_UNCERTAINTY] = posterior._uncertainty(probs.argmax(axis=1), level).to_numpy()
    doubt = pd.Series(_doubt(model), model._label_check.rows, dtype="Float64")
    queries = model.rows_to_label(_NUM_QUERIES)
    rank = pd.Series(1 + np.arange(len(queries)), queries, dtype="Int64")
    table["label_doubt"], table["query_rank"] = (
        sparse.reindex(range(len(codes))).array for sparse in (doubt, rank)
    )
    return table


def of_new_rows(
    model: DDDClassifier, table: pd.DataFrame, X: Any, attachment: Attachment, level: float
) -> pd.DataFrame:
    probs = table[[f"p_{name}" for name in model.classes_.tolist()]].to_numpy()
    problem, atoms = model.posterior_._problem, model.posterior_._atoms()
    # A row that equals a fitted one is that point, and has no atom of its own.
    known = np.flatnonzero(attachment.duplicate >= 0)
    same = sp.csr_array(
        (np.ones(len(known)), (known, attachment.duplicate[known])), attachment.transition.shape
    )
    onward = sp.diags_array(model.gamma_ * (attachment.duplicate < 0)) @ attachment.transition + same

    def summarize(rows: slice) -> np.ndarray:
        part = Attachment._make(None if field is None else field[rows] for field in attachment)
        own = model._extension(problem.base, X[rows], part, model.classes_)
        draws = atoms.of_new_rows(onward[rows] @ problem.walk, 1 - onward[rows].sum(axis=1), own)
        return np.column_stack(row_uncertainty(draws, len(atoms.z), probs[rows].argmax(1), level))

    table["prediction_set"] = _sets(probs, model.classes_, level)
    table[_UNCERTAINTY] = in_row_blocks(len(table), 4 * len(atoms.z) * probs.shape[1], summarize)
    return table


def suspect_labels(model: DDDClassifier) -> pd.DataFrame:
    rows = model._label_check.rows
    table = pd.DataFrame(
        {"given": model.classes_[model._codes[rows]], "label_doubt": _doubt(model)},
        rows if model._index is None else model._index[rows],
    )
    return table.sort_values("label_doubt", ascending=False, kind="stable")


def check_joint_labels(posterior: Posterior) -> LabelCheck:
    """Predict each label from the others by importance sampling, as the base cannot be refitted."""
    problem, rows = posterior._problem, checkable_labels(posterior._problem.y)
    log_likelihood = pointwise_log_likelihood(problem.walk, problem.y, posterior._atoms())
    held_out = len(log_likelihood) * np.exp(-logsumexp(-log_likelihood, axis=0))
    return LabelCheck(rows, held_out[np.isin(np.flatnonzero(problem.y >= 0), rows)], None)


def summary(model: DDDClassifier) -> str:
    posterior, check = model.posterior_, model._label_check
    base = model.base if isinstance(model.base, str) else type(model.base).__name__
    settings = ", ".join(f"{name} {value:.2g}" for name, value in model.base_settings_.items())
    joint = model.sampler == "joint"
    learned = "from held-out labels and its prior" if len(check.rows) else "from its prior alone"

    def source(given: Any, if_joint: str) -> str:
        return "as given" if given is not None else if_joint if joint else learned

    lines = [
        repr(posterior),
        f"Base: {base}" + (f" ({settings})" if settings else ""),
        f"γ = {model.gamma_:g}, {source(model.gamma, 'the median of its prior')}",
        f"α = {model.alpha_:.3g}, {source(model.alpha, 'the median of its draws')}",
        _graph_verdict(check),
    ]
    if model._graph.approximate:
        lines.append("Approximate: the neighbours were found by an approximate search.")
    if model.base_settings_ and model._spectrum is not None and model._spectrum.residual:
        lines.append(f"Approximate: the eigenvectors have residual {model._spectrum.residual:.1g}.")
    if (model._codes < 0).any():
        accuracy = posterior.expected_accuracy()
        lines.append(
            "Expected accuracy on the unlabelled rows: {mean:.1%} "
            "(90% interval {lower:.1%} to {upper:.1%})".format(**accuracy)
        )
    return "\n".join(lines)


def _graph_verdict(check: LabelCheck) -> str:
    if check.graph_gain is None:
        return "Whether the graph helped was not measured."
    verdict = {
        True: "The graph helped",
        False: "The graph made no clear improvement",
        None: "The labels are too few to tell whether the graph helped",
    }[check.graph_helped]
    return f"{verdict}: it changed the held-out log score by {check.graph_gain:+.2f} per label."


def _doubt(model: DDDClassifier) -> np.ndarray:
    return probability_wrong(model._label_check.own_probability, len(model.classes_))


def _sets(probs: np.ndarray, classes: np.ndarray, level: float) -> list[tuple]:
    """Return each row's prediction set, the most probable class first."""
    sizes, ranked = prediction_sets(probs, level).sum(axis=1), np.argsort(-probs, 1, kind="stable")
    return [tuple(classes[row[:size]].tolist()) for row, size in zip(ranked, sizes, strict=True)]
