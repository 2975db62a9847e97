"""From the arguments of `fit` to `Observations`. All that can be wrong with them shows here."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from nebc_bayes._alignment import align_probs, align_rows, as_pandas, check_sorted, index_of
from nebc_bayes._checks import check_base_probs, check_proportions
from nebc_bayes._messages import Message, Setting, warn
from nebc_bayes._types import LabelsLike, Proportions
from nebc_bayes.observations.hierarchy import hierarchy_of, read_parents
from nebc_bayes.observations.labels import (
    as_table,
    encode_labels,
    grades_of,
    is_table,
    no_label_message,
    read_counts,
    read_labels,
)
from nebc_bayes.observations.record import Batches, LeftOut, Observations
from nebc_bayes.observations.vote_classes import class_numbers
from nebc_bayes.observations.vote_tables import (
    RowNames,
    classes_beside_votes,
    encode_votes,
    vote_lines,
)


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
    parents: Any = None,
    **selection: Any,
) -> Observations:
    """Read what is known of `size` rows. `index` is X's; if it has none, y's names the rows."""
    rows = RowNames(size, index, index_of(y))
    index, y = rows.named, as_table(y)
    lines = None if votes is None else vote_lines(votes, rows, unlabeled)
    counts = hierarchy = None
    if takes_counts and is_table(y):
        names, codes, counts = read_counts(y, classes, size)
    elif lines is None and prior_proba is None and parents is None:
        names, codes = encode_labels(y, unlabeled, classes, size)
    else:
        y = [None] * size if y is None or not np.asarray(y, object).size else y
        parent_of, labels = read_parents(parents), read_labels(y, unlabeled)[0]
        y, classes, exact = _without_parents([*parent_of.values()], y, classes, lines)
        if classes is None and prior_proba is not None and grades_of(y, unlabeled) is None:
            classes = _classes_of(prior_proba, *read_labels(y, unlabeled))
        if exact is not None and classes is None and grades_of(y, unlabeled) is None:
            classes = classes_beside_votes(exact, y, unlabeled, size)
        names, codes = encode_labels(y, unlabeled, classes, size, may_be_empty=True)
        hierarchy = hierarchy_of(parent_of, names, labels) if parent_of else None
    observed = Observations(
        names,
        codes,
        counts,
        None if lines is None else encode_votes(lines, size, names, hierarchy),
        read_prior_proba(prior_proba, names, size, index),
        index,
        ordered=grades_of(y, unlabeled) is not None,
        costs=None if costs is None else _costs(costs, names),
        shares=None if shares is None else read_shares(shares, names),
        hierarchy=hierarchy,
    )
    if (observed.named < 0).all() and lines is None and prior_proba is None:
        raise ValueError(no_label_message(unlabeled))
    return with_selection(observed, **selection) if selection else observed


def _without_parents(
    parents: list[Hashable], y: Any, classes: LabelsLike | None, lines: pd.DataFrame | None
) -> tuple[Any, LabelsLike | None, pd.DataFrame | None]:
    """Return the labels, the declared classes and the votes, less those that name a parent."""
    if not parents:
        return y, classes, lines
    if grades_of(y, None) is not None:
        y = pd.Series(y)
        y = y.cat.remove_categories(y.cat.categories.intersection(parents))
    else:
        y = pd.Series(read_labels(y, None)[0], dtype=object, name=getattr(y, "name", None))
        y = y.mask(y.isin(parents))
    if lines is not None:
        lines = lines[class_numbers(lines["label"], pd.unique(np.array(parents, object))) < 0]
    kept = None if classes is None else [c for c in np.array(classes, object) if c not in parents]
    return y, kept, lines


def _classes_of(given: Any, labels: np.ndarray, labelled: np.ndarray) -> list[Hashable] | None:
    """Return the classes that the columns of `prior_proba` name, if the labels lack some."""
    table, known = as_pandas(given), {*labels[labelled]}
    if not isinstance(table, pd.DataFrame):
        return None if known or np.ndim(table) != 2 else list(range(np.shape(table)[1]))
    names = table.columns.tolist()
    if all(str(name).startswith("p_") for name in names) and not known & {*names}:
        names = [name.removeprefix("p_") for name in names]
    is_whole = np.allclose(table.sum(axis=1, numeric_only=True), 1, atol=0.01)
    return names if not known or (known < {*names} and is_whole) else None


def with_selection(
    observed: Observations,
    audit: ArrayLike | None,
    groups: ArrayLike | None,
    strata: ArrayLike | None,
    label_probability: ArrayLike | None,
    left_out: LeftOut,
    batches: ArrayLike | None = None,
) -> Observations:
    """Add what is known of how the rows, and those with labels, were picked."""
    y, index = observed.named, observed.index
    if left_out.rows and (y >= 0).all():
        raise ValueError("With rows left out, the sample needs unlabelled rows to stand for them.")
    observed = replace(
        observed,
        audit=None if audit is None else _audit(align_rows(audit, index, "audit"), y),
        groups=None if groups is None else _groups(align_rows(groups, index, "groups"), len(y)),
        batches=None if batches is None else read_batches(batches, len(y), index),
        rows_left_out=left_out.rows,
        has_all_votes=left_out.has_all_votes,
    )
    if strata is not None:
        chances = _chances_in_strata(align_rows(strata, index, "strata"), observed)
    elif label_probability is not None:
        chances = _chances(align_rows(label_probability, index, "label_probability"), y)
    else:
        return observed
    return replace(observed, label_probability=chances)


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
    if isinstance(table := as_pandas(costs), pd.DataFrame):
        table = table.T if isinstance(costs, dict) else table
        if not isinstance(costs, dict | pd.DataFrame):  # Its rows have no names of their own.
            table = table.set_axis(table.columns[: len(table)])
        costs = table.reindex(index=classes, columns=classes)
    else:
        check_sorted(classes, "costs", "a DataFrame with the classes as its index and columns")
    values = np.asarray(costs, float)
    shaped = values.shape == (len(classes),) * 2 and np.isfinite(values).all()
    if not shaped or (values + np.diag([np.inf] * len(classes)) <= np.diag(values)[:, None]).any():
        raise ValueError(
            f"costs must have a row for each true class of {classes[:8].tolist()} and a column for "
            f"each predicted one. Every error must cost more than the right answer. Got\n{values}"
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


def _chances_in_strata(strata: ArrayLike, observed: Observations) -> Float[np.ndarray, " N"]:
    """Return the share of each row's stratum that has a label. Missing is a stratum too."""
    if np.shape(strata) != observed.y.shape:
        wanted = f" must name the stratum of each of the {len(observed.y):,} rows; got shape "
        remedy = f"{np.shape(strata)}. Pass one column, or join several into one."
        raise ValueError(Message(Setting("strata"), wanted, remedy))
    codes, names = pd.factorize(pd.Series(strata, dtype=object), use_na_sentinel=False)
    shares = np.bincount(codes, observed.named >= 0) / np.bincount(codes, observed.weights)
    if (bare := shares == 0).any() and shares.any():
        warn(
            f"{bare.sum():,} of the {len(names):,} strata have no label, such as "
            f"{names[bare][:3].tolist()}. Their {bare[codes].sum():,} rows are answered from the "
            f"other strata. Label some rows of each, or merge small strata."
        )
    return shares[codes]


def _chances(given: ArrayLike, y: Int[np.ndarray, " N"]) -> Float[np.ndarray, " N"]:
    name = Setting("label_probability")
    if np.shape(given) != y.shape:
        wanted = f" must have a number for each of the {len(y):,} rows; got {np.shape(given)}."
        raise ValueError(Message(name, wanted))
    chances = pd.to_numeric(pd.Series(given), errors="coerce").to_numpy(float, na_value=np.nan)
    if (bad := (y >= 0) & ~((chances > 0) & (chances <= 1))).any():
        wanted = (
            f" must lie above 0 and at most 1 on every labelled row, but is "
            f"{np.asarray(given).tolist()[bad.argmax()]!r} at position {bad.argmax()}. It is the "
            f"chance that the row had of a label, and so the inverse of a sampling weight."
        )
        raise ValueError(Message(name, wanted))
    return chances


def read_weights(given: ArrayLike, size: int) -> Float[np.ndarray, " N"]:
    weights = pd.to_numeric(pd.Series(np.ravel(given)), errors="coerce").to_numpy(
        float, na_value=np.nan
    )
    if len(weights) != size or not (np.isfinite(weights) & (weights >= 0)).all():
        wanted = f" needs a number, 0 or more, for each of the {size:,} rows. Give 0 to a row that "
        raise ValueError(Message(Setting("weights"), wanted, "should not count."))
    return weights


def log_weights(weights: Float[np.ndarray, " N"]) -> Float[np.ndarray, " N"]:
    """Return the column by which imputations allow for weights. 0 counts as the least above it."""
    return np.log(weights.clip(weights[weights > 0].min()))


def read_batches(
    given: ArrayLike, size: int, index: pd.Index | None, fitted: pd.Index | None = None
) -> Batches:
    """Number the rows' batches. New rows pass the `fitted` names, and may give one for all."""
    given, setting = align_rows(given, index, "batches"), Setting("batches")
    cells = pd.Series(
        [given] * size if np.ndim(given) == 0 and fitted is not None else np.ravel(given),
        dtype=object,
    )
    if len(cells) != size or cells.isna().any() or (cells == "").any():
        wanted = f" must name the batch of each of the {size:,} rows, with none missing. "
        raise ValueError(Message(setting, wanted, "Give one column, and name the rest too."))
    names = (
        pd.Index(pd.unique(cells).tolist(), name=getattr(given, "name", None))
        if fitted is None
        else fitted
    )
    codes = names.map(str).get_indexer(cells.map(str))
    if (codes < 0).any():
        finding = (
            f"The fit has not seen the batch {cells[codes < 0].iloc[0]!r}, so its shift is "
            f"unknown. Add its rows to the fitted ones, with no labels, and fit again. Or in "
        )
        raise ValueError(Message(finding, setting, f" name one of {names[:8].tolist()} like it."))
    return Batches(names, codes)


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
