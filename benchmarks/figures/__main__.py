"""Measure the tables of the manual that are out of date, or the named ones, and write them in."""

import argparse
import os
import sys
from pathlib import Path

import joblib

from benchmarks.figures.catalogue import FIGURES
from benchmarks.figures.measuring import measure_all
from benchmarks.figures.pages import why_out_of_date


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.figures", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(FIGURES)}")
    parser.add_argument("--check", action="store_true", help="only say which are out of date")
    parser.add_argument("--data", default=os.environ.get("DATA"), help="the public data's folder")
    parser.add_argument("--jobs", type=int, default=joblib.cpu_count(), help="for untimed tables")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(FIGURES):
        parser.error(f"no such figure: {', '.join(unknown)}")
    folder = Path(arguments.data).resolve() if arguments.data else None
    reasons = {name: why_out_of_date(name, folder) for name in arguments.names or FIGURES}
    stale = [name for name in reasons if reasons[name]]
    for name in stale:
        print(f"{name} is out of date: {', '.join(reasons[name])}")
    print(f"{len(stale)} of {len(reasons)} figures are out of date.", flush=True)
    if arguments.check:
        return bool(stale)
    names = arguments.names or stale
    failed = measure_all([n for n in names if not FIGURES[n].timed], folder, arguments.jobs)
    failed += measure_all([n for n in names if FIGURES[n].timed], folder, 1)
    return f"These were not measured: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
