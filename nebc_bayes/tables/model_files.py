"""The files of a sentence model, and what they say by sentence-transformers' conventions."""

import hashlib
import json
import mmap
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nebc_bayes._cache import DiskCache
from nebc_bayes._messages import Message, Setting

MAX_TOKENS = 256  # of a model that does not say
# Each takes the states of the tokens, as (texts, tokens, width).
POOLINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "cls": lambda states: states[:, 0],
    "max": lambda states: states.max(axis=1),
    "mean": lambda states: states.mean(axis=1),
    "mean_sqrt_len": lambda states: states.sum(axis=1) / np.sqrt(states.shape[1]),
    "weightedmean": lambda states: np.average(states, 1, 1 + np.arange(states.shape[1])),
    "lasttoken": lambda states: states[:, -1],
}
# How ONNX names a file of external weights: the key "location", and the length of its name.
_EXTERNAL = re.compile(rb"\x0a\x08location\x12([\x01-\x7f])")


class ModelFiles:
    """A folder, or one commit of a model on the Hugging Face Hub, given as `name[@revision]`."""

    def __init__(
        self, name: str, revision: str | None, kind: str = "sentence model", setting: str = "embed"
    ) -> None:
        self._kind, self._setting = kind, Setting(setting)
        local = Path(name).expanduser()
        self._folder = local.resolve() if local.is_dir() else None
        if not self._folder and (local.is_absolute() or name.startswith(".")):
            finding = f"The {kind}'s folder {name} does not exist. Give its place to "
            raise ValueError(Message(finding, self._setting, "."))
        self.name, _, asked = (str(self._folder), "", "") if self._folder else name.partition("@")
        self.revision = None if self._folder else asked or revision
        self._found: dict[str, Path] = {}

    def find(self, file: str) -> Path | None:
        """Return where the file is on this machine, or None if the model has no such file."""
        file = Path(file).as_posix()
        path = self._folder / file if self._folder else self._download(file)
        if path is None or not path.is_file():
            return None
        if not self._folder:  # All further files come from the same commit.
            self.revision = path.parents[file.count("/")].name
        return self._found.setdefault(file, path)

    def settings(self, file: str) -> Any:
        path = self.find(file)
        try:
            return {} if path is None else json.loads(path.read_bytes())
        except ValueError as error:
            raise ValueError(f"{path} is not JSON ({error}). Fetch the model again.") from None

    def fingerprint(self) -> str:
        """Return a checksum of all the files that were found, the weights first."""
        digest = hashlib.sha256()
        for file in sorted(self._found, key=lambda file: not file.endswith(".onnx")):
            with self._found[file].open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
        return digest.hexdigest()

    def _is_unlisted(self, file: str) -> bool:
        """A model that was downloaded whole comes with the list of its files."""
        from huggingface_hub import errors, get_cached_repo_tree

        try:
            listing = get_cached_repo_tree(self.name, revision=self.revision)
        except errors.CachedRepoTreeNotFoundError:
            return False
        return file not in (entry.path for entry in listing)

    def _download(self, file: str) -> Path | None:
        """Ask the Hub only about a file that is neither here already nor known to be absent."""
        import huggingface_hub as hub
        from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

        absent, key = DiskCache("absent-files", 10**6), f"{self.name}@{self.revision}/{file}"
        try:
            held = hub.try_to_load_from_cache(self.name, file, revision=self.revision)
            if held is not None or absent.read([key]) or self._is_unlisted(file):
                return Path(held) if isinstance(held, str) else None
            return Path(hub.hf_hub_download(self.name, file, revision=self.revision))
        except Exception as error:  # The Hub's client passes on the errors of its HTTP library.
            # Its error for a failed connection is a kind of its error for a missing file, and it
            # raises that one for a mirror's 404 too.
            status = getattr(getattr(error.__cause__, "response", None), "status_code", None)
            answered = status == 404 or not isinstance(error, LocalEntryNotFoundError)
            if isinstance(error, EntryNotFoundError) and answered:
                absent.write({key: b""} if self._found else {})
                return None
            finding = (
                f"The {self._kind} {self.name!r} is no folder, and its {file} could not be "
                f"downloaded from the Hugging Face Hub ({type(error).__name__}). Check the name "
                f"and the connection, or give a model's folder to "
            )
            raise ValueError(Message(finding, self._setting, ".")) from error


class Recipe(NamedTuple):
    """How a model turns a text into a vector."""

    tokenizer: Path
    weights: Path
    pooling: tuple[str, ...]  # The vectors of these modes are put end to end.
    max_tokens: int = MAX_TOKENS
    prompt: str = ""
    lower_case: bool = False
    output: str | None = None  # the ONNX graph's finished vector, which is used if it is there
    unsupported: tuple[str, ...] = ()  # steps that only such a finished vector can include
    width: int | None = None  # to which the vectors are cut


def read_recipe(files: ModelFiles, whole_folder: bool = True) -> Recipe:
    """Read the model's settings. Without `whole_folder` it heeds only pooling by first token."""
    tokenizer = files.find("tokenizer.json")
    modules = files.settings("modules.json") if whole_folder and tokenizer else ()
    steps = {module["type"].rpartition(".")[2]: module["path"] for module in modules}
    pooling = files.settings(f"{steps.get('Pooling', '1_Pooling')}/config.json")
    graph = next(filter(files.find, ("model.onnx", "onnx/model.onnx")), None)
    if not (tokenizer and graph and (weights := files.find(graph))):
        raise ValueError(
            f"{files.name} is not a sentence model in ONNX. The folder needs tokenizer.json, and "
            f"model.onnx or onnx/model.onnx. docs/tables.md says how to export one."
        )
    if not whole_folder:
        mode = "cls" if pooling.get("pooling_mode_cls_token") else "mean"
        return Recipe(tokenizer, weights, (mode,))
    for name in _external_weights(weights):
        if ".." in name or name.startswith("/") or not files.find(f"{Path(graph).parent}/{name}"):
            raise ValueError(f"{files.name} lacks the weights {name} beside {graph}. Add them.")

    own, shared = map(
        files.settings, ("sentence_bert_config.json", "config_sentence_transformers.json")
    )
    prompt = shared.get("prompts", {}).get(shared.get("default_prompt_name")) or ""
    flags = {_mode(key) for key, is_set in pooling.items() if is_set}
    named = pooling.get("pooling_mode") or [mode for mode in POOLINGS if mode in flags] or "mean"
    modes = tuple(map(_mode, np.ravel(named)))
    others = [name for name in steps if name not in ("Transformer", "Pooling", "Normalize")]
    unsupported = [f"the module {name}" for name in others]
    unsupported += [f"pooling by {m}" for m in modes if m not in POOLINGS]
    if prompt and not pooling.get("include_prompt", True):
        unsupported.append("pooling without the prompt (include_prompt)")
    max_tokens = own.get("max_seq_length") or _longest_text(files, bool(modules))
    text = max_tokens, prompt, bool(own.get("do_lower_case"))
    vector = "sentence_embedding", tuple(unsupported), shared.get("truncate_dim")
    return Recipe(tokenizer, weights, modes, *text, *vector)


def _mode(name: str) -> str:
    """Older folders have a flag for each mode, such as pooling_mode_cls_token."""
    return re.sub("^pooling_mode_|_tokens?$", "", str(name))


def _longest_text(files: ModelFiles, has_modules: bool) -> int:
    """A bare ONNX export knows only what its network can take, and not what it was trained on."""
    limits = [
        files.settings("tokenizer_config.json").get("model_max_length"),
        files.settings("config.json").get("max_position_embeddings"),
        None if has_modules else MAX_TOKENS,
    ]
    return min((int(n) for n in limits if n and 0 < n < 10**6), default=MAX_TOKENS)


def _external_weights(graph: Path) -> list[str]:
    if not graph.stat().st_size:
        return []
    with graph.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        names = {content[at.end() : at.end() + ord(at[1])] for at in _EXTERNAL.finditer(content)}
    return sorted(map(bytes.decode, names))
