"""Users' labels, of any type, turned into class numbers."""

from collections.abc import Hashable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Bool, Int
from sklearn.utils.validation import column_or_1d

from nebc_bayes._alignment import as_pandas
from nebc_bayes._label_cells import read_cells
from nebc_bayes._labels import check_classes
from nebc_bayes._messages import Message, Setting, warn
from nebc_bayes._types import LabelsLike
from nebc_bayes.ddd.observed import read_given


def read_labels(y: LabelsLike, unlabeled: Hashable) -> tuple[np.ndarray, Bool[np.ndarray, " N"]]:
    """Return the labels as objects, and which rows have one."""
    values, marked, missing = _read(y, unlabeled)
    return values, ~(marked | missing)


def has_label(unlabeled: Hashable, table: pd.Series | pd.DataFrame) -> Bool[np.ndarray, " N"]:
    """Return which rows have a label in any column."""
    columns = (column for _, column in pd.DataFrame(table).items())
    return np.any([read_labels(column, unlabeled)[1] for column in columns], axis=0)


def encode_labels(
    y: LabelsLike,
    unlabeled: Hashable,
    declared: LabelsLike | None = None,
    size: int | None = None,
    *,
    may_be_empty: bool = False,
) -> tuple[np.ndarray, Int[np.ndarray, " N"]]:
    """Return the classes in order, and each row's class number or -1. X has `size` rows."""
    values, marked, missing = _read(y, unlabeled)
    if size not in (None, len(values)):
        raise ValueError(
            f"X has {size} rows and y has {len(values)} labels. Give every row an entry, "
            f"with {unlabeled!r} where its label is unknown."
        )
    labelled = ~(marked | missing)
    if (grades := grades_of(y, unlabeled)) is not None:
        if declared is not None and set(_objects(declared)) != set(grades):
            raise ValueError(f"classes must be y's ordered categories, {grades.tolist()}. Drop it.")
        declared = classes = grades
    else:
        classes = _sorted_classes(
            pd.unique(values[labelled] if declared is None else _objects(declared))
        )
    if not labelled.any() and not (may_be_empty and len(classes)):
        raise ValueError(no_label_message(unlabeled))
    if len(classes) < 2:
        raise ValueError(_one_class_message(classes.tolist()[0], unlabeled, bool(marked.any())))
    if isinstance(unlabeled, Real) and marked.any() and missing.any() and classes.dtype != object:
        warn(
            f"Both missing values and the marker {unlabeled!r} were read as unlabelled. If "
            f"{unlabeled!r} is a class, pass unlabeled=None."
        )
    number = {name: code for code, name in enumerate(classes.tolist())}
    title = getattr(y, "name", None)
    labels = pd.Series(values, dtype=object, name=title).where(labelled, None)
    # -1 is the default marker, so it can be a class only because the user changed that.
    check_classes(labels, () if declared is None else number, meant=(-1, "-1"))
    codes = np.full(len(values), -1, dtype=np.int32)
    codes[labelled] = [number[name] for name in values[labelled]]
    return classes, codes


def one_label_each(y: Any) -> np.ndarray:
    """Return each row's label or None. Of tags it is all of them, and of counts the commonest."""
    values = _objects(y.toarray() if sp.issparse(y) else as_table(y))
    if values.size > len(values):
        numbers = np.where(pd.isna(values), -1, values).astype(float)
        if numbers.max() > 1:
            return np.where(numbers.max(axis=1) > 0, numbers.argmax(axis=1), np.array(None))
        values = np.fromiter(
            (np.flatnonzero(r > 0) if max(r) >= 0 else None for r in numbers), object
        )
    try:
        return read_cells(values.ravel())
    except ValueError:  # The cells may list several tags.
        return read_cells(values.ravel(), separator="\x1f")


def as_table(y: Any) -> Any:
    """Return a table of several columns as pandas' own. One column is read as an array is."""
    return as_pandas(y) if isinstance(y, dict) or is_table(y) else y


def is_table(y: object) -> bool:
    shape: tuple[int, ...] = getattr(y, "shape", ())
    return len(shape) == 2 and shape[1] > 1


def read_counts(y: Any, declared: LabelsLike | None, size: int) -> tuple[Any, Any, Any]:
    """Return the classes, which name y's columns, and what `read_given` does."""
    table = pd.DataFrame(y.toarray() if sp.issparse(y) else y)
    if not isinstance(y, pd.DataFrame) and declared is not None:
        table = table.set_axis(_objects(declared), axis=1)
    named = pd.unique(_objects(table.columns if declared is None else declared))
    table = table.rename(columns={str(name): name for name in named})  # A header may be text.
    classes = _sorted_classes(named) if (grades := grades_of(y, None)) is None else grades
    check_classes(pd.Series(), classes)
    if table.columns.has_duplicates or not table.columns.isin(classes).all():
        raise ValueError(f"A 2-D y needs one column for each of the classes {classes.tolist()}.")
    if not all(map(pd.api.types.is_numeric_dtype, table.dtypes)):
        raise ValueError("A 2-D y counts each row's labels by class. Pass other labels as votes=.")
    table = table.astype(float)
    table = table.mask(table.isna().all(axis=1), 0, axis=0).reindex(columns=classes, fill_value=0)
    codes, counts = read_given(table.to_numpy(), size, len(classes))
    if (codes < 0).all():
        raise ValueError("No row is labelled: every count is 0.")
    if counts is not None and counts.max() == 1:
        raise ValueError("y looks like tags, and not counts of labels. Use MultiLabelDDD.")
    return classes, codes, counts


def grades_of(y: LabelsLike, unlabeled: Hashable) -> np.ndarray | None:
    """Return the categories of an ordered Categorical, with or without a label. Else None.

    In a table of counts it is the columns that are ordered.
    """
    y = getattr(y, "columns", y) if is_table(y) else y
    dtype = y.dtypes.iloc[0] if isinstance(y, pd.DataFrame) else getattr(y, "dtype", None)
    if not (isinstance(dtype, pd.CategoricalDtype) and dtype.ordered):
        return None
    grades = dtype.categories[read_labels(dtype.categories, unlabeled)[1]]
    return np.array(grades.tolist(), None if grades.dtype.kind in "biuf" else object)


def _objects(values: LabelsLike) -> np.ndarray:
    # Going through objects stops NumPy from turning -1 among strings into the text "-1".
    if isinstance(values, pd.Series | pd.Index | pd.DataFrame | pd.api.extensions.ExtensionArray):
        values = values.astype(object)
    elif hasattr(values, "__array__"):
        values = np.asarray(values)
    return np.asarray(values, dtype=object)


def _read(y: LabelsLike, unlabeled: Hashable) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    values = _objects(y)
    if values.ndim != 1:
        column_or_1d(np.zeros(values.shape), warn=True)  # scikit-learn's warning or error
        values = values.ravel()
    _refuse_wrapped_marker(y, values, unlabeled)
    if getattr(getattr(y, "dtype", None), "kind", "O") not in "biuf":
        values = read_cells(values)
    missing, marked = pd.isna(values), np.zeros(len(values), dtype=bool)
    if not pd.isna(unlabeled):
        present = values[~missing]
        marked[~missing] = (present == unlabeled) | (present == str(unlabeled))
    return values, marked, missing


def _refuse_wrapped_marker(y: LabelsLike, values: np.ndarray, unlabeled: Hashable) -> None:
    dtype = getattr(y, "dtype", None)
    if not (isinstance(dtype, np.dtype) and dtype.kind == "u" and isinstance(unlabeled, int)):
        return
    wrapped = np.iinfo(dtype).max + 1 + unlabeled
    if unlabeled < 0 and (values == wrapped).any():
        raise ValueError(
            f"y is unsigned ({dtype}) and contains {wrapped}, which is what the marker "
            f"{unlabeled} wraps to. Pass unlabeled={wrapped} if those rows have no label, or "
            f"unlabeled=None if {wrapped} is a class."
        )


def _sorted_classes(names: np.ndarray) -> np.ndarray:
    kind = pd.api.types.infer_dtype(names)
    if kind in ("floating", "mixed-integer-float"):
        numbers = names.astype(float)
        odd = numbers[~np.isfinite(numbers) | (numbers != np.round(numbers))]
        if odd.size:
            raise ValueError(
                f"Unknown label type: continuous. Labels such as {odd[0]} are measurements, not "
                f"classes. Bin them into classes, or pass them as text."
            )
    try:
        ordered = sorted(names)
    except TypeError:
        types = sorted({type(name).__name__ for name in names})
        raise ValueError(
            f"The labels mix types ({', '.join(types)}). Make them all text or all numbers, or "
            f"name the marker of unlabelled rows with unlabeled=."
        ) from None
    numeric = kind in ("integer", "floating", "mixed-integer-float", "boolean")
    return np.array(ordered, dtype=None if numeric else object)


def no_label_message(unlabeled: Hashable) -> str:
    return (
        f"No row is labelled with a class: every label is missing or is the marker {unlabeled!r}. "
        f"Label at least one row of each class."
    )


def _one_class_message(only: Hashable, unlabeled: Hashable, marker_seen: bool) -> str:
    message = f"Only one class was found, {only!r}, and at least two are needed."
    if marker_seen:
        message += (
            f" Rows labelled {unlabeled!r} were read as unlabelled, because that is the marker. If "
            f"{unlabeled!r} is a class, pass unlabeled=None or another marker."
        )
    remedy = " Label a row of another class, or declare the classes with "
    return Message(message, remedy, Setting("classes", words="classes="), ".")
