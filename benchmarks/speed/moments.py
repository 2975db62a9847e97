"""How far the default `results()` lies from `results(exact=True)`."""

import numpy as np

import nebc_bayes as nb
from benchmarks.data import keep_labels, label_sets, load
from benchmarks.speed.tables import tabulated

_COLUMNS = ["lower", "upper", "entropy_evidence", "entropy_overlap"]


def _compare(name):
    X, truth = load(name)
    y = keep_labels(truth, next(iter(label_sets(name, "5pc", trials=1))))
    new = (np.arange(len(y)) % 10 == 0) & (y < 0)
    model = nb.DDDClassifier().fit(X[~new], y[~new])
    own, drawn = model.results(), model.results(exact=True)
    gaps = {f"`{column}`": (own[column] - drawn[column]).abs() for column in _COLUMNS}
    quick, exact = (model.results(X[new], exact=way).filter(regex="^p_") for way in (False, True))
    gaps["New rows' `p_`"] = (quick - exact).abs().max(axis=1)
    draws = model.posterior_.probability_draws()[:, np.arange(len(own)), own["predicted"]]
    inside = (own["lower"].to_numpy() <= draws) & (draws <= own["upper"].to_numpy())
    figures = {column: f"{gap.mean():.3f} ({gap.max():.2f})" for column, gap in gaps.items()}
    return {"Data": name, **figures, "Draws inside": f"{inside.mean():.0%}"}


@tabulated
def moments():
    return [_compare(name) for name in ("digits", "wdbc", "pima", "ionosphere")]
