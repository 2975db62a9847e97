import anndata
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import scipy.sparse as sp
from sklearn.metrics.pairwise import rbf_kernel

import nebc_bayes as nb
from tests.estimators.test_batches import BATCH
from tests.estimators.test_batches import cells as cells_in_batches

pytestmark = pytest.mark.filterwarnings("ignore:Hardly any|No unlabelled:nebc_bayes.DataWarning")


@pytest.fixture(scope="module")
def cells():
    """The blood cells that come with scanpy, with the graph that it built for them."""
    adata = sc.datasets.pbmc68k_reduced()
    truth = adata.obs["bulk_labels"]
    adata.obs["type"] = truth.where(truth.groupby(truth, observed=True).cumcount() < 5)
    adata.uns["type_colors"] = adata.uns["bulk_labels_colors"]
    return adata


def test_cells_are_annotated_and_the_result_can_be_written(cells, tmp_path):
    model = nb.DDDClassifier()
    adata = nb.annotate(cells, "type", model=model, copy=True)
    assert "type_predicted" not in cells.obs
    assert adata.obs["type"].equals(cells.obs["type"])
    assert np.mean(adata.obs["type_predicted"] == adata.obs["bulk_labels"]) > 0.65
    assert list(adata.uns["type_predicted_colors"]) == list(adata.uns["type_colors"])
    assert abs(model.record_.rows.graph.affinity - cells.obsp["connectivities"]).max() < 1e-6
    adata.write_h5ad(tmp_path / "cells.h5ad")
    again = anndata.read_h5ad(tmp_path / "cells.h5ad")
    pd.testing.assert_frame_equal(again.obs, adata.obs, check_categorical=False, check_dtype=False)
    np.testing.assert_allclose(again.obsm["type_predicted_proba"], model.label_distributions_)


def test_another_graph_key_and_word_for_unlabelled(cells):
    adata, model = cells.copy(), nb.DDDClassifier()
    adata.obs["type"] = adata.obs["type"].astype(object).fillna("Unknown")
    adata.obsp["own_connectivities"] = adata.obsp["connectivities"].power(2)
    adata.uns["own"] = {"connectivities_key": "own_connectivities", "params": {"use_rep": "X_umap"}}
    options = {"neighbors_key": "own", "key_added": "guess", "unlabeled": "Unknown"}
    assert nb.annotate(adata, "type", model=model, **options) is None
    assert "Unknown" not in adata.obs["guess"].cat.categories
    assert model.n_features_in_ == 2
    assert abs(model.record_.rows.graph.affinity - adata.obsp["own_connectivities"]).max() < 1e-6


def test_other_features_get_their_own_graph_and_an_unlabelled_type_is_marked(cells):
    adata = cells.copy()
    hidden = (adata.obs["bulk_labels"] == "Dendritic").to_numpy()
    adata.obs.loc[hidden, "type"] = np.nan
    adata.obsm["X_few"] = adata.obsm["X_pca"][:, :15]
    nb.annotate(adata, "type", use_rep="X_few")
    assert adata.uns["type_predicted"]["params"]["neighbors_key"] == ""
    assert hidden[adata.obs["type_predicted_group"] == "0"].mean() > 0.5


def few_cells(names=("type 10", "type 2"), blank=None):
    truth = np.arange(40) % 2
    adata = anndata.AnnData(np.random.default_rng(0).normal(size=(40, 4)) + 3 * truth[:, None])
    adata.obs["type"] = np.array([*names, blank], object)[np.where(np.arange(40) < 8, truth, 2)]
    return adata


def test_a_backed_file_is_annotated_in_a_copy(tmp_path):
    few_cells().write_h5ad(tmp_path / "cells.h5ad")
    adata = nb.annotate(anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r"), "type", copy=True)
    assert adata.obs["type_predicted"].tolist() == ["type 10", "type 2"] * 20


def test_features_and_classes_are_those_that_scanpy_takes():
    adata = few_cells()
    adata.obsm["X_pca"] = adata.X[:, :2].copy()  # With so few genes, scanpy passes this over.
    adata.obsp["connectivities"] = sp.csr_matrix(rbf_kernel(adata.X))
    adata.uns["neighbors"] = {"connectivities_key": "connectivities", "params": {"n_neighbors": 15}}
    nb.annotate(adata, "type")
    adata.strings_to_categoricals()
    assert adata.uns["type_predicted"]["params"]["use_rep"] == "X"
    assert adata.obs["type_predicted"].dtype.categories.equals(adata.obs["type"].cat.categories)


def test_raw_counts_and_a_missing_label_as_text_are_pointed_out():
    adata = few_cells(blank="nan")
    adata.X = np.round(np.exp(adata.X))
    with pytest.warns(nb.DataWarning) as caught:
        nb.annotate(adata, "type")
    said = " ".join(str(warning.message) for warning in caught)
    assert "raw counts" in said
    assert 'unlabeled="nan"' in said


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "kind"}, "no column 'kind'"),
        ({"use_rep": "X_scvi"}, "Name one of adata.obsm"),
        ({"neighbors_key": "other"}, "describes no graph"),
        ({"key_added": "type"}, "would overwrite the labels"),
    ],
)
def test_a_wrong_key_is_named(cells, options, message):
    with pytest.raises((KeyError, ValueError), match=message):
        nb.annotate(cells, **{"label": "type", **options})


def test_a_batch_is_corrected_and_obs_gives_the_other_arguments():
    X, y, truth = cells_in_batches(0)
    adata = anndata.AnnData(X)
    adata.obs["type"] = pd.Categorical.from_codes(y, ["B", "NK", "T"])
    adata.obs["site"], adata.obs["rule"] = BATCH, np.where(X[:, 2] > 4, "T", None)
    adata.obsp["connectivities"] = sp.eye_array(400, format="csr")  # It would connect nothing.
    model = nb.DDDClassifier(num_samples=25)
    nb.annotate(adata, "type", batch_key="site", votes_keys=["rule"], model=model)
    assert np.mean(adata.obs["type_predicted"].cat.codes == truth) > 0.98
    assert model.source_quality().index.tolist() == ["rule"]
    assert (
        np.ptp(pd.DataFrame(adata.obsm["type_predicted_corrected"])[5].groupby(BATCH).mean()) < 0.3
    )
    del adata.obsp["connectivities"]
    with pytest.warns(nb.DataWarning, match="differ in 'site'. Give that as batch_key"):
        nb.annotate(adata, "type", model=model)
    with pytest.raises(KeyError, match="no column 'donor'"):
        nb.annotate(adata, "type", groups_key="donor")
