"""Sentence embeddings from an ONNX model, kept on disk so that no text is embedded twice."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from importlib.util import find_spec
from itertools import groupby
from typing import Any, TypeVar

import numpy as np
from jaxtyping import Float, Int

from nebc_bayes._cache import DiskCache
from nebc_bayes._messages import Message, Setting
from nebc_bayes._numerics import blocks
from nebc_bayes._progress import progress_bar
from nebc_bayes.tables.model_files import POOLINGS, ModelFiles, read_recipe

T = TypeVar("T")

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
CACHE_BYTES = 1_500_000_000  # nearly a million texts under the default model
_TEXTS_AT_ONCE = 1_000  # An interrupted run loses no more than these.
_TOKENS_AT_ONCE = 4_096
_PACKAGES = "huggingface_hub", "onnxruntime", "tokenizers"


def cached_vectors(
    kind: str,
    keys: Mapping[T, str],
    compute: Callable[[list[T]], Iterable[tuple[T, np.ndarray]]],
    at_once: int,
) -> dict[T, np.ndarray]:
    """Return vectors of length 1 for the items that have a key. `compute` may leave some out."""
    keys = {item: hashlib.sha256(key.encode()).hexdigest() for item, key in keys.items()}
    cache = DiskCache(kind, CACHE_BYTES)
    held = cache.read(keys.values())
    missing = [item for item in keys if keys[item] not in held]
    with progress_bar("Embedding", len(missing), f" {kind}") as bar:
        for span in blocks(len(missing), at_once):
            vectors = ((item, v / (np.linalg.norm(v) or 1)) for item, v in compute(missing[span]))
            new = {keys[item]: vector.astype("<f4").tobytes() for item, vector in vectors}
            cache.write(new)
            held |= new
            bar.update(len(missing[span]))
    return {item: np.frombuffer(held[key], "<f4") for item, key in keys.items() if key in held}


class SentenceModel:
    """A model from a folder, or from the Hugging Face Hub by name."""

    def __init__(self, name: str, revision: str | None = None, whole_folder: bool = True) -> None:
        if not all(map(find_spec, _PACKAGES)):
            remedy = f" needs optional packages. Run: pip install {' '.join(_PACKAGES)}"
            raise ValueError(Message(Setting("embed"), remedy))
        files = ModelFiles(name, revision)
        self._recipe = read_recipe(files, whole_folder)
        self.name, self.revision, self.fingerprint = files.name, files.revision, files.fingerprint()

    @property
    def width(self) -> int:
        """How many of a vector's numbers the model's makers say to use."""
        key = f"width {self.fingerprint} {self._recipe[2:]}"
        return DiskCache("sentences", CACHE_BYTES).fetch(key, self._measured_width)

    def _measured_width(self) -> int:
        if self._runtime[1].get_outputs()[0].name == "logits" and not self._output:
            raise ValueError(
                f"The model {self.name} gives logits, which are no embedding. Export it for "
                f"feature-extraction, or choose a sentence model."
            )
        return self.embed(["width"])[:, : self._recipe.width].shape[1]

    @cached_property
    def _output(self) -> str | None:
        """The network's finished vector, or else its tokens' states, if it names either."""
        outputs = [each.name for each in self._runtime[1].get_outputs()]
        wanted = self._recipe.output, "last_hidden_state", "token_embeddings"
        return next((name for name in wanted if name in outputs), None)

    def embed(self, texts: Sequence[str]) -> Float[np.ndarray, "n width"]:
        """Return one vector of length 1 for each text."""
        model = f"{self.fingerprint} {self._recipe[2:-1]} "
        # Texts of like length fill the same batches.
        keys = {text: model + text for text in sorted(texts, key=len)}
        found = cached_vectors("sentences", keys, self._vectors, _TEXTS_AT_ONCE)
        return np.array([found[text] for text in texts], dtype=float)

    def _vectors(self, texts: list[str]) -> Iterator[tuple[str, np.ndarray]]:
        """Only texts of one length share a batch, so that no padding can reach a vector."""
        recipe, (tokenizer, _) = self._recipe, self._runtime
        full = [recipe.prompt + text for text in texts]
        full = [text.lower() for text in full] if recipe.lower_case else full
        cut = tokenizer.encode_batch(full)
        ids = {text: list(tokens.ids) or [0] for text, tokens in zip(texts, cut, strict=True)}
        by_length = sorted(texts, key=lambda text: len(ids[text]))
        for length, group in groupby(by_length, key=lambda text: len(ids[text])):
            alike = list(group)
            for span in blocks(len(alike), max(_TOKENS_AT_ONCE // length, 1)):
                vectors = self._run(np.array([ids[text] for text in alike[span]], np.int64))
                yield from zip(alike[span], vectors, strict=True)

    def _run(self, ids: Int[np.ndarray, "n tokens"]) -> Float[np.ndarray, "n width"]:
        recipe, (_, session) = self._recipe, self._runtime
        known = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.zeros_like(ids) + np.arange(ids.shape[1]),
        }
        inputs = [each.name for each in session.get_inputs()]
        finished = self._output == recipe.output is not None
        lacking = [f"the input {name}" for name in inputs if name not in known]
        if lacking := lacking + ([] if finished else list(recipe.unsupported)):
            raise ValueError(
                f"The sentence model {self.name} needs {' and '.join(lacking)}, which is not "
                f"supported. Choose another, or make the vectors with sentence-transformers and "
                f"give them as a column of lists."
            )
        wanted = [self._output or session.get_outputs()[0].name]
        states = session.run(wanted, {name: known[name] for name in inputs})[0].astype(float)
        if states.ndim == 2:
            return states
        return np.hstack([POOLINGS[mode](states) for mode in recipe.pooling])

    @cached_property
    def _runtime(self) -> tuple[Any, Any]:
        """The tokenizer and the network, which are loaded only if a text is not in the cache."""
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It is read at the import.
        import onnxruntime
        from tokenizers import Tokenizer

        onnxruntime.disable_telemetry_events()  # in case something else imported it first
        try:
            cut = {"max_length": self._recipe.max_tokens, "strategy": "LongestFirst", "stride": 0}
            settings = json.loads(self._recipe.tokenizer.read_bytes())
            settings |= {"padding": None, "truncation": cut | {"direction": "Right"}}
            tokenizer: Any = Tokenizer.from_str(json.dumps(settings))
            # Series 1 compiles it first. transformers, which embeds pictures, asks for series 0.
            tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
            providers = ["CPUExecutionProvider"]
            return tokenizer, onnxruntime.InferenceSession(self._recipe.weights, None, providers)
        except Exception as error:  # Both libraries raise their errors as plain Exceptions.
            raise ValueError(
                f"The sentence model {self.name} cannot be loaded ({error}). Fetch its files again."
            ) from error
