"""What a table depended on when it was measured: the code that it loaded, its data and its peers.

A stamp maps each of those to a digest or a version. Comments, docstrings and layout are no part of
the code's digest, so a change to them puts nothing out of date.
"""

import ast
import hashlib
import sys
from collections import defaultdict
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

ROOT = Path(__file__).parents[2]
PEERS = {
    "sklearn": "scikit-learn",
    "graphlearning": "graphlearning",
    "crowdkit": "crowd-kit",
    "harmonypy": "harmonypy",
    "ppi_py": "ppi-python",
    "quapy": "quapy",
    "statsmodels": "statsmodels",
}


def digest(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:10]


@cache
def meaning(path):
    """Return a file's syntax tree without its docstrings, or the bytes of any other file."""
    if path.suffix != ".py" or not path.exists():
        return path.exists() and digest(path.read_bytes())
    return digest(_plain(ast.parse(path.read_bytes())))


def _plain(node):
    """Empty parts are left out, since they differ between versions of Python."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return None
    if isinstance(node, ast.Constant):
        return None if node.value == "" else repr(node.value)
    if isinstance(node, ast.AST):
        parts = ((name, _plain(value)) for name, value in ast.iter_fields(node))
        return type(node).__name__, [(name, part) for name, part in parts if part]
    return list(filter(None, map(_plain, node))) if isinstance(node, list) else node


def stamp_of(opened, folder, all_code):
    """Return the stamp of what this process has loaded, and of the files that it has `opened`."""
    modules = [getattr(module, "__file__", None) for module in list(sys.modules.values())]
    files = {Path(name).resolve() for name in [*opened, *filter(None, modules)]}
    if all_code:
        files |= {*ROOT.glob("nebc_bayes/**/*.py"), ROOT / "benchmarks/speed/job.py"}
    code = defaultdict(list)
    for path in sorted(files):
        ours = {ROOT / "nebc_bayes", ROOT / "benchmarks"} & {*path.parents}
        if ours and path.suffix in (".py", ".json") and path.parent != Path(__file__).parent:
            code[path.parent.relative_to(ROOT).as_posix()].append(path.name)
    names = [f"code {package}: {' '.join(names)}" for package, names in code.items()]
    names += [f"data {path.name}" for path in sorted(files) if path.parent == folder]
    names += [f"peer {name}" for module, name in PEERS.items() if all_code or module in sys.modules]
    return {name: now for name in names if (now := current(name, folder))}


def current(name, folder):
    """Return what stands under this name of a stamp today, or None if this machine cannot tell."""
    kind, _, what = name.partition(" ")
    if kind == "code":
        package, _, files = what.partition(": ")
        return digest([meaning(ROOT / package / file) for file in files.split()])
    if kind == "data":
        return (folder and meaning(folder / what)) or None
    try:
        return version(what)
    except PackageNotFoundError:
        return None


def changes(stamp, folder):
    """Name what is no longer as the stamp has it."""
    changed = (name for name, then in stamp.items() if current(name, folder) not in (None, then))
    return [name.partition(":")[0] for name in changed]
