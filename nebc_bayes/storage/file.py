"""`save` and `load`: the file as a whole, its version and its checksum."""

import hashlib
import io
import os
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils.validation import check_is_fitted

from nebc_bayes._files import replacing
from nebc_bayes._version import __version__
from nebc_bayes.answers.arviz_export import to_datatree
from nebc_bayes.estimators.ddd_classifier import DDDClassifier
from nebc_bayes.storage import estimator
from nebc_bayes.storage.entries import Entries
from nebc_bayes.storage.migrations import format1, format2, format3
from nebc_bayes.tables.encoder import TableEncoder
from nebc_bayes.tables.rules import restore

FORMAT_VERSION = 4
_SMALL_ARRAY = 4096  # bytes; compressing one costs more in tables than it saves
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_SEAL = b"nebc-bayes sha256 "
_SEAL_LENGTH = len(_SEAL) + 64


def save(model: BaseEstimator, path: str | os.PathLike[str]) -> None:
    """Store a fitted `model` of this library, replacing the file only once all is written.

    It may follow a `TableEncoder` in a Pipeline. The file is NetCDF and holds no code. For a
    `DDDClassifier`, `arviz.from_netcdf(path)` opens its draws. It contains the fitted rows'
    features, so share it only as you would the data.
    """
    with replacing(Path(path)) as draft:
        write_model(model, draft)


def load(path: str | os.PathLike[str], *, encoder: bool | None = None) -> Any:
    """Return the estimator that `save` or `nebc-bayes fit --save` stored at `path`.

    With `encoder=True` it follows its `TableEncoder` in a Pipeline, which takes raw tables. By
    default it does so if a Pipeline was saved.
    """
    model, rules, settings = read_model(Path(path))
    if not (settings is not None if encoder is None else encoder):
        return model
    if rules is None:
        raise ValueError(f"{path} was stored without an encoder. Leave out encoder=True.")
    return make_pipeline(TableEncoder.of_rules(list(map(restore, rules)), **settings or {}), model)


def write_model(
    model: BaseEstimator, path: Path, column_rules: list[dict[str, Any]] | None = None
) -> None:
    """Write a model, with the command line's rules for turning a table into its features."""
    settings = None
    if isinstance(model, Pipeline) and list(map(type, model[:-1])) == [TableEncoder]:
        settings = model[0].stored_settings()
        model, column_rules = model[1], [rule.stored() for rule in model[0].rules_]
    name = type(model).__name__
    if estimator.ESTIMATORS.get(name) is not type(model):
        raise TypeError(
            f"save takes one of {', '.join(estimator.ESTIMATORS)}; got {name}. Of a Pipeline that "
            f"has more than a TableEncoder before it, save the last step; of a search, "
            f"best_estimator_. For anything else use joblib.dump."
        )
    check_is_fitted(model)
    entries, tree = Entries(), xr.DataTree()
    stored = estimator.write(model) | {"column_rules": column_rules, "encoder": settings}
    for key, value in stored.items():
        entries[key] = value
    if isinstance(model, DDDClassifier):
        tree = to_datatree(model.posterior_, by_row=model.posterior_.problem.counts is not None)
    tree["model"] = entries.to_dataset()
    tree.attrs = {
        "format": "nebc-bayes",
        "format_version": FORMAT_VERSION,
        "library_version": __version__,
        "estimator": name,
    }
    packed = {"zlib": True, "complevel": 1}
    encoding = {
        node.path: {
            n: packed | {"shuffle": _shuffles_well(v.data)}
            for n, v in node.data_vars.items()
            if v.nbytes > _SMALL_ARRAY
        }
        for node in tree.children.values()
    }
    # HDF5 crashes the process if a write fails, so it is given memory to write to.
    memory = io.BytesIO()
    tree.to_netcdf(memory, engine="h5netcdf", encoding=encoding)
    with path.open("wb") as file, memory.getbuffer() as content:
        file.writelines([content, _seal_of(content)])


def _shuffles_well(array: np.ndarray) -> bool:
    """Grouping bytes by their place suits measurements, and hides repeats among few values."""
    head = array.flat[:4096]
    return array.dtype.kind != "f" or 2 * len(np.unique(head)) > len(head)


def read_model(path: Path) -> tuple[Any, list[dict[str, Any]] | None, dict[str, Any] | None]:
    """Return a stored model, and its column rules and its encoder's arguments if it has them."""
    _check_seal(path)
    with xr.open_datatree(path, engine="h5netcdf", mask_and_scale=False) as tree:
        if tree.attrs["format_version"] > FORMAT_VERSION:
            raise ValueError(
                f"{path} is in format {tree.attrs['format_version']}, from nebc-bayes "
                f"{tree.attrs['library_version']}, and this version reads up to format "
                f"{FORMAT_VERSION}. Upgrade nebc-bayes."
            )
        try:
            entries = _entries(tree)
            model = estimator.read(tree.attrs["estimator"], entries, tree)
            return model, entries["column_rules"], entries["encoder"]
        except (KeyError, TypeError) as error:
            raise ValueError(
                f"{path} lacks {error} or uses it in a way that this version does not know. It "
                f"is from nebc-bayes {tree.attrs['library_version']}: load it with that version."
            ) from error


def _entries(tree: xr.DataTree) -> dict[str, Any]:
    """Return the entries as today's format has them."""
    stored = Entries.from_dataset(tree["model"].to_dataset())
    migrations = {1: format1.migrate, 2: format2.migrate, 3: format3.migrate}
    migrate = migrations.get(tree.attrs["format_version"])
    return stored.decoded({}) if migrate is None else migrate(stored, tree)


def _check_seal(path: Path) -> None:
    """Check the bytes before HDF5 sees them: it has no checksum on data, and trusts the rest."""
    whole = memoryview(path.read_bytes())
    content, seal = whole[:-_SEAL_LENGTH], bytes(whole[-_SEAL_LENGTH:])
    if whole[: len(_HDF5_SIGNATURE)] != _HDF5_SIGNATURE and not seal.startswith(_SEAL):
        raise ValueError(f"{path} is not a stored model. Make one with save or with fit --save.")
    if seal != _seal_of(content):
        raise ValueError(
            f"{path} is damaged, cut short or written by another program: its checksum does not "
            f"match. Restore it from a copy, or fit and save again."
        )


def _seal_of(content: memoryview) -> bytes:
    return _SEAL + hashlib.sha256(content).hexdigest().encode()
