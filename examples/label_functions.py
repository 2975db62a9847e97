"""Make functions.csv: SciPy's one-line descriptions, each with a language model's guess."""

import importlib
import inspect
from pathlib import Path

import pandas as pd

import nebc_bayes as nb

TOPICS = {
    "linalg": "linear algebra: matrices and their decompositions",
    "ndimage": "image processing on multidimensional arrays",
    "optimize": "optimization and root finding",
    "signal": "signal processing: filters and spectra",
    "special": "special mathematical functions",
    "stats": "statistics: distributions and hypothesis tests",
}


def descriptions():
    for topic in TOPICS:
        module = importlib.import_module(f"scipy.{topic}")
        for name in module.__all__:
            lines = (inspect.getdoc(getattr(module, name)) or "").split("\n\n")
            # A compiled function's first lines are its signature.
            prose = [line for line in lines if line and not line.startswith(f"{name}(")]
            if prose and callable(getattr(module, name)):
                yield " ".join(prose[0].split())[:150], topic


table = pd.DataFrame(descriptions(), columns=["text", "topic"]).drop_duplicates("text")
table = table.sample(frac=1, random_state=0)
encoder = nb.TableEncoder(embed=True, text="text").fit(table[["text"]])
topics = encoder.transform(pd.DataFrame({"text": TOPICS.values()}, list(TOPICS)))
table["model"] = (encoder.transform(table) @ topics.T).idxmax(axis=1)
table.to_csv(Path(__file__).with_name("functions.csv"), index=False)
