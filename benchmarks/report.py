"""Writing a benchmark's tables into the docs."""

import argparse
import platform
import re
from importlib.metadata import version
from pathlib import Path

import joblib
import psutil

PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"


def choose_parts(parts, description):
    """Read the command line. Return the parts to run, and whether to update the docs."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(parts)}; or all")
    parser.add_argument("--write", action="store_true", help="update the docs")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"unknown part: {', '.join(unknown)}")
    return [parts[name] for name in arguments.parts or parts], arguments.write


def publish(name, text, write, path=PAGE):
    """Print a table and, if asked, put it between the markers of that name in the docs."""
    print(f"\n{name}\n{text}", flush=True)
    if write:
        opening, closing = f"<!-- {name} -->", f"<!-- /{name} -->"
        pattern = re.compile(f"{re.escape(opening)}.*?{re.escape(closing)}", re.DOTALL)
        page, found = pattern.subn(lambda _: f"{opening}\n{text}\n{closing}", path.read_text())
        if not found:
            raise SystemExit(f"{path} has no {opening} marker to put the table in.")
        path.write_text(page)


def machine():
    packages = ", ".join(f"{p} {version(p)}" for p in ("jax", "scikit-learn", "graphlearning"))
    memory = psutil.virtual_memory().total / 2**30
    return (
        f"Measured on {joblib.cpu_count()} {platform.machine()} cores with {memory:.0f} GiB, "
        f"Python {platform.python_version()}, {packages}."
    )
