"""Write this folder's models and answers. It must be run with the code of commit 18a29da."""

import warnings
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from sklearn.metrics.pairwise import rbf_kernel

import nebc_bayes as nb

FOLDER = Path(__file__).parent
TRUTH = np.arange(36) % 3
_RNG = np.random.default_rng(0)
X, NEW = (2.5 * np.eye(3)[TRUTH[:n]] + _RNG.standard_normal((n, 3)) for n in (36, 6))
NEW[0] = X[20]
Y = np.where(np.arange(36) < 12, TRUTH, -1)
FORMS = {
    "dense": (X, NEW, {}),
    "sparse": (sp.csr_array(X), sp.csr_array(NEW), {}),
    "precomputed": (rbf_kernel(X), rbf_kernel(NEW, X), {"graph": "precomputed"}),
}
SHORT = {"num_samples": 12, "num_chains": 1}
GIVEN = 0.2 + 0.4 * np.eye(3)[TRUTH]
SHARES = {"class_proportions": [0.5, 0.3, 0.2]}
DDD = {
    "graph_gp_shares": {"base": "graph_gp", **SHARES},
    "graph_gp_collapsed": {"base": "graph_gp", "sampler": "collapsed"},
    "graph_gp_joint": {"base": "graph_gp", "sampler": "joint", "num_warmup": 10},
    "logistic_shares": {"base": "logistic", **SHARES},
    "logistic_joint": {"base": "logistic", "sampler": "joint", "num_warmup": 10},
    "program_joint": {"base": nb.logistic_base, "sampler": "joint", "num_warmup": 10},
    "uniform": {"base": "uniform"},
    "array_collapsed": {"base": GIVEN, "sampler": "collapsed"},
    "array_nuts": {"base": GIVEN, "sampler": "nuts", "num_warmup": 10},
    "arrays_shares": {"base": np.array([GIVEN, GIVEN[::-1]]), **SHARES},
}
# name: (estimator, form of the data, options)
CASES = {
    **{name: ("DDDClassifier", "dense", SHORT | options) for name, options in DDD.items()},
    **{f"graph_gp_{f}": ("DDDClassifier", f, SHORT | {"base": "graph_gp"}) for f in FORMS},
    **{f"logistic_{f}": ("DDDClassifier", f, SHORT | {"base": "logistic"}) for f in FORMS},
    **{
        f"{kind}_{form}": (kind, form, {})
        for kind in ("HarmonicClassifier", "LabelIterationClassifier", "ParametricNeBC")
        for form in FORMS
    },
    "LengthScaleLearner": ("LengthScaleLearner", "dense", {}),
}


def fit(name):
    kind, form, options = CASES[name]
    data, _, graph = FORMS[form]
    return getattr(nb, kind)(**options, **graph).fit(data, Y)


def answers(name, model, **options):
    """Return the numbers that a model gives for its own rows and for new ones."""
    new = FORMS[CASES[name][1]][1]
    if not hasattr(model, "results"):
        return {"new": model.transform(new)}
    tables = {"own": model.results(**options), "new": model.results(new, **options)}
    found = {
        f"{rows}_{column}": values.to_numpy(float, na_value=np.nan)
        for rows, table in tables.items()
        for column, values in table.drop(
            columns=["given", "prediction_set"], errors="ignore"
        ).items()
    }
    if hasattr(model, "posterior_"):
        found["labels"] = model.posterior_.labels
        found["counts"] = model.posterior_.class_count_intervals().to_numpy()
        found["accuracy"] = model.posterior_.expected_accuracy().to_numpy()
        found["sets"] = model.posterior_.prediction_sets()
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    expected = {}
    for name in CASES:
        model = fit(name)
        nb.save(model, FOLDER / f"{name}.nc")
        expected |= {f"{name}/{key}": value for key, value in answers(name, model).items()}
    np.savez_compressed(FOLDER / "answers.npz", **expected)
