"""Measure how often the intervals hold, with each table left out of the fitted constants."""

import warnings
from unittest import mock

import numpy as np
import pandas as pd

import nebc_bayes as nb
from benchmarks import tuning
from benchmarks.data import FURTHER, PRACTICE, draw_labels, keep_labels, load, load_pbmc
from benchmarks.intervals.cases import choose_labels
from benchmarks.intervals.designs import DESIGNS, TABLES, pick
from benchmarks.intervals.scores import binomial_width, interval_scores
from benchmarks.intervals.tune import priors_without
from benchmarks.metrics import scores
from nebc_bayes.bases.stack import Stack
from nebc_bayes.calibration import priors

QUOTA = 40
FIRST_SEED, TRIALS = 200, 5  # No prior was fitted on these seeds.
CELLS = ["5pc", "100r", "400r"]


def measure(model, truth, sample):
    """Score a fit. `sample` has the rows from which a binomial interval would be taken."""
    posterior, hidden, size = model.posterior_, model.rows_.y < 0, truth.max() + 1
    counts, accuracy = (
        posterior.class_count_intervals() / hidden.sum(),
        posterior.expected_accuracy(),
    )
    true, row = truth[hidden], scores(posterior.proba[hidden], truth[hidden])
    shares = np.bincount(true, minlength=size) / len(true)
    row |= interval_scores("count", counts["lower"], counts["upper"], shares)
    row |= interval_scores("hit", accuracy["lower"], accuracy["upper"], row["accuracy"] / 100)
    row["binomial"] = binomial_width(truth[sample], size, len(true) + len(sample))
    row["under"] = 100 * (row["accuracy"] / 100 < accuracy["lower"])
    row["design"] = model.label_design_

    rarest = true == np.where(shares > 0, shares, 1).argmin()
    kinds = {"ordinary": {}, "per class": {"per_class": True}}
    if posterior.held_out.design != "chosen" and len(posterior.held_out.classes) >= 9:
        kinds["calibrated"] = {"calibrated": True}
    for name, options in kinds.items():
        sets = posterior.prediction_sets(**options)[hidden]
        covered = 100 * sets[np.arange(len(true)), true]
        row |= {f"{name} all": covered.mean(), f"{name} rarest": covered[rarest].mean()}
        row[f"{name} size"] = sets.sum(axis=1).mean()
    return row


def labels_of(truth, cell, trial):
    """Return the labelled rows, or None where the table cannot have this cell."""
    sizes, rng = np.bincount(truth), np.random.default_rng(trial)
    if cell != "short quota":
        too_few = cell.endswith("pc") and sizes.min() < 1.5 * int(cell[:-2])
        return None if too_few else draw_labels(truth, cell, trial)
    if len(sizes) < 3 or np.sort(sizes)[1] < 1.5 * QUOTA:
        return None
    members = [rng.permutation(np.flatnonzero(truth == k)) for k in range(len(sizes))]
    return np.concatenate([rows[:QUOTA] for rows in members])


def trial_rows(X, truth, cells, base_constants, trials):
    model = nb.DDDClassifier(base=Stack(base_constants))
    for cell in cells:
        for trial in trials:
            model.set_params(random_state=trial, label_design="auto")
            if cell.removeprefix("told ") in DESIGNS:
                yield from picked(model, X, truth, cell, trial)
                continue
            if cell == "chosen":
                yield from chosen_and_audited(model, X, truth, trial)
                continue
            kept = np.arange(len(truth))
            if cell == "short quota":  # one class keeps a quarter of the quota's rows
                kept = np.delete(
                    kept, np.flatnonzero(truth == trial % (truth.max() + 1))[QUOTA // 4 :]
                )
            if (rows := labels_of(truth[kept], cell, trial)) is not None:
                model.fit(X[kept], keep_labels(truth[kept], rows))
                yield {"cell": cell, **measure(model, truth[kept], rows)}


def picked(model, X, truth, cell, trial):
    rows, told = pick(X, truth, cell.removeprefix("told "), trial)
    told = told if cell.startswith("told") else {"label_design": "auto"}
    if told:
        model.set_params(classes=np.unique(truth), label_design=told.get("label_design", "auto"))
        model.fit(X, keep_labels(truth, rows), strata=told.get("strata"))
        yield {"cell": cell, **measure(model, truth, rows)}


def chosen_and_audited(model, X, truth, trial):
    rows = choose_labels(model.set_params(label_design="chosen"), X, truth, trial)
    model.fit(X, keep_labels(truth, rows))
    yield {"cell": "chosen", **measure(model, truth, rows)}
    audit = model.rows_to_audit(80)
    if len(rows) + 100 < len(truth):
        mask = np.isin(np.arange(len(truth)), audit)
        model.fit(X, keep_labels(truth, np.append(rows, audit)), audit=mask)
        yield {"cell": "audit", **measure(model, truth, audit)}


def run(tables, cells, trials=range(FIRST_SEED, FIRST_SEED + TRIALS)):
    found = []
    for name, (X, truth) in tables:
        with (
            mock.patch.object(priors, "PRIORS", priors_without(name)),
            warnings.catch_warnings(action="ignore"),
        ):
            found += [
                {"table": name, **row}
                for row in trial_rows(X, truth, cells, tuning.constants_without(name), trials)
            ]
    return pd.DataFrame(found)


def intervals_table(found):
    def line(rows):
        mean = rows.mean(numeric_only=True)
        error = rows.groupby("table")[["count coverage", "hit coverage"]].mean().sem()
        error = error.astype(object).map(" ± {:.1f}".format, na_action="ignore").fillna("")
        designs = rows["design"].value_counts(normalize=True)
        return {
            "Fits": len(rows),
            "Design taken": f"{designs.index[0]} {designs.iloc[0]:.0%}",
            "Counts: coverage %": f"{mean['count coverage']:.1f}{error.iloc[0]}",
            "score": f"{mean['count score']:.3f}",
            "width / binomial": f"{mean['count width'] / mean['binomial']:.2f}",
            "Accuracy: coverage %": f"{mean['hit coverage']:.1f}{error.iloc[1]}",
            "score ": f"{mean['hit score']:.3f}",
        }

    lines = {f"`{cell}`": line(rows) for cell, rows in found.groupby("cell", sort=False)}
    return pd.DataFrame(lines).T.to_markdown(disable_numparse=True)


def designs_table(found):
    def line(rows):
        mean, error = (
            rows.mean(numeric_only=True),
            rows.groupby("table")["count coverage"].mean().sem(),
        )
        return {
            "Counts: coverage %": f"{mean['count coverage']:.0f} ± {error:.0f}",
            "score": f"{mean['count score']:.3f}",
            "Accuracy %": f"{mean['accuracy']:.1f}",
            "under its lower bound, % of fits": f"{mean['under']:.0f}",
        }

    lines = {cell: line(rows) for cell, rows in found.groupby("cell", sort=False)}
    return pd.DataFrame(lines).T.to_markdown(disable_numparse=True)


def sets_table(found):
    mean = found.groupby("cell", sort=False).mean(numeric_only=True)
    columns = {
        kind: [
            f"{r[f'{kind} all']:.1f} / {r[f'{kind} rarest']:.1f} / {r[f'{kind} size']:.2f}"
            for _, r in mean.iterrows()
        ]
        for kind in ("ordinary", "calibrated", "per class")
    }
    return pd.DataFrame(columns, [f"`{cell}`" for cell in mean.index]).to_markdown()


def tables_of(names):
    return ((name, load(name)) for name in names)


def main():
    found = run(tables_of(PRACTICE), CELLS)
    return {"main": intervals_table(found), "sets": sets_table(found)}


def other():
    cells, trials = ["1pc", "30pc", "short quota", "chosen"], range(FIRST_SEED, FIRST_SEED + 2)
    return {"other": intervals_table(run(tables_of(PRACTICE), cells, trials))}


def designs():
    cells = DESIGNS + [f"told {design}" for design in DESIGNS]
    return {"designs": designs_table(run(tables_of(TABLES), cells, range(3)))}


def further_designs():
    return {"further-designs": designs_table(run(tables_of(FURTHER), DESIGNS, range(2)))}


def further():
    return {"further": intervals_table(run(tables_of(FURTHER), CELLS))}


def pbmc(folder):
    return {"pbmc": intervals_table(run([("pbmc", load_pbmc(folder))], ["3pc"]))}
