"""Speed and memory beside the peers: `python -m benchmarks.speed [--write] [PART ...]`."""

import pandas as pd

from benchmarks.report import choose_parts, machine, publish
from benchmarks.speed import whole
from benchmarks.speed.cold import ROOT
from benchmarks.speed.kernels import kernels
from benchmarks.speed.moments import moments

PAGE = ROOT / "docs" / "speed.md"
_JOBS = "fashion digits classes loop growth texts explanations streaming"
PARTS = {name: getattr(whole, name) for name in _JOBS.split()}
PARTS |= {"moments": moments, "kernels": kernels}

if __name__ == "__main__":
    chosen, write = choose_parts(PARTS, __doc__)
    for part in chosen:
        table = pd.DataFrame(part()).fillna("").to_markdown(index=False, disable_numparse=True)
        publish(part.__name__, table, write, PAGE)
    publish("machine", machine(), write, PAGE)
