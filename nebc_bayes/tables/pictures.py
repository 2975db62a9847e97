"""Pictures in files: reading them, and their vectors by an image model of transformers."""

import hashlib
import os
import warnings
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from nebc_bayes._messages import Message, Setting
from nebc_bayes._numerics import blocks
from nebc_bayes.tables.embedding import cached_vectors
from nebc_bayes.tables.model_files import ModelFiles

DEFAULT_IMAGE_MODEL = "facebook/dinov2-small"
MAX_PIXELS, MAX_BYTES = 120_000_000, 500_000_000
_FORMATS = "JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP", "AVIF", "PPM"  # EPS would start a program.
_AT_ONCE = 16


class Unreadable(ValueError):
    """Says in a word or two why a file gives no picture."""


def read_picture(path: Path) -> Image.Image:
    """Return a picture in RGB, and upright as its camera noted."""
    _checked(path)
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            upright = ImageOps.exif_transpose(image)
            if upright.mode.startswith("I;16"):  # Pillow would clip 16 bits, and not scale them.
                upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
            return upright.convert("RGB")
    except Image.DecompressionBombError:
        raise Unreadable(f"over {MAX_PIXELS:,} pixels") from None
    except (OSError, ValueError, SyntaxError, EOFError):
        raise Unreadable("damaged, or no picture that Pillow reads") from None


def _checked(path: Path) -> os.stat_result:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        raise Unreadable("missing")
    if (facts := path.stat()).st_size > MAX_BYTES:
        raise Unreadable(f"over {MAX_BYTES:,} bytes")
    return facts


@lru_cache(2**18)
def _digest(path: Path, *size_and_time: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class ImageModel:
    """A model from a folder, or from the Hugging Face Hub by name."""

    def __init__(self, name: str, revision: str | None = None) -> None:
        if not all(map(find_spec, ("torch", "transformers"))):
            remedy = " needs optional packages. Run: pip install torch transformers"
            raise ValueError(Message(Setting("images"), remedy))
        files = ModelFiles(name, revision, "image model", "image_model")
        if not all(map(files.find, ("config.json", "preprocessor_config.json"))):
            raise ValueError(f"{name} is not an image model of transformers. Choose another.")
        files.find("model.safetensors")
        self.name, self.revision, self.fingerprint = files.name, files.revision, files.fingerprint()

    def embed(self, paths: Sequence[Path]) -> list[np.ndarray | str]:
        """Return a vector of length 1 for each file, or the reason why it has none."""
        keys, problems = {}, {}

        def vectors(some: list[Path]) -> Iterator[tuple[Path, np.ndarray]]:
            for span in blocks(len(some), _AT_ONCE):
                inputs = {}
                for path in some[span]:
                    try:
                        inputs[path] = self._prepared(read_picture(path))
                    except Unreadable as problem:
                        problems[path] = str(problem)
                yield from zip(inputs, self._run([*inputs.values()]) if inputs else (), strict=True)

        for path in paths:
            try:
                facts = _checked(path)
                digest = _digest(path.resolve(), facts.st_size, facts.st_mtime_ns)
                keys[path] = f"{self.fingerprint} {digest}"
            except Unreadable as problem:
                problems[path] = str(problem)
        found = cached_vectors("pictures", keys, vectors, 4 * _AT_ONCE)
        return [found[path] if path in found else problems[path] for path in paths]

    def _prepared(self, picture: Image.Image) -> Any:
        return self._runtime[0](picture, return_tensors="pt")["pixel_values"]

    def _run(self, inputs: list[Any]) -> np.ndarray:
        import torch

        network = getattr(self._runtime[1], "vision_model", self._runtime[1])  # as CLIP has
        with torch.inference_mode():
            output = network(pixel_values=torch.cat(inputs).to(self._runtime[1].dtype))
        # A pooler that the checkpoint lacks would have random weights.
        if (pooled := output.get("pooler_output")) is None or self._runtime[2]:
            pooled = output.last_hidden_state.mean(dim=1)
        return pooled.flatten(1).float().numpy()

    @cached_property
    def _runtime(self) -> tuple[Any, Any, bool]:
        """The processor, the network, and whether its pooler is untrained."""
        from transformers import AutoImageProcessor, AutoModel

        options = {"revision": self.revision, "trust_remote_code": False}
        network, report = AutoModel.from_pretrained(self.name, output_loading_info=True, **options)
        untrained = any("pooler" in name for name in report["missing_keys"])
        return AutoImageProcessor.from_pretrained(self.name, **options), network, untrained
