"""Writing a file so that it is either complete or untouched."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def check_writable(path: Path) -> None:
    """Refuse a destination that cannot be replaced."""
    folder = path.resolve().parent
    if not folder.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist. Create it first.")
    if path.exists() and not path.is_file():
        raise ValueError(f"Cannot write {path}: it is not an ordinary file. Give a file's name.")
    if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise PermissionError(f"Cannot write {path}: it is read-only. Choose another place.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft to write, which takes the place of `path` if the block succeeds.

    A failure to write it is an OSError that names `path`.
    """
    check_writable(path)
    target = path.resolve()
    # Beside the target, because a rename is atomic only within one file system.
    folder = target.with_name(f".nebc-bayes-{secrets.token_hex(6)}")
    try:
        folder.mkdir(0o700)
        draft = folder / path.name
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        about_another = error.filename is not None and folder.name not in str(error.filename)
        if about_another or isinstance(error, ConnectionError | TimeoutError):
            raise
        reason = os.strerror(error.errno) if error.errno else str(error).rstrip(".")
        problem = f"{reason}, so it was not written"
        raise OSError(error.errno, problem, str(path)) from error
    finally:
        shutil.rmtree(folder, ignore_errors=True)
