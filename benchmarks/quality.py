"""Accuracy and calibration: `python -m benchmarks.quality [--write] [PART ...]`."""

import warnings

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from tqdm import tqdm

import nebc_bayes as nb
from benchmarks.data import SSL_BOOK, keep_labels, label_sets, load
from benchmarks.metrics import accuracy, coverage, scores
from benchmarks.peers import peer_graph, peer_predictions
from benchmarks.report import choose_parts, machine, publish
from nebc_bayes.bases.draws import mean_probs

SUITE = ["digits", "mnist5k", "wdbc", "pima", "ionosphere", "digit1", "usps", "coil"]
# No default was chosen with these in view.
UNSEEN = [
    "satimage",
    "texture",
    "spambase",
    "phoneme",
    "vowel",
    "iris",
    "wisconsin",
    "bci",
    "g241n",
]
OURS = "DDDClassifier"
NAMES = {
    "logistic": "Logistic regression",
    "spreading": "scikit-learn LabelSpreading",
    "laplace": "graphlearning Laplace",
    "laplace_cmn": "Laplace, class mass normalised",
    "poisson": "graphlearning Poisson",
}
METRICS = ["accuracy", "log loss", "ECE"]
COVERAGE = ["set coverage", "set size", "count coverage", "count width", "accuracy coverage"]


def one_trial(models, X, W, y, rows):
    """Yield the scores of every method on one set of labels."""
    given = keep_labels(y, rows)
    hidden = given < 0
    truth = y[hidden]
    for peer, probs in peer_predictions(X, W, given).items():
        if peer == "poisson":
            yield {"method": NAMES[peer], "accuracy": accuracy(probs[hidden], truth)}
        else:
            yield {"method": NAMES[peer], **scores(probs[hidden], truth)}
    model = models[0].fit(X, given)
    posterior = model.posterior_
    ours = scores(model.label_distributions_[hidden], truth)
    yield {"method": OURS, **ours, **coverage(posterior, truth, hidden)}
    if len(models) == 1:
        return
    problem = posterior.problem
    base = mean_probs(problem.base)
    # What sampler="collapsed" averages, on the same base draws and without drawing y.
    exact = problem.walk @ posterior.exact().atom_mean
    gaps = posterior.gap_to_exact()[hidden]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        uniform = models[1].fit(X, given).label_distributions_  # a closed form: no draw matters
    yield {"method": "base alone", **scores(base[hidden], truth)}
    yield {"method": "base and walk (α = ∞)", **scores((problem.walk @ base)[hidden], truth)}
    yield {
        "method": "collapsed",
        **scores(exact[hidden], truth),
        "gap": gaps.max(),
        "mean gap": gaps.mean(),
    }
    yield {"method": "uniform base", **scores(uniform[hidden], truth)}


def run_cells(names, trials, ablate):
    """Return each method's mean scores in each cell."""
    records = []
    for name in tqdm(names, disable=None):
        X, y = load(name)
        W = peer_graph(X)
        # One estimator for all trials keeps the graph and its spectrum.
        models = [nb.DDDClassifier()]
        if ablate:
            models.append(nb.DDDClassifier(base="uniform", num_samples=4))
        for cell in ["10", "100"] if name in SSL_BOOK else ["1pc", "5pc", "100r"]:
            for rows in list(label_sets(name, cell))[:trials]:
                results = one_trial(models, X, W, y, rows)
                records += [{"cell": f"{name} {cell}", **result} for result in results]
    return pd.DataFrame(records).groupby(["method", "cell"], sort=False).mean()


def markdown(table, formats):
    cells = table.astype(object).where(table.notna(), None)
    return cells.to_markdown(floatfmt=("", *formats), missingval="none")


def overall(results):
    means = results.groupby("method", sort=False).mean()
    table = markdown(means.loc[[*NAMES.values(), OURS], METRICS], [".1f", ".3f", ".3f"])
    return (
        f"{table}\n\n{markdown(means.loc[[OURS], COVERAGE], ['.1f', '.2f', '.1f', '.1f', '.1f'])}"
    )


def by_cell(results):
    ours, peers = results.loc[OURS], results.loc[list(NAMES.values())].groupby("cell")
    best = peers["accuracy"].max()
    table = pd.DataFrame(
        {
            "accuracy": ours["accuracy"],
            "vs best peer": ours["accuracy"] - best,
            "vs logistic": ours["accuracy"] - results.loc[NAMES["logistic"], "accuracy"],
            "log loss": ours["log loss"],
            "best peer's": peers["log loss"].min(),
            "ECE": ours["ECE"],
            "best peer's ": peers["ECE"].min(),
            **{name: ours[name] for name in COVERAGE[:4]},
        }
    ).loc[ours.index]
    return markdown(table, [".1f", "+.1f", "+.1f", *[".3f"] * 4, ".0f", ".2f", ".0f", ".1f"])


def suite(write):
    results = run_cells(SUITE, trials=None, ablate=True)
    publish("suite", f"{overall(results)}\n\n{machine()}", write)
    publish("cells", by_cell(results), write)
    means = results.groupby("method").mean().rename({OURS: "rho_lambda (the default)"})
    order = [
        "base alone",
        "base and walk (α = ∞)",
        "rho_lambda (the default)",
        "collapsed",
        "uniform base",
    ]
    gaps = results.loc["collapsed"]
    text = (
        f"{markdown(means.loc[order, METRICS], ['.2f', '.4f', '.4f'])}\n\n"
        f"A row's probabilities under `rho_lambda` differ from `collapsed` by "
        f"{gaps['mean gap'].mean():.4f} on average. The largest gap in a fit averages "
        f"{gaps['gap'].mean():.3f}, and {gaps['gap'].max():.3f} in the worst cell."
    )
    publish("ablation", text, write)


def unseen(write):
    results = run_cells(UNSEEN, trials=5, ablate=False)
    publish("unseen", f"{overall(results)}\n\n{by_cell(results)}", write)


def queries(write):
    """From one label per class, ask for 40 more: five at a time, or at random."""
    (X, y), model = load("digits"), nb.DDDClassifier()
    results = []
    for trial, start in enumerate(label_sets("digits", "1pc")):
        chosen = start
        for _ in range(8):
            chosen = np.append(chosen, model.fit(X, keep_labels(y, chosen)).rows_to_label(5))
        others = np.setdiff1d(np.arange(len(y)), start)
        random = np.append(start, np.random.default_rng(trial).choice(others, 40, replace=False))
        at_once = np.append(start, model.fit(X, keep_labels(y, start)).rows_to_label(40))
        fits = (
            model.fit(X, keep_labels(y, rows)).transduction_ for rows in (chosen, at_once, random)
        )
        results.append(
            [
                100 * np.delete(p == y, r).mean()
                for p, r in zip(fits, (chosen, at_once, random), strict=True)
            ]
        )
    index = ["8 batches of 5", "one batch of 40", "at random"]
    table = pd.DataFrame(results, columns=index).agg(["mean", "min"]).T
    publish(
        "queries", markdown(table.set_axis(["accuracy", "worst trial"], axis=1), [".1f"] * 2), write
    )


def wrong_labels(write):
    (X, y), model = load("digits"), nb.DDDClassifier()
    areas = []
    for trial, rows in enumerate(label_sets("digits", "100r")):
        rng, given = np.random.default_rng(trial), keep_labels(y, rows)
        flipped = rng.choice(rows, 10, replace=False)
        given[flipped] = (y[flipped] + rng.integers(1, 10, 10)) % 10
        doubt = model.fit(X, given).suspect_labels()["label_doubt"].reindex(rows, fill_value=0)
        areas.append(roc_auc_score(np.isin(rows, flipped), doubt))
    text = (
        f"The AUROC is {np.mean(areas):.3f} over 10 trials, and {np.min(areas):.3f} in the worst."
    )
    publish("wrong-labels", text, write)


PARTS = {"suite": suite, "unseen": unseen, "queries": queries, "wrong-labels": wrong_labels}

if __name__ == "__main__":
    chosen, write = choose_parts(PARTS, __doc__)
    warnings.simplefilter("ignore", nb.DataWarning)
    for part in chosen:
        part(write)
