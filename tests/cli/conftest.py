from types import SimpleNamespace

import pytest

from nebc_bayes.cli import commands, intake
from nebc_bayes.cli.arguments import build_parser
from nebc_bayes.cli.main import main


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # It changes JAX's settings for the whole process, which other tests share.
    monkeypatch.setattr(commands, "_keep_compilations", lambda: None)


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
