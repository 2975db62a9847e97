"""How far the default `results()` lies from `results(exact=True)`."""

import numpy as np

import nebc_bayes as nb
from benchmarks.data import keep_labels, label_sets, load

_COLUMNS = ["lower", "upper", "entropy_evidence", "entropy_overlap"]


def _gaps(name):
    """Return the gaps on the fitted rows, and those of new rows' probabilities."""
    X, truth = load(name)
    y = keep_labels(truth, next(iter(label_sets(name, "5pc", trials=1))))
    new = (np.arange(len(y)) % 10 == 0) & (y < 0)
    model = nb.DDDClassifier().fit(X[~new], y[~new])
    gaps = (model.results()[_COLUMNS] - model.results(exact=True)[_COLUMNS]).abs()
    quick, exact = (model.results(X[new], exact=way).filter(regex="^p_") for way in (False, True))
    return {f"`{c}`": gaps[c] for c in _COLUMNS} | {
        "new rows' `p_`": (quick - exact).abs().max(axis=1)
    }


def moments():
    return [
        {"Data": name}
        | {column: f"{gap.mean():.3f} ({gap.max():.2f})" for column, gap in _gaps(name).items()}
        for name in ("digits", "wdbc", "pima", "ionosphere")
    ]
