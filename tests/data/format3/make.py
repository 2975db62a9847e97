"""Write one model of each kind that format 3 added. Run it with the code of commit a9e975e."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics.pairwise import rbf_kernel

import nebc_bayes as nb
from nebc_bayes.cli.main import main
from tests.data.format1.make import GIVEN, NEW, SHORT, TRUTH, X, Y
from tests.data.format2 import make_kinds

FOLDER = Path(__file__).parent
ROWS = np.arange(len(X))
GRADES = pd.CategoricalDtype(["low", "middle", "high"], ordered=True)
VOTES = pd.DataFrame({f"m{n}": np.where(n == ROWS % 7, (TRUTH + 1) % 3, TRUTH) for n in range(3)})
TAGS = pd.DataFrame({"first": TRUTH == 0, "wide": X[:, 1] > 0.5}).astype(float)
TAGS = TAGS.where(ROWS[:, None] < [20, 16])
FEW_COUNTS = (3 * np.eye(3, dtype=int)[TRUTH] + (ROWS[:, None] % 4 == 0)) * (ROWS < 24)[:, None]
# Each kind's parameters, its y, the further arguments of `fit`, and those that new rows bring.
KINDS = {
    "votes": ({}, Y, {"votes": VOTES}, {"votes": VOTES[:6]}),
    "votes_alone": ({}, None, {"votes": VOTES}, {"votes": VOTES[:6]}),
    "ordered": ({}, pd.Categorical.from_codes(Y, dtype=GRADES), {}, {}),
    "anchors": ({"base": "uniform", "anchors": 6}, Y, {}, {}),
    "anchors_logistic": ({"base": "logistic", "anchors": 6}, Y, {}, {}),
    "counts": ({}, FEW_COUNTS, {}, {}),
    "many_counts": ({}, 20 * FEW_COUNTS, {}, {}),
    "groups": ({}, Y, {"groups": ROWS // 2}, {}),
    "costs": ({"costs": [[0, 9, 9], [1, 0, 1], [1, 1, 0]]}, Y, {}, {}),
    "audit": ({}, Y, {"audit": (ROWS >= 5) & (Y >= 0)}, {}),
    "sampled_shares": ({"class_proportions": [0.4, 0.3, 0.3]}, Y, {"rows_left_out": 60}, {}),
    "network": (
        {},
        Y,
        {"affinity": rbf_kernel(X), "prior_proba": GIVEN},
        {"affinity": rbf_kernel(NEW, X), "prior_proba": GIVEN[:6]},
    ),
    "joint": ({"base": "logistic", "sampler": "joint", "num_warmup": 10}, Y, {}, {}),
}
FROM_FORMAT_2 = "random"
NAMES = [*KINDS, "tags", "command", "from_format2"]


def answers(name, model):
    new, beside = NEW, KINDS[name][3] if name in KINDS else {}
    if name == "command":
        new, model = model[0].transform(make_kinds.raw_table(NEW)), model[1]
    found = {
        "own": model.label_distributions_,
        "new": model.predict_proba(new, **beside),
        "predicted": model.transduction_.astype(str),
        "new_predicted": model.predict(new, **beside).astype(str),
    }
    for number, part in enumerate(getattr(model, "estimators_", [model])):
        table, posterior = part.results(new, **beside), part.posterior_
        found[f"{number}/new_bounds"] = table[["lower", "upper"]].to_numpy()
        found[f"{number}/labels"] = posterior.labels
        found[f"{number}/counts"] = posterior.class_count_intervals().to_numpy()
        found[f"{number}/accuracy"] = posterior.expected_accuracy().to_numpy()
        found[f"{number}/doubts"] = part.suspect_labels()["label_doubt"].to_numpy()
        if posterior.problem.counts is None:  # On counts they were wrong, and are now refused.
            found[f"{number}/shares"] = posterior.class_shares(by=ROWS % 2).to_numpy()
        found[f"{number}/design"] = np.array(str(part.label_design_))
    return {f"{name}/{key}": value for key, value in found.items()}


def load(name):
    return nb.load(FOLDER / f"{name}.nc", encoder=name == "command")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    models = {
        name: nb.DDDClassifier(**SHORT, **parameters).fit(X, y, **further)
        for name, (parameters, y, further, _) in KINDS.items()
    }
    models["tags"] = nb.MultiLabelDDD(num_samples=4).fit(X, TAGS)
    models["from_format2"] = make_kinds.load(FROM_FORMAT_2)
    for name, model in models.items():
        nb.save(model, FOLDER / f"{name}.nc")

    table, names = FOLDER / "table.csv", np.array([*GRADES.categories, ""])
    make_kinds.raw_table(X).assign(kind=names[Y], ann=names[VOTES["m0"]]).to_csv(table, index=False)
    flags = ["--label", "kind", "--text", "note", "--votes", "ann", "--order", *GRADES.categories]
    short = ["--num-samples", "12", "--num-chains", "1"]
    assert main(["fit", str(table), *flags, *short, "--save", str(FOLDER / "command.nc")]) == 0
    table.unlink()

    expected = {key: value for name in NAMES for key, value in answers(name, load(name)).items()}
    np.savez_compressed(FOLDER / "answers.npz", **expected)
