"""The tables that the jobs read. Each has 5 labels of each class."""

from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from benchmarks.data import keep_labels, label_sets, load
from benchmarks.speed.cold import FOLDER


def _saved(name, X, y, truth):
    np.savez(FOLDER / f"{name}.npz", X=X, y=y, truth=truth)
    return FOLDER / f"{name}.npz"


def _first_labels(truth):
    return np.where(np.arange(len(truth)) < 5 * (truth.max() + 1), truth, -1)


@cache
def public(name):
    X, truth = load(name)
    return _saved(name, X, keep_labels(truth, next(iter(label_sets(name, "5pc", trials=1)))), truth)


def many_classes(num_classes):
    """10,000 rows of 20 columns, around one centre for each class."""
    rng, truth = np.random.default_rng(0), np.arange(10_000) % num_classes
    X = 1.2 * rng.standard_normal((num_classes, 20))[truth] + rng.standard_normal((10_000, 20))
    return _saved(f"classes{num_classes}", X, _first_labels(truth), truth)


def _curved_clusters(size, columns, seed):
    """Ten overlapping classes on an 8-dimensional surface."""
    shape, truth = np.random.default_rng(0), np.arange(size) % 10
    centers, directions = 1.5 * shape.standard_normal((10, 8)), shape.standard_normal((8, columns))
    noise = np.random.default_rng(seed).standard_normal((size, 8))
    return np.sin((centers[truth] + noise) @ directions / 6), truth


def many_rows(size):
    X, truth = _curved_clusters(size, 50, seed=1)
    return _saved(f"rows{size}", X, _first_labels(truth), truth)


def many_tags(count):
    """Each tag is a random linear rule, and 200 of the 5,000 rows are labelled whole."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5_000, 20))
    truth = (X @ rng.normal(size=(20, count)) > 0).astype(int)
    return _saved(f"tags{count}", X, np.where(np.arange(5_000)[:, None] < 200, truth, -1), truth)


def many_texts(size):
    """Eight words each. Half follow one Zipf law, and half a law of the text's own class."""
    rng, truth = np.random.default_rng(0), np.arange(size) % 10
    letters = rng.choice(list("abcdefghijklmnopqrstuvwxyz"), (20_000, 7))
    vocabulary = np.array(["".join(word) for word in letters])
    law = 1 / np.arange(3, 20_003)
    ranks = rng.choice(20_000, (size, 8), p=law / law.sum())
    orders = np.array([rng.permutation(20_000) for _ in range(10)])
    ranks[:, 4:] = orders[truth[:, None], ranks[:, 4:]]
    texts = [" ".join(words) for words in vocabulary[ranks]]
    return _saved(f"texts{size}", texts, _first_labels(truth), truth)


def as_table(X, y=None):
    table = pd.DataFrame(X).add_prefix("x")
    return table if y is None else table.assign(kind=[f"c{k}" if k >= 0 else None for k in y])


def small_table():
    X, truth = _curved_clusters(2_000, 10, seed=1)
    as_table(X, _first_labels(truth)).to_parquet(FOLDER / "small.parquet")
    return FOLDER / "small.parquet"


def parquet_folder(size):
    """More rows like those of `small_table`, in files of 250,000."""
    folder = FOLDER / f"new{size}"
    folder.mkdir()
    for number in range(size // 250_000):
        table = as_table(_curved_clusters(250_000, 10, seed=2 + number)[0])
        parquet.write_table(pa.Table.from_pandas(table), folder / f"part-{number:03}.parquet")
    return folder
