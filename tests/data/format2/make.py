"""Write this folder's models and answers. Never run it again: they stand for users' files."""

import warnings
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from sklearn.metrics.pairwise import rbf_kernel

import nebc_bayes as nb
from tests.data.format1.make import GIVEN, NEW, SHARES, SHORT, X, Y

FOLDER = Path(__file__).parent
UNIT, NEW_UNIT = (np.hstack([x, x / np.linalg.norm(x, axis=1, keepdims=True)]) for x in (X, NEW))
# name: (options, the fitted rows and their extras, the new rows and theirs)
CASES = {
    "truncated": ({"max_atoms": 8}, (X, {"audit": (Y >= 0) & (np.arange(36) > 4)}), (NEW, {})),
    "sparse": (SHARES, (sp.csr_array(X), {}), (sp.csr_array(NEW), {})),
    "vectors": ({"vector_columns": {"text": (3, 6)}}, (UNIT, {}), (NEW_UNIT, {})),
    "network": (
        {},
        (X, {"affinity": rbf_kernel(X), "prior_proba": GIVEN}),
        (NEW, {"affinity": rbf_kernel(NEW, X), "prior_proba": GIVEN[:6]}),
    ),
}


def answers(name, model):
    new, extras = CASES[name][2]
    columns = ["p_0", "p_1", "p_2", "lower", "upper", "entropy_evidence", "novelty"]
    return {
        f"{name}/own": model.results()[columns].to_numpy(float),
        f"{name}/new": model.results(new, **extras)[columns].to_numpy(float),
        f"{name}/shares": model.posterior_.class_shares().to_numpy(),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    expected = {}
    for name, (options, (data, extras), _) in CASES.items():
        model = nb.DDDClassifier(**SHORT, **options).fit(data, Y, **extras)
        nb.save(model, FOLDER / f"{name}.nc")
        expected |= answers(name, model)
    np.savez_compressed(FOLDER / "answers.npz", **expected)
