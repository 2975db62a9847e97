import huggingface_hub
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from huggingface_hub.errors import EntryNotFoundError
from numpy.testing import assert_allclose
from sklearn.preprocessing import normalize

from nebc_bayes import DataWarning, TableEncoder
from nebc_bayes.tables import embedding
from tests.tables.tiny_model import VECTORS, save_model

TABLE = pd.DataFrame({"note": ["tree leans east", "leans west", "tree tree leans far west"]})
TOKENS = [[2, 3, 4], [3, 5], [2, 2, 3, 1, 5]]
EXPECTED = normalize([VECTORS[tokens].mean(axis=0) for tokens in TOKENS])


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setattr(embedding, "user_cache_path", lambda name: tmp_path / "cache")
    return save_model(tmp_path / "model")


def embedded(model, table=TABLE, **options):
    return TableEncoder(embed=model, **options).fit_transform(table)


def test_a_text_is_the_mean_of_its_tokens_without_the_padding(model):
    assert_allclose(embedded(model), EXPECTED, atol=1e-6)


def test_a_model_may_ask_for_its_first_token(model, tmp_path):
    (tmp_path / "model/1_Pooling").mkdir()
    (tmp_path / "model/1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    assert_allclose(embedded(model), normalize(VECTORS[[2, 3, 2]]), atol=1e-6)


def test_a_long_text_is_cut(model):
    table = pd.DataFrame({"note": ["east " * 256 + "west " * 99, "leans west", "leans east"]})
    assert_allclose(embedded(model, table)[:1], normalize(VECTORS[[4]]), atol=1e-5)


def test_a_second_round_embeds_nothing(model, monkeypatch, capsys):
    first = embedded(model, progress=True)
    assert "3/3" in capsys.readouterr().err
    monkeypatch.delattr(onnxruntime, "InferenceSession")
    assert embedded(model, progress=True).equals(first)


def test_other_weights_share_no_cache_and_fit_no_earlier_encoder(model, tmp_path):
    encoder = TableEncoder(embed=model).fit(TABLE)
    save_model(tmp_path / "model", -VECTORS)
    assert_allclose(embedded(model), -EXPECTED, atol=1e-6)
    with pytest.raises(ValueError, match="differ from those that column 'note' was fitted with"):
        encoder.transform(TABLE)


def test_a_damaged_cache_costs_only_time(model, tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/embeddings.sqlite").write_text("not a database" * 99)
    with pytest.warns(DataWarning, match="Embeddings cannot be kept in"):
        assert_allclose(embedded(model), EXPECTED, atol=1e-6)


def test_an_empty_text_is_far_from_all_others(model):
    features = embedded(model, pd.concat([TABLE, pd.DataFrame({"note": [None]})])).to_numpy()
    assert_allclose(features @ features[-1], [0, 0, 0, 1])


def test_a_name_is_fetched_from_the_hub(model, tmp_path, monkeypatch):
    def download(name, file):
        assert name == "Xenova/all-MiniLM-L6-v2"
        if not (tmp_path / "model" / file).exists():
            raise EntryNotFoundError(file)
        return str(tmp_path / "model" / file)

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert_allclose(embedded(True), EXPECTED, atol=1e-6)


def test_each_failure_names_its_remedy(model, tmp_path, monkeypatch):
    def offline(*_):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    (tmp_path / "model/onnx/model.onnx").write_bytes(np.arange(9).tobytes())
    for name, message in [
        ("some/model", "could not be downloaded.*give a model's folder to embed"),
        (str(tmp_path / "gone"), "does not exist"),
        (str(tmp_path), "The folder needs tokenizer.json"),
        (model, "cannot be loaded"),
    ]:
        with pytest.raises(ValueError, match=message):
            embedded(name)
    monkeypatch.setattr(embedding, "find_spec", lambda name: None)
    with pytest.raises(ValueError, match=r"nebc-bayes\[embed\]"):
        embedded(True)


def test_a_table_without_text_says_that_nothing_is_embedded(model):
    with pytest.warns(DataWarning, match="embed has no effect"):
        embedded(model, pd.DataFrame({"height": [0.5, 2]}))
