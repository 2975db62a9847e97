"""From the arguments of `fit` to `Observations`. All that can be wrong with them shows here."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from nebc_bayes._alignment import align_probs, align_rows, check_sorted
from nebc_bayes._checks import check_base_probs, check_proportions
from nebc_bayes._messages import Message, Setting, warn
from nebc_bayes._types import LabelsLike, Proportions
from nebc_bayes.observations.labels import encode_labels, grades_of, is_table, read_counts
from nebc_bayes.observations.record import LeftOut, Observations
from nebc_bayes.observations.vote_tables import encode_votes, labels_beside_votes, vote_lines


def read_observations(
    y: Any,
    size: int,
    index: pd.Index | None,
    unlabeled: Hashable = -1,
    classes: LabelsLike | None = None,
    *,
    takes_counts: bool = False,
    votes: Any = None,
    prior_proba: ArrayLike | None = None,
    costs: ArrayLike | None = None,
    shares: Proportions | None = None,
    **selection: Any,
) -> Observations:
    """Read what is known of `size` rows, which X or y calls by this `index`."""
    lines = None if votes is None else vote_lines(votes, size, index, unlabeled)
    if takes_counts and is_table(y):
        names, codes, counts = read_counts(y, classes, size)
    elif lines is None:
        (names, codes), counts = encode_labels(y, unlabeled, classes, size), None
    else:
        (names, codes), counts = labels_beside_votes(lines, y, unlabeled, classes, size), None
    observed = Observations(
        names,
        codes,
        counts,
        None if lines is None else encode_votes(lines, size, names),
        read_prior_proba(prior_proba, names, size, index),
        index,
        ordered=grades_of(y, unlabeled) is not None,
        costs=None if costs is None else _costs(costs, names),
        shares=None if shares is None else read_shares(shares, names),
    )
    return with_selection(observed, **selection) if selection else observed


def with_selection(
    observed: Observations, audit: ArrayLike | None, groups: ArrayLike | None, left_out: LeftOut
) -> Observations:
    """Add what is known of how the rows, and those with labels, were picked."""
    y, index = observed.y, observed.index
    if left_out.rows and (y >= 0).all():
        raise ValueError("With rows left out, the sample needs unlabelled rows to stand for them.")
    return replace(
        observed,
        audit=None if audit is None else _audit(align_rows(audit, index, "audit"), y),
        groups=None if groups is None else _groups(align_rows(groups, index, "groups"), len(y)),
        rows_left_out=left_out.rows,
        has_all_votes=left_out.has_all_votes,
    )


def read_prior_proba(
    given: ArrayLike | None, classes: np.ndarray, size: int, index: pd.Index | None
) -> Float[np.ndarray, "N K"] | None:
    if given is None:
        return None
    probs = align_probs(given, classes, index, "prior_proba")
    if np.shape(probs) != (size, len(classes)):
        raise ValueError(
            f"prior_proba must have a row for each row of X and a column for each of the classes "
            f"{classes.tolist()}, shape {(size, len(classes))}; got {np.shape(given)}. Declare "
            f"classes that have no label with classes=."
        )
    return check_base_probs(probs, size, "prior_proba")


def _costs(costs: ArrayLike, classes: np.ndarray) -> Float[np.ndarray, "K K"]:
    if isinstance(costs, dict | pd.DataFrame):
        table = pd.DataFrame(costs).T if isinstance(costs, dict) else costs
        costs = table.reindex(index=classes, columns=classes)
    else:
        check_sorted(classes, "costs", "a DataFrame with the classes as its index and columns")
    values = np.asarray(costs, float)
    shaped = values.shape == (len(classes),) * 2 and np.isfinite(values).all()
    if not shaped or (values + np.diag([np.inf] * len(classes)) <= np.diag(values)[:, None]).any():
        raise ValueError(
            f"costs must have a row for each true class of {classes[:8].tolist()} and a column for "
            f"each predicted one. Every error must cost more than the right answer. Got\n{costs}"
        )
    return values


def read_shares(proportions: Proportions, classes: np.ndarray) -> Float[np.ndarray, " K"]:
    if isinstance(proportions, Mapping | pd.Series):
        given = dict(proportions.items())
        if set(given) != set(classes.tolist()):
            wanted = f" must name exactly the classes {classes.tolist()}; got {list(given)}."
            raise ValueError(Message(Setting("class_proportions"), wanted))
        proportions = [given[name] for name in classes.tolist()]
    else:
        check_sorted(classes, "class_proportions", "a mapping from class to share")
    return check_proportions(proportions, len(classes))


def _audit(audit: ArrayLike, y: Int[np.ndarray, " N"]) -> Bool[np.ndarray, " N"] | None:
    mask = np.asarray(audit)
    if mask.dtype != bool or mask.shape != y.shape:
        raise ValueError(
            f"audit must hold True or False for each of the {len(y):,} rows; got {mask.dtype} of "
            f"shape {mask.shape}. From positions, use np.isin(np.arange(len(y)), positions)."
        )
    if skipped := np.sum(mask & (y < 0)):
        warn(
            f"{skipped} of the {mask.sum()} audited rows have no label. If they were skipped for "
            f"being hard, the intervals are too hopeful. Label them too."
        )
    return mask & (y >= 0) if skipped < mask.sum() else None


def _groups(groups: ArrayLike, size: int) -> Int[np.ndarray, " N"]:
    """Number the groups. A row with no group is one by itself."""
    if np.shape(groups) != (size,):
        raise ValueError(
            f"groups must name the group of each of the {size:,} rows; got shape "
            f"{np.shape(groups)}. Pass one column, such as the subject's key."
        )
    names = pd.Series(groups, dtype=object)
    codes = pd.factorize(names.mask(names.isin([""])))[0]
    return np.where(codes < 0, size + np.arange(size), codes)
