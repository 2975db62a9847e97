"""A folder as a table: of its Parquet files' rows, or with a row for each of its pictures."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa

from nebc_bayes._numerics import blocks
from nebc_bayes.io.table import Grid, Layout, typed_frame

PARQUET = (".parquet", ".pq")
_PICTURE = re.compile(r"\.(jpe?g|png|gif|bmp|tiff?|webp|avif|heic|p[gp]m)", re.IGNORECASE)
OF_PICTURES = "a folder of pictures"
PATH, FOLDER = "path", "folder"  # its columns


def files_in(folder: Path) -> list[Path]:
    """Return the files that are not hidden, in an order in which 9 comes before 10."""

    def refuse(error: OSError) -> None:
        raise error

    found, seen = [], set()
    for parent, subfolders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := Path(parent).resolve()) in seen:
            raise ValueError(f"{parent} links to rows that {folder} has already. Remove the link.")
        seen.add(real)
        subfolders[:] = [name for name in subfolders if name[0] not in "._" or "=" in name]
        # Spark hides its notes by an underscore, with which some cameras begin a photo's name.
        names = [name for name in names if name[0] != "_" or _is_picture(Path(name))]
        found += [Path(parent, name) for name in names if name[0] != "."]
    return sorted(found, key=lambda file: re.sub(r"\d+", lambda m: m[0].zfill(20), str(file)))


def pictures_in(path: Path) -> list[Path]:
    """Return the pictures of a folder that has more of those than of Parquet files."""
    files = files_in(path) if path.is_dir() else []
    pictures = list(filter(_is_picture, files))
    return pictures * (len(pictures) > sum(file.suffix.lower() in PARQUET for file in files))


def _is_picture(file: Path) -> bool:
    return bool(_PICTURE.fullmatch(file.suffix))


def picture_grid(folder: Path, pictures: list[Path]) -> Grid:
    paths = [picture.relative_to(folder).as_posix() for picture in pictures]
    paths = [os.fsencode(path).decode(errors="replace") for path in paths]
    columns = {PATH: paths, FOLDER: [path.rpartition("/")[0] for path in paths]}
    table = pa.table({name: pa.array(cells, pa.large_string()) for name, cells in columns.items()})

    def batches(size: int) -> Iterator[pd.DataFrame]:
        return (typed_frame(table[s].columns, s.start + 1) for s in blocks(len(paths), size))

    return Grid(Layout(OF_PICTURES, schema=table.schema), batches, len(paths))
