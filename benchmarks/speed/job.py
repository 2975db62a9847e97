"""One whole job, as a script: `python job.py REPORT KIND ARGUMENT...`.

It imports nothing ahead of time, so that each job pays for its own imports.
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


def _answers(X, y, truth):
    """The job ends with the intervals. The table of answers is stamped on the way."""
    import nebc_bayes as nb

    model = nb.DDDClassifier().fit(X, y)
    predicted = model.results()["predicted"].to_numpy()
    table = {f"table {key}": value for key, value in _stamp().items()}
    model.posterior_.class_count_intervals()
    return _scored(predicted, y, truth) | table


def classify(data):
    return _answers(*_read(data))


def classify_texts(data):
    import pandas as pd

    import nebc_bayes as nb

    texts, y, truth = _read(data)
    return _answers(nb.TableEncoder().fit_transform(pd.DataFrame({"text": texts})), y, truth)


def classify_tags(data):
    import nebc_bayes as nb

    X, Y, truth = _read(data)
    model = nb.MultiLabelDDD().fit(X, Y)
    model.results()
    model.tag_shares()
    return _scored(model.transduction_, Y, truth)


def explain(data):
    import nebc_bayes as nb

    model = nb.DDDClassifier().fit(*_read(data)[:2])
    model.explain(600)
    before = _stamp()
    model.explain(range(600, 700))
    after = _stamp()
    seconds, cpu = after["end"] - before["end"], after["cpu"] - before["cpu"]
    return {"seconds": seconds, "cpu": cpu, "peak": after["peak"]}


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
    learner = gl.ssl.poisson(gl.weightmatrix.knn(X, 10))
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
