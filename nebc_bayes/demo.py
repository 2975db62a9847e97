"""The main job on real handwritten digits: `python -m nebc_bayes.demo`."""

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.neighbors import kneighbors_graph

import nebc_bayes as nb

_LABELS_PER_CLASS = 5
_CHECKED_DIGITS = (3, 8)
_CHECKED_PER_CLASS = 30


def main() -> None:
    images, truth = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(truth))
    rank = pd.Series(truth[order], order).groupby(truth[order]).cumcount().sort_index().to_numpy()
    hidden = rank >= _LABELS_PER_CLASS
    y = np.where(hidden, -1, truth)
    print(f"{len(y):,} handwritten digits, of which {(~hidden).sum()} keep their label.\n")

    model = nb.DDDClassifier().fit(images, y)
    print(model.summary())
    print(f"Accuracy on the hidden labels: {np.mean((model.transduction_ == truth)[hidden]):.1%}")
    print("\nThe least certain rows:")
    table = model.results()[["predicted", "confidence", "prediction_set"]].assign(truth=truth)
    print(table.nsmallest(5, "confidence").round(2).to_string(), flush=True)

    rows = np.isin(truth, _CHECKED_DIGITS) & (rank < _CHECKED_PER_CLASS)
    print(f"\nThe three samplers on {rows.sum()} threes and eights, under a uniform base:")
    B = nb.walk_matrix(kneighbors_graph(images[rows], 5), gamma=0.8)
    codes = np.where(hidden[rows], -1, truth[rows] == _CHECKED_DIGITS[1])
    print(nb.cross_check(B, np.full((len(B), 2), 0.5), codes, num_samples=500, num_chains=2))


if __name__ == "__main__":
    main()
