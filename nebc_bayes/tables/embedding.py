"""Sentence embeddings from an ONNX model, kept on disk so that no text is embedded twice."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from jaxtyping import Float
from platformdirs import user_cache_path
from sklearn.preprocessing import normalize
from tqdm.auto import tqdm

from nebc_bayes._messages import Message, Setting, warn

MAX_TOKENS = 256
MAX_CACHED = 1_000_000  # texts; 1.5 GB under the default model
_WEIGHTS, _TOKENIZER, _POOLING = "onnx/model.onnx", "tokenizer.json", "1_Pooling/config.json"
_BATCH = 32


class SentenceModel:
    """A model from a folder, or from the Hugging Face Hub by name."""

    def __init__(self, name: str, max_tokens: int = MAX_TOKENS) -> None:
        if not all(map(find_spec, ("huggingface_hub", "onnxruntime", "tokenizers"))):
            remedy = ' needs an optional extra. Run: pip install "nebc-bayes[embed]"'
            raise ValueError(Message(Setting("embed"), remedy))
        local = Path(name).expanduser()
        self.name = str(local.resolve()) if local.is_dir() else name
        if not local.is_dir() and (local.is_absolute() or name.startswith(".")):
            finding = f"The sentence model's folder {name} does not exist. Give its place to "
            raise ValueError(Message(finding, Setting("embed"), "."))
        self._folder = local if local.is_dir() else _download(name)
        self.max_tokens = max_tokens
        flat = self._folder / "model.onnx"
        self._weights = flat if flat.exists() else self._folder / _WEIGHTS
        if not (self._weights.is_file() and (self._folder / _TOKENIZER).is_file()):
            raise ValueError(
                f"{name} is not a sentence model. The folder needs {_TOKENIZER}, and model.onnx "
                f"or {_WEIGHTS}."
            )
        digest = hashlib.sha256()
        for path in (self._weights, self._folder / _TOKENIZER, self._folder / _POOLING):
            if path.exists():
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
        self.fingerprint = digest.hexdigest()

    @property
    def width(self) -> int:
        return self.embed(["width"], progress=False).shape[1]

    def embed(self, texts: Sequence[str], progress: bool | None) -> Float[np.ndarray, "n width"]:
        """Return one vector of length 1 for each text."""
        model = f"{self.fingerprint} {self.max_tokens} "
        keys = {text: hashlib.sha256((model + text).encode()).digest() for text in texts}
        path = user_cache_path("nebc-bayes") / "embeddings.sqlite"
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            vectors = self._through_cache(keys, str(path), progress)
        except (sqlite3.Error, OSError) as error:
            warn(f"Embeddings cannot be kept in {path} ({error}). Delete it, or make it writable.")
            vectors = self._through_cache(keys, ":memory:", progress)
        return np.array([vectors[text] for text in texts], dtype=float)

    def _through_cache(
        self, keys: dict[str, bytes], path: str, progress: bool | None
    ) -> dict[str, np.ndarray]:
        vectors = {}
        with closing(sqlite3.connect(path, timeout=30)) as cache:
            cache.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB UNIQUE, vector BLOB)")
            for text, key in keys.items():
                for (held,) in cache.execute("SELECT vector FROM vectors WHERE key = ?", [key]):
                    vectors[text] = np.frombuffer(held, "<f4")
            # Texts of like length need little padding.
            if missing := sorted(keys.keys() - vectors.keys(), key=lambda t: (len(t), t)):
                for batch in self._batches(missing, progress):
                    vectors |= batch
                    rows = [(keys[text], vector.tobytes()) for text, vector in batch.items()]
                    with cache:  # batch by batch, so that an interrupted run loses nothing
                        cache.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
                with cache:
                    oldest = "DELETE FROM vectors WHERE rowid <= last_insert_rowid() - ?"
                    cache.execute(oldest, [max(MAX_CACHED, len(keys))])
        return vectors

    def _batches(self, texts: list[str], progress: bool | None) -> Iterator[dict[str, np.ndarray]]:
        import onnxruntime
        from tokenizers import Padding, Tokenizer, Truncation

        try:
            tokenizer = Tokenizer.from_file(str(self._folder / _TOKENIZER)).compile()
            session = onnxruntime.InferenceSession(self._weights, None, ["CPUExecutionProvider"])
        except Exception as error:  # both libraries raise their errors as plain Exceptions
            raise ValueError(
                f"The model in {self._folder} cannot be loaded ({error}). Fetch its files again."
            ) from error
        padding, truncation = Padding(), Truncation(self.max_tokens)
        pooling = self._folder / _POOLING
        by_first = pooling.exists() and json.loads(pooling.read_bytes()).get(
            "pooling_mode_cls_token"
        )
        hidden = None if progress is None else not progress
        with tqdm(total=len(texts), desc="Embedding", unit=" texts", disable=hidden) as bar:
            for start in range(0, len(texts), _BATCH):
                batch = texts[start : start + _BATCH]
                tokens = tokenizer.encode_batch(batch, padding=padding, truncation=truncation)
                ids = np.array([each.ids for each in tokens], np.int64)
                mask = np.array([each.attention_mask for each in tokens], np.int64)
                given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
                states = session.run(None, {i.name: given[i.name] for i in session.get_inputs()})[0]
                if states.ndim == 3:
                    states = states[:, 0] if by_first else (states * mask[..., None]).sum(axis=1)
                yield dict(zip(batch, normalize(states).astype("<f4"), strict=True))
                bar.update(len(batch))


def _download(name: str) -> Path:
    """Return the folder of a model of the Hub. Once it is here, the network is left alone."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError

    try:
        held = try_to_load_from_cache(name, _WEIGHTS)
        if isinstance(held, str) and (Path(held).parents[1] / _TOKENIZER).exists():
            return Path(held).parents[1]
        folder = Path(hf_hub_download(name, _TOKENIZER)).parent
        with suppress(EntryNotFoundError):  # without it, tokens are averaged
            hf_hub_download(name, _POOLING)
        hf_hub_download(name, _WEIGHTS)
    except Exception as error:  # the Hub's client passes on the errors of its HTTP library
        raise ValueError(
            Message(
                f"The sentence model {name!r} is no folder, and could not be downloaded from the "
                f"Hugging Face Hub ({type(error).__name__}). Check the name and the connection, "
                f"and that the model has {_WEIGHTS}; or give a model's folder to ",
                Setting("embed"),
                ".",
            )
        ) from error
    return folder
