"""One whole job, as a script: `python job.py REPORT KIND ARGUMENT...`.

It imports nothing ahead of time and uses released names only, so it can time any commit's library.
When the answers are ready it writes the clock, the CPU time and the peak memory to REPORT.
"""

import json
import re
import sys
import time
from pathlib import Path


def _read(data):
    import numpy as np

    with np.load(data) as file:
        return file["X"], file["y"], file["truth"]


def _stamp():
    # Linux's own figure. `getrusage` would report the parent's peak if that was larger.
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e9
    return {"end": time.time(), "cpu": time.process_time(), "peak": peak}


def _scored(predicted, y, truth):
    return _stamp() | {"accuracy": float((predicted == truth)[y < 0].mean())}


def classify(data, store=None):
    import nebc_bayes as nb

    X, y, truth = _read(data)
    model = nb.DDDClassifier().fit(X, y)
    fitted = time.time()
    report = _scored(model.results()["predicted"].to_numpy(), y, truth)
    report["results"] = report["end"] - fitted
    if store:
        model.posterior_.class_count_intervals()  # a question that needs joint draws
        report |= {f"counts {key}": value for key, value in _stamp().items()}
        nb.save(model, store)
        report["bytes"] = Path(store).stat().st_size
    return report


def two_rounds(data):
    import nebc_bayes as nb

    X, y, truth = _read(data)
    model, stamps = nb.DDDClassifier(), []
    for _ in range(2):
        model.fit(X, y).results()
        asked = model.rows_to_label(20)
        stamps.append(_stamp())
        y[asked] = truth[asked]
    first, second = stamps
    return first | {
        "second": second["end"] - first["end"],
        "second_cpu": second["cpu"] - first["cpu"],
    }


def poisson(data):
    import graphlearning as gl

    X, y, truth = _read(data)
    rows = (y >= 0).nonzero()[0]
    learner = gl.ssl.poisson(gl.weightmatrix.knn(X, 10), solver="gradient_descent")
    return _scored(learner.fit(rows, y[rows]).argmax(axis=1), y, truth)


def spreading(data):
    from sklearn.semi_supervised import LabelSpreading

    X, y, truth = _read(data)
    return _scored(LabelSpreading(kernel="knn").fit(X, y).transduction_, y, truth)


def command(*arguments):
    from nebc_bayes.cli.main import main

    try:
        status = main(arguments)
    except SystemExit as stop:
        status = stop.code
    if status:
        sys.exit(status)
    return _stamp()


if __name__ == "__main__":
    report, kind, *arguments = sys.argv[1:]
    Path(report).write_text(json.dumps(globals()[kind](*arguments)))
