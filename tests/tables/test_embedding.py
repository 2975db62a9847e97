import json
import os
import shutil
from hashlib import sha256
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError
from numpy.testing import assert_allclose
from sklearn.preprocessing import normalize

from nebc_bayes import DataWarning, TableEncoder, _cache
from nebc_bayes.storage.migrations.format2 import with_rules
from nebc_bayes.tables import embedding
from nebc_bayes.tables.rules import restore
from tests.tables.tiny_model import VECTORS, save_model

TABLE = pd.DataFrame({"note": ["tree leans east", "leans west", "tree tree leans far west"]})
TOKENS = [[2, 3, 4], [3, 5], [2, 2, 3, 1, 5]]
EXPECTED = normalize([VECTORS[tokens].mean(axis=0) for tokens in TOKENS])


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setattr(_cache, "user_cache_path", lambda name: tmp_path / "cache")
    return save_model(tmp_path / "model")


def embedded(model, table=TABLE, **options):
    return TableEncoder(embed=model, **options).fit_transform(table)


def test_a_text_is_the_mean_of_its_tokens_without_the_padding(model):
    assert_allclose(embedded(model), EXPECTED, atol=1e-6)


POOLING, OWN, SHARED = (
    "1_Pooling/config.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
)
PROMPT = {SHARED: {"prompts": {"a": "west ", "b": "east "}, "default_prompt_name": "a"}}
DENSE = {"modules.json": [{"type": "sentence_transformers.models.Dense", "path": "2_Dense"}]}
FIRST = VECTORS[TOKENS[0]]


def write(model, files):
    for name, content in files.items():
        Path(model, name).parent.mkdir(exist_ok=True)
        Path(model, name).write_text(json.dumps(content))
    return model


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({POOLING: {"pooling_mode_cls_token": True}}, FIRST[0]),
        ({POOLING: {"pooling_mode_max_tokens": True}}, FIRST.max(axis=0)),
        ({POOLING: {"pooling_mode": "lasttoken"}}, FIRST[2]),
        ({POOLING: {"pooling_mode": "weightedmean"}}, [1, 2, 3] @ FIRST),
        (
            {POOLING: {"pooling_mode": ["cls", "mean_sqrt_len_tokens"]}},
            np.r_[FIRST[0], FIRST.sum(axis=0) / 3**0.5],
        ),
        (
            {"modules.json": [{"type": "x.Pooling", "path": "p"}]}
            | {"p/config.json": {"pooling_mode": "cls"}},
            FIRST[0],
        ),
        ({OWN: {"max_seq_length": 2}}, FIRST[:2].sum(axis=0)),
        ({"tokenizer_config.json": {"model_max_length": 2}}, FIRST[:2].sum(axis=0)),
        (PROMPT, VECTORS[5] + FIRST.sum(axis=0)),
    ],
)
def test_the_folders_settings_are_followed(model, files, expected):
    assert_allclose(embedded(write(model, files))[:1], normalize([expected]), atol=1e-6)


def test_a_model_may_ask_for_lower_case(model):
    write(model, {OWN: {"do_lower_case": True}})
    assert_allclose(embedded(model, TABLE.map(str.upper), text="note"), EXPECTED, atol=1e-6)


@pytest.mark.parametrize(
    ("files", "name"),
    [
        (DENSE, "the module Dense"),
        ({POOLING: {"pooling_mode": "median"}}, "pooling by median"),
        (PROMPT | {POOLING: {"include_prompt": False}}, "include_prompt"),
    ],
)
def test_another_step_is_refused_by_name_unless_the_network_includes_it(model, files, name):
    with pytest.raises(ValueError, match=name):
        embedded(write(model, files))
    save_model(Path(model), output=b"sentence_embedding")
    tokens = [[5] * (SHARED in files) + each for each in TOKENS]
    assert_allclose(embedded(model), normalize([VECTORS[t].min(axis=0) for t in tokens]), atol=1e-6)


def test_an_unknown_input_is_refused_by_name(model):
    with pytest.raises(ValueError, match="the input task_id"):
        embedded(save_model(Path(model), inputs=[b"task_id"]))


def test_external_weights_are_part_of_the_model(model):
    for sign in 1, -1:
        save_model(Path(model), sign * VECTORS, external="weights.bin")
        assert_allclose(embedded(model), sign * EXPECTED, atol=1e-6)


def test_a_rule_of_format_2_still_heeds_only_the_old_settings(model):
    files = (Path(model, name).read_bytes() for name in ("onnx/model.onnx", "tokenizer.json"))
    checksum = sha256(b"".join(sha256(content).digest() for content in files)).hexdigest()
    rule = {"kind": "sentence", "column": "note", "width": 8, "model": model, "max_tokens": 256}
    stored = with_rules({"column_rules": [rule | {"fingerprint": checksum}]})["column_rules"]
    write(model, PROMPT | {OWN: {"max_seq_length": 2}})
    encoder = TableEncoder.of_rules(list(map(restore, stored)))
    assert_allclose(encoder.transform(TABLE), EXPECTED, atol=1e-6)


def test_telemetry_is_off_and_the_vectors_are_private(model, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    embedded(model)
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
    kept = list((tmp_path / "cache").rglob("*"))
    assert kept
    assert not any(path.stat().st_mode & 0o077 for path in kept)


def test_a_long_text_is_cut(model):
    table = pd.DataFrame({"note": ["east " * 256 + "west " * 99, "leans west", "leans east"]})
    assert_allclose(embedded(model, table)[:1], normalize(VECTORS[[4]]), atol=1e-5)


def test_a_second_round_embeds_nothing(model, monkeypatch, capsys):
    monkeypatch.setattr("nebc_bayes._progress._DELAY", 0)
    first = embedded(model, progress=True)
    assert "Embedding" in capsys.readouterr().err
    monkeypatch.delattr(onnxruntime, "InferenceSession")
    assert embedded(model, progress=True).equals(first)


def test_other_weights_share_no_cache_and_fit_no_earlier_encoder(model, tmp_path):
    encoder = TableEncoder(embed=model).fit(TABLE)
    save_model(tmp_path / "model", -VECTORS)
    assert_allclose(embedded(model), -EXPECTED, atol=1e-6)
    with pytest.raises(ValueError, match="differ from those that column 'note' was fitted with"):
        encoder.transform(TABLE)


def test_an_empty_text_is_far_from_all_others(model):
    features = embedded(model, pd.concat([TABLE, pd.DataFrame({"note": [None]})])).to_numpy()
    assert_allclose(features @ features[-1], [0, 0, 0, 1])


@pytest.fixture
def hub(model, tmp_path, monkeypatch):
    """A stand-in for the Hub, whose main branch is the last of its `commits`."""
    state = SimpleNamespace(commits={"a" * 40: model}, down=(), cache=tmp_path / "hub")

    def download(name, file, revision=None):
        commit = revision or list(state.commits)[-1]
        root = state.cache / f"models--{name.replace('/', '--')}"
        if state.down == "all" or file in state.down:
            raise LocalEntryNotFoundError("The connection failed.")
        if not Path(state.commits[commit], file).exists():
            raise EntryNotFoundError(file)
        path = root / "snapshots" / commit / file
        for folder in path.parent, root / "refs":
            folder.mkdir(parents=True, exist_ok=True)
        (root / "refs/main").write_text(commit)
        return shutil.copy(Path(state.commits[commit], file), path)

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(state.cache))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return state


def test_a_name_is_fetched_from_the_hub_once(hub):
    assert_allclose(embedded(True), EXPECTED, atol=1e-6)
    assert (hub.cache / "models--Xenova--all-MiniLM-L6-v2").is_dir()
    hub.down = "all"
    assert_allclose(embedded(True), EXPECTED, atol=1e-6)


def test_a_failed_connection_is_not_taken_for_a_missing_file(hub, model):
    write(model, {POOLING: {"pooling_mode": "cls"}})
    hub.down = [POOLING]
    with pytest.raises(ValueError, match="1_Pooling/config.json could not be downloaded"):
        embedded("some/model")
    hub.down = ()
    assert_allclose(embedded("some/model"), normalize(VECTORS[[2, 3, 2]]), atol=1e-6)


def test_an_encoder_keeps_to_the_revision_that_it_was_fitted_with(hub, tmp_path):
    encoder = TableEncoder(embed="some/model").fit(TABLE)
    hub.commits["b" * 40] = save_model(tmp_path / "later", -VECTORS)
    shutil.rmtree(hub.cache)
    assert_allclose(embedded("some/model"), -EXPECTED, atol=1e-6)
    assert_allclose(encoder.transform(TABLE), EXPECTED, atol=1e-6)
    assert_allclose(embedded("some/model@" + "a" * 40), EXPECTED, atol=1e-6)


def test_each_failure_names_its_remedy(model, tmp_path, monkeypatch):
    def offline(*_, **__):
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
    with pytest.raises(ValueError, match="pip install huggingface_hub onnxruntime tokenizers"):
        embedded(True)


def test_a_table_without_text_says_that_nothing_is_embedded(model):
    with pytest.warns(DataWarning, match="embed has no effect"):
        embedded(model, pd.DataFrame({"height": [0.5, 2]}))


def test_a_model_that_was_downloaded_whole_works_offline(hub):
    root, commit = hub.cache / "models--some--model", "a" * 40
    folder = Path(save_model(root / "snapshots" / commit))
    files = (file.relative_to(folder).as_posix() for file in folder.rglob("*.*"))
    tree = {"format_version": 1, "files": {name: {"size": 1, "blob_id": "b"} for name in files}}
    for name, text in {"refs/main": commit, f"trees/{commit}.json": json.dumps(tree)}.items():
        (root / name).parent.mkdir()
        (root / name).write_text(text)
    hub.down = "all"
    assert_allclose(embedded("some/model"), EXPECTED, atol=1e-6)


def test_vectors_are_cut_where_the_model_says(model):
    Path(model, "config_sentence_transformers.json").write_text('{"truncate_dim": 5}')
    assert_allclose(embedded(model), normalize(EXPECTED[:, :5]), atol=1e-6)


def test_logits_are_no_embedding(model):
    weights = Path(model, "onnx/model.onnx")
    weights.write_bytes(weights.read_bytes().replace(b"states", b"logits"))
    with pytest.raises(ValueError, match="gives logits"):
        embedded(model)
