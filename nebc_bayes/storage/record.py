"""Named arrays and plain values, held as one NetCDF group."""

import datetime
import importlib
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr

from nebc_bayes.bases.programs import logistic_base
from nebc_bayes.storage import indexes

_PACKAGE = "nebc_bayes."


@dataclass
class Record:
    """An array becomes a variable, a sparse matrix three, and all else goes into one JSON text."""

    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)

    def __setitem__(self, name: str, value: Any) -> None:
        self.values[name] = self._encode(value, name)

    def __getitem__(self, name: str) -> Any:
        return self._decode(self.values[name])

    def __contains__(self, name: str) -> bool:
        return name in self.values

    def each(self, *names: str) -> list[Any]:
        return [self[name] for name in names]

    def to_dataset(self) -> xr.Dataset:
        variables = {
            name: ([f"{name}_dim_{i}" for i in range(array.ndim)], array)
            for name, array in self.arrays.items()
        }
        return xr.Dataset(variables, attrs={"entries": json.dumps(self.values, allow_nan=False)})

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset) -> Self:
        arrays = {str(name): variable.to_numpy() for name, variable in dataset.items()}
        return cls(arrays, json.loads(dataset.attrs["entries"]))

    def _variable(self, array: np.ndarray, name: str) -> str:
        """Return the name of the variable that holds this array. A shared array is held once."""
        for known, held in self.arrays.items():
            if held is array:
                return known
        self.arrays[name] = array
        return name

    def _encode(self, value: Any, name: str) -> Any:
        def each(items: Iterable[object]) -> list[Any]:
            return [self._encode(item, f"{name}_{i}") for i, item in enumerate(items)]

        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = value.item()
        match value:
            case float() if not math.isfinite(value):
                return {"float": str(value)}
            case None | bool() | int() | float() | str():
                return value
            case list() | range():
                return each(value)
            case _ if value is logistic_base:
                return {"logistic_base": None}
            case _ if (names := _field_names(type(value))) is not None:
                kind = f"{type(value).__module__}.{type(value).__name__}".removeprefix(_PACKAGE)
                parts = [[n, self._encode(getattr(value, n), f"{name}.{n}")] for n in names]
                return {"record": [kind, parts]}
            case _ if callable(value) or hasattr(value, "fit"):
                raise ValueError(
                    f"{getattr(value, '__name__', type(value).__name__)} is code, which cannot be "
                    f"stored without pickle. Fit with a named base or an array of probabilities; "
                    f"or keep the draws with posterior_.to_arviz(); or use joblib.dump."
                )
            case slice():
                return {"slice": each([value.start, value.stop])}
            case tuple():
                return {"tuple": each(value)}
            case Mapping():
                return {"mapping": each([key, item] for key, item in value.items())}
            case pd.Series():
                return {"series": each([value.to_numpy(), value.index])}
            case _ if (taken := indexes.take_apart(value)) is not None:
                return {taken[0]: each(taken[1])}
            case datetime.date():
                return {"date": value.isoformat()}
            case pd.Interval():
                return {"interval": each([value.left, value.right, value.closed])}
            case _ if value is pd.NA:
                return {"na": None}
            case _ if sp.issparse(value):
                matrix = value.tocsr()  # which keeps its arrays, so a shared one is held once
                arrays = {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr}
                names = [self._variable(array, f"{name}_{part}") for part, array in arrays.items()]
                return {"csr": [*names, *map(int, matrix.shape)]}
            case _ if hasattr(value, "__array__"):
                array = np.asarray(value)
                if array.dtype.kind in "biuf":
                    return {"array": self._variable(array, name)}
                return {"objects": each(array)}
        raise ValueError(
            f"The model's {name} holds a {type(value).__name__}, which cannot be stored without "
            f"pickle. Fit with plain numbers or text there, or use joblib.dump."
        )

    def _decode(self, stored: Any) -> Any:
        if isinstance(stored, list):
            return [self._decode(item) for item in stored]
        if not isinstance(stored, dict):
            return stored
        ((kind, content),) = stored.items()
        match kind, self._decode(content):
            case "array", name:
                return self.arrays[name]
            case "csr", [*names, rows, columns]:
                matrix = sp.csr_array(tuple(self.arrays[n] for n in names), (rows, columns))
                matrix.check_format()  # SciPy would follow a wild index out of its memory
                return matrix
            case "record", [path, parts]:
                module, name = path.rsplit(".", 1)
                kind = getattr(importlib.import_module(_PACKAGE + module), name)
                if _field_names(kind) is not None:
                    return kind(**dict(parts))
            case "logistic_base", _:
                return logistic_base
            case "slice", bounds:
                return slice(*bounds)
            case "objects", items:
                return np.fromiter(items, object, len(items))
            case "float", text:
                return float(text)
            case "tuple", items:
                return tuple(items)
            case "mapping", pairs:
                return dict(pairs)
            case "series", [values, index]:
                return pd.Series(values, index)
            case _, list() as arguments if kind in indexes.BUILDERS:
                return indexes.BUILDERS[kind](*arguments)
            case "timestamp", text:
                return pd.Timestamp(text)
            case "date", text:
                return datetime.date.fromisoformat(text)
            case "interval", [left, right, closed]:
                return pd.Interval(left, right, closed)
            case "na", _:
                return pd.NA
        raise KeyError(kind)


def _field_names(kind: type) -> Iterable[str] | None:
    """Return the fields of one of this library's frozen records, and None for anything else."""
    if not getattr(kind, "__module__", "").startswith(_PACKAGE):
        return None
    return [f.name for f in fields(kind)] if is_dataclass(kind) else getattr(kind, "_fields", None)
