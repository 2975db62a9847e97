"""A folder of Fashion-MNIST's pictures under the default image model. It needs the extra images."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.linear_model import LogisticRegression

import nebc_bayes as nb
from benchmarks import data

SIZE, TRIALS = 3_000, 10


def save_pictures(folder):
    """Write the first pictures of the test set, and return their paths, pixels and classes."""
    pixels, y = (part[-10_000:][:SIZE] for part in data.fashion_pixels())
    paths = [str(Path(folder) / f"{number:04}.png") for number in range(SIZE)]
    for path, picture in zip(paths, pixels, strict=True):
        Image.fromarray(picture.reshape(28, 28)).save(path)
    return paths, pixels / 255, y


def trial(X, pixels, y, cell, number):
    partial = data.keep_labels(y, rows := data.draw_labels(y, cell, number))
    vectors = X.to_numpy()
    predicted = {
        "The default": nb.DDDClassifier().fit(X, partial).transduction_,
        "Logistic regression": LogisticRegression().fit(vectors[rows], y[rows]).predict(vectors),
        "The same, C = 100": LogisticRegression(C=100, max_iter=1_000)
        .fit(vectors[rows], y[rows])
        .predict(vectors),
        "The default, on the pixels": nb.DDDClassifier().fit(pixels, partial).transduction_,
    }
    return {name: 100 * np.mean((found == y)[partial < 0]) for name, found in predicted.items()}


def table():
    with tempfile.TemporaryDirectory() as folder:
        paths, pixels, y = save_pictures(folder)
        X = nb.TableEncoder(images="path").fit_transform(pd.DataFrame({"path": paths}))
    lines = {}
    for title, cell in {"5 labels a class": "5pc", "100 random labels": "100r"}.items():
        trials = pd.DataFrame(trial(X, pixels, y, cell, number) for number in range(TRIALS))
        lines[title] = trials.apply(lambda column: f"{column.mean():.1f} ± {column.sem():.1f}")
    return {"pictures": pd.DataFrame(lines).T.rename_axis("Accuracy, %").to_markdown()}
