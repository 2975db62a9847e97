"""Named arrays and plain values, held as one NetCDF group."""

import json
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, Self, cast

import numpy as np
import scipy.sparse as sp
import xarray as xr

from nebc_bayes.storage import tags
from nebc_bayes.storage.values import KINDS

Builders = Mapping[str, Callable[[Any], object]]


@dataclass
class Entries:
    """An array becomes a variable, a sparse matrix three, and all else goes into one JSON text."""

    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)

    def __setitem__(self, name: str, value: Any) -> None:
        self.values[name] = self._encode(value, name)

    def decoded(self, builders: Builders) -> dict[str, Any]:
        """Return every entry. A migration's `builders` read the keys that its format had."""
        return {name: self._decode(value, builders) for name, value in self.values.items()}

    def to_dataset(self) -> xr.Dataset:
        variables = {
            name: ([f"{name}_dim_{i}" for i in range(array.ndim)], _in_netcdf_type(array))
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
            case None | int() | str():
                return value
            case float() if math.isfinite(value):
                return value
            case list() | range():
                return each(value)
            case _ if tag := tags.tag_of(type(value)):
                names = [f.name for f in fields(value)] if is_dataclass(value) else value._fields
                parts = [[n, self._encode(getattr(value, n), f"{name}.{n}")] for n in names]
                return {"record": [tag, parts]}
            case _ if (tag := tags.tag_of(value)) in tags.FUNCTIONS:
                return {"function": tag}
            case _ if callable(value) or hasattr(value, "fit"):
                raise ValueError(
                    f"{getattr(value, '__name__', type(value).__name__)} is code, which cannot be "
                    f"stored without pickle. Fit with a named base or an array of probabilities; "
                    f"or keep the draws with posterior_.to_arviz(); or use joblib.dump."
                )
            case _ if not hasattr(value, "_fields") and (kind := _kind_of(value)):
                return {kind: each(KINDS[kind][1](value))}
            case _ if sp.issparse(value):
                matrix = cast(sp.csr_array, value).tocsr()  # a CSR matrix keeps its own arrays
                arrays = {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr}
                names = [self._variable(array, f"{name}_{part}") for part, array in arrays.items()]
                return {"csr": [*names, *map(int, matrix.shape)]}
            case _ if hasattr(value, "__array__"):
                array = np.asarray(value)
                if array.dtype == np.float16:  # NetCDF has no such type, so its bits are stored.
                    return {"half": self._variable(array, name)}
                if array.dtype.kind in "biuf":
                    return {"array": self._variable(array, name)}
                return {"objects": each(array)}
        raise ValueError(
            f"The model's {name} holds a {type(value).__name__}, which cannot be stored without "
            f"pickle. Fit with plain numbers or text there, or use joblib.dump."
        )

    def _decode(self, stored: Any, builders: Builders) -> Any:
        if isinstance(stored, list):
            return [self._decode(item, builders) for item in stored]
        if not isinstance(stored, dict):
            return stored
        ((kind, content),) = stored.items()
        content = self._decode(content, builders)
        if kind in builders:
            return builders[kind](content)
        match kind, content:
            case "array", name:
                return self.arrays[name]
            case "half", name:
                return self.arrays[name].view(np.float16)
            case "csr", [*names, rows, columns]:
                matrix = sp.csr_array(tuple(self.arrays[n] for n in names), (rows, columns))
                matrix.check_format()  # SciPy would follow a wild index out of its memory
                return matrix
            case "record", [tag, parts] if tag in tags.RECORDS:
                return tags.tagged(tag)(**dict(parts))
            case "function", tag if tag in tags.FUNCTIONS:
                return tags.tagged(tag)
            case "objects", items:
                return np.fromiter(items, object, len(items))
        return KINDS[kind][2](*content if isinstance(content, list) else [content])


def _in_netcdf_type(array: np.ndarray) -> np.ndarray:
    if array.dtype == np.float16:
        return array.view(np.uint16)
    return array.astype(float) if array.dtype == np.longdouble else array


def _kind_of(value: object) -> str | None:
    return next((key for key, (kind, *_) in KINDS.items() if isinstance(value, kind)), None)
