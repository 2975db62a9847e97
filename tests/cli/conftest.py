from types import SimpleNamespace

import pytest

from nebc_bayes import _cache
from nebc_bayes.cli import caching, intake
from nebc_bayes.cli.arguments import build_parser
from nebc_bayes.cli.main import main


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
