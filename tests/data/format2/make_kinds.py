"""Write one model of every kind that commit c847fe1 can store. Run it with that commit's code."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline

import nebc_bayes as nb
from nebc_bayes.cli.main import main
from tests.data.format1 import make as format1
from tests.data.format1.make import GIVEN, NEW, SHORT, TRUTH, X, Y

FOLDER = Path(__file__).parent
JOINT = {"sampler": "joint", "num_warmup": 10}
OPTIONS = {
    "random": {"label_design": "random"},
    "chosen_collapsed": {"label_design": "chosen", "sampler": "collapsed"},
    "graph_gp": {"base": "graph_gp"},
    "graph_gp_joint": {"base": "graph_gp", **JOINT},
    "logistic": {"base": "logistic"},
    "logistic_joint": {"base": "logistic", **JOINT},
    "uniform": {"base": "uniform"},
    "array_nuts": {"base": GIVEN, "sampler": "nuts", "num_warmup": 10},
}
POINT_ESTIMATES = ["HarmonicClassifier", "LabelIterationClassifier", "ParametricNeBC"]
TABLES = ["pipeline", "command"]
NAMES = [*OPTIONS, *POINT_ESTIMATES, "LengthScaleLearner", "from_format1", *TABLES]
WORDS = np.array([["oak", "acorn", "bark"], ["pine", "cone", "resin"], ["fern", "frond", "spore"]])


def raw_table(x):
    """Numbers with a decimal comma, categories, dates and text."""
    rng, kinds = np.random.default_rng(len(x)), TRUTH[: len(x)]
    notes = [f"plant {n} has {' and '.join(rng.choice(WORDS[k], 3))}" for n, k in enumerate(kinds)]
    return pd.DataFrame(
        {
            "height": [f"{value:.2f}".replace(".", ",") for value in x[:, 0]],
            "girth": x[:, 1].round(2),
            "soil": np.array(["clay", "sand", "loam"])[x.argmax(axis=1)],
            "seen": pd.date_range("2024-01-13", periods=len(x), freq="9D").strftime("%d/%m/%Y"),
            "note": notes,
        }
    )


def answers(name, model):
    new = raw_table(NEW) if name in TABLES else NEW
    if name in TABLES:
        new, model = model[0].transform(new), model[1]
    if not hasattr(model, "results"):
        return {f"{name}/new": model.transform(new)}
    found = {f"{name}/own": model.label_distributions_, f"{name}/new": model.predict_proba(new)}
    if hasattr(model, "posterior_"):
        found[f"{name}/labels"] = model.posterior_.labels
        found[f"{name}/counts"] = model.posterior_.class_count_intervals().to_numpy()
        found[f"{name}/accuracy"] = model.posterior_.expected_accuracy().to_numpy()
    return found


def load(name):
    return nb.load(FOLDER / f"{name}.nc", encoder=name in TABLES)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    models = {name: nb.DDDClassifier(**SHORT, **options) for name, options in OPTIONS.items()}
    models |= {name: getattr(nb, name)() for name in [*POINT_ESTIMATES, "LengthScaleLearner"]}
    models = {name: model.fit(X, Y) for name, model in models.items()}
    models["from_format1"] = nb.load(format1.FOLDER / "graph_gp_shares.nc")
    pipeline = make_pipeline(nb.TableEncoder(text="note"), nb.DDDClassifier(**SHORT))
    models["pipeline"] = pipeline.fit(raw_table(X), Y)
    for name, model in models.items():
        nb.save(model, FOLDER / f"{name}.nc")

    table = FOLDER / "table.csv"
    raw_table(X).assign(kind=np.array(["a", "b", "c", ""])[Y]).to_csv(table, index=False)
    flags = ["--label", "kind", "--text", "note", "--save", str(FOLDER / "command.nc")]
    assert main(["fit", str(table), *flags]) == 0
    table.unlink()

    expected = {key: value for name in NAMES for key, value in answers(name, load(name)).items()}
    np.savez_compressed(FOLDER / "answers_of_kinds.npz", **expected)
