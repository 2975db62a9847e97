"""Run the notebooks and store their outputs: `make notebooks`."""

import argparse
from pathlib import Path
from shutil import copytree
from tempfile import TemporaryDirectory

import nbformat
from nbclient import NotebookClient

FOLDER = Path(__file__).parent
PROGRESS_BAR = "application/vnd.jupyter.widget-view+json"


def run(path, folder):
    """Return the notebook with fresh outputs. A warning counts as a failure."""
    notebook = nbformat.read(path, as_version=4)
    options = {"record_timing": False, "store_widget_state": False, "coalesce_streams": True}
    NotebookClient(notebook, resources={"metadata": {"path": folder}}, **options).execute()
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        cell.outputs = [out for out in cell.outputs if PROGRESS_BAR not in out.get("data", {})]
        if warnings := [out.text for out in cell.outputs if out.get("name") == "stderr"]:
            raise SystemExit(f"{path.name} warned:\n{''.join(warnings)}")
    return notebook


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=sorted(FOLDER.glob("*.ipynb")))
    parser.add_argument("--check", action="store_true", help="run them, and change no file")
    arguments = parser.parse_args()
    for path in arguments.paths:
        with TemporaryDirectory() as scratch:
            copytree(FOLDER.parent / "examples", Path(scratch, "examples"))
            (elsewhere := Path(scratch, "notebooks")).mkdir()
            notebook = run(path, str(elsewhere if arguments.check else FOLDER))
        if not arguments.check:
            nbformat.write(notebook, path)
        print(f"Ran {path.name}", flush=True)
