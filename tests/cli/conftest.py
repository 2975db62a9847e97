from types import SimpleNamespace

import numpy as np
import pytest

from nebc_bayes import _cache
from nebc_bayes.cli import caching, intake
from nebc_bayes.cli.arguments import build_parser
from nebc_bayes.cli.main import main
from nebc_bayes.tables.pictures import ImageModel


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # It changes JAX's settings for the whole process, which other tests share.
    monkeypatch.setattr(caching, "keep_compilations", lambda: None)
    cache = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr(_cache, "user_cache_path", lambda name: cache)


@pytest.fixture
def read(tmp_path):
    """Return what `fit` understands of a table that is given as text, as bytes or as a file."""

    def read(content, *flags, name="table.csv", label="species"):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return intake.for_fitting(
            build_parser().parse_args(["fit", name, "--label", label, *flags])
        )

    return read


@pytest.fixture
def run(capsys):
    def run(*words):
        try:
            code = main([str(word) for word in words])
        except SystemExit as stop:
            code = stop.code
        return SimpleNamespace(code=code, **capsys.readouterr()._asdict())

    return run


@pytest.fixture
def embedded(monkeypatch):
    """Put four by four pixels in the place of the image model. Return the sizes of its batches."""
    batches = []

    def start(self, name, revision=None):
        self.name, self.revision, self.fingerprint = name, revision or "0a1b", "pixels"

    monkeypatch.setattr(ImageModel, "__init__", start)
    monkeypatch.setattr(ImageModel, "_prepared", lambda _, p: np.ravel(p.resize((4, 4))) + 1.0)
    monkeypatch.setattr(ImageModel, "_run", lambda _, all: batches.append(len(all)) or all)
    return batches
