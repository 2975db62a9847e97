"""Starting from the classes' names, and labels that name only a parent."""

import numpy as np
import pandas as pd

import nebc_bayes as nb

SETS, TRIALS = ("banking-12", "banking-30", "emotion", "debian"), 4
SECTIONS = {
    "net": "networking",
    "admin": "system administration",
    "sound": "sound and music",
    "text": "text processing",
    "mail": "e-mail",
}
FOREIGN = "weather forecast"


def texts(folder, name):
    """Return the encoder, the table, the true classes, and their descriptions."""
    table = pd.read_csv(folder / f"{name}.csv")
    if name == "debian":
        table = table.sample(1_500, random_state=0)
        table = table.rename(columns={"description": "text", "section": "truth"})
    names = {each: SECTIONS.get(each, each) for each in sorted(table["truth"].unique())}
    return nb.TableEncoder(embed=True).fit(table[["text"]]), table[["text"]], table["truth"], names


def accuracy(model, truth, rows):
    return 100 * np.mean((model.transduction_ == truth)[rows])


def with_no_label(encoder, table, truth, names):
    given = encoder.zero_shot(table, names)
    model = nb.DDDClassifier().fit(encoder.transform(table), prior_proba=given)
    bounds = 100 * model.posterior_.expected_accuracy()
    return {
        "The nearest name": 100 * np.mean(given.idxmax(axis=1) == truth),
        "No label": accuracy(model, truth, slice(None)),
        "Its interval, from": bounds["lower"],
        "Its interval, to": bounds["upper"],
    }


def with_labels(encoder, table, truth, names, trial):
    X, rng = encoder.transform(table), np.random.default_rng(trial)
    order, moved = rng.permutation(len(truth)), np.roll(list(names.values()), trial + 1)
    for count, title, descriptions in (
        (20, "without names", None),
        (20, "with names", names),
        (80, "without names", None),
        (80, "with names", names),
        (80, "with shuffled names", dict(zip(names, moved, strict=True))),
    ):
        y, given = (
            truth.where(order < count),
            descriptions and encoder.zero_shot(table, descriptions),
        )
        model = nb.DDDClassifier(classes=list(names)).fit(X, y, prior_proba=given)
        yield f"{count} labels {title}", (found := accuracy(model, truth, y.isna()))
        if title == "with names":
            _, lower, upper = 100 * model.posterior_.expected_accuracy()
            yield f"{count} labels with names: the interval holds", 100 * (lower <= found <= upper)


def absent_classes(encoder, table, truth, names):
    """Take some classes' rows out, one at a time, and then add a name of another subject."""
    for name in [*list(names)[:: -(-len(names) // 6)], FOREIGN]:
        rows = table[truth != name]
        given = encoder.zero_shot(rows, {name: name} | names)
        model = nb.DDDClassifier().fit(encoder.transform(rows), prior_proba=given)
        counts = model.posterior_.class_count_intervals().loc[name]
        yield 100 * np.mean(model.transduction_ == name), counts["lower"] == 0


def names(folder):
    lines = {}
    for name in SETS:
        case = texts(folder, name)
        trials = pd.DataFrame(dict(with_labels(*case, trial)) for trial in range(TRIALS))
        shares, reaches = np.transpose(list(absent_classes(*case)))
        lines[name] = with_no_label(*case) | trials.mean().to_dict()
        lines[name]["An absent class's rows"] = shares.mean()
        lines[name]["Absent classes under 3%, or with an interval from 0"] = 100 * np.mean(
            (shares < 3) | (reaches > 0)
        )
    table = pd.DataFrame(lines).assign(Mean=lambda table: table.mean(axis=1))
    return {"names": table.rename_axis("%").to_markdown(floatfmt=".1f")}


def hierarchies(folder):
    """Yield the features, the classes, their parents, and how many labels are exact and coarse."""
    cells = pd.read_csv(folder / "blood-batches.csv")
    truth = cells["truth"]
    parents = {k: p for k in truth.unique() for p in ("T", "Mono") if p in k.split("_")}
    yield "blood cells", cells.filter(regex=r"\d$"), truth, parents, 5, 200
    encoder, table, truth, names = texts(folder, "banking-30")
    parents = {name: f"group {k // 3}" for k, name in enumerate(names)}
    yield "banking-30", encoder.transform(table), truth, parents, 2, 300


def coarse_trial(X, truth, parents, each, count, trial):
    rng = np.random.default_rng(trial)
    exact = truth.index.isin(truth.groupby(truth).sample(each, random_state=trial).index)
    drawn = truth.index.isin(rng.choice(truth.index[~exact], count, replace=False))
    y = truth.where(exact, truth.replace(parents).where(drawn))
    model = nb.DDDClassifier(parents=parents).fit(X, y)
    coarse = y.isin(parents.values())
    dropped = nb.DDDClassifier().fit(X, y.mask(coarse))
    true = pd.concat([truth.value_counts(), truth.map(parents).value_counts()]) / len(truth)
    shares = model.posterior_.class_shares().loc[true.index]
    held = true.between(shares["lower"], shares["upper"])
    given_a_child = pd.Series(model.transduction_, truth.index).map(parents)[coarse] == y[coarse]
    return {
        "Accuracy, coarse labels dropped": accuracy(dropped, truth, y.isna()),
        "Accuracy, with them": accuracy(model, truth, y.isna()),
        "Coarse rows given a child": 100 * given_a_child.mean(),
        "Classes' shares covered": 100 * held[: truth.nunique()].mean(),
        "Parents' shares covered": 100 * held[truth.nunique() :].mean(),
    }


def coarse(folder):
    lines = {}
    for name, *case in hierarchies(folder):
        trials = pd.DataFrame(coarse_trial(*case, trial) for trial in range(3 * TRIALS))
        lines[name] = trials.apply(lambda column: f"{column.mean():.1f} ± {column.sem():.1f}")
    return {"coarse": pd.DataFrame(lines).rename_axis("%").to_markdown()}
