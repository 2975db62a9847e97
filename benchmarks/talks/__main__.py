"""Rerun the talks' experiments: print their tables and draw their figures."""

import argparse
import time
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.talks import digits, four_features, helixes, tabular

EXPERIMENTS = {
    "helixes": helixes.run,
    "transductive": tabular.run_transductive,
    "inductive": tabular.run_inductive,
    "digits": digits.run,
    "four-features": four_features.run,
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.talks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    parser.add_argument(
        "--figures",
        type=Path,
        default=Path(__file__).parents[2] / "docs" / "figures",
        help="the folder for the figures (default: docs/figures)",
    )
    arguments = parser.parse_args()
    arguments.figures.mkdir(parents=True, exist_ok=True)
    for name in arguments.only:
        print(f"\n## {name}\n", flush=True)
        start = time.process_time()
        with threadpool_limits(1):  # the matrices are too small to gain from threads
            EXPERIMENTS[name](arguments.figures / f"talks-{name}.png")
        print(f"({time.process_time() - start:.0f} s of processor time)")


if __name__ == "__main__":
    main()
