"""The files of Stata and SPSS, and the names of formats that are no text and are not read."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa

from nebc_bayes._numerics import blocks
from nebc_bayes.io.table import Grid, Layout, check_limits, typed_frame
from nebc_bayes.tables.cells import as_text

PACKAGES = {".dta": "Stata", ".sav": "SPSS", ".zsav": "SPSS"}
_EXPORT = "Export its table as CSV or Parquet."
_COMPRESSED = b"\x1f\x8b", b"BZh91AY", b"\xfd7zXZ", b"(\xb5/\xfd"
# A file's endings, its first bytes, what it is, and the remedy.
_UNREAD: list[tuple[str, tuple[bytes, ...], str, str]] = [
    (".h5ad", (), "an AnnData file", "Label its cells in Python, with nebc_bayes.annotate."),
    (".rds .rda .rdata", (b"RDX2\n", b"RDX3\n"), "a file of R", _EXPORT),
    (".sas7bdat .xpt .por", (), "a file of SAS or a portable one of SPSS", _EXPORT),
    (".npy .npz .mat", (b"\x93NUMPY",), "a file of NumPy or MATLAB", _EXPORT),
    (".pkl .pickle", (b"\x80\x04\x95", b"\x80\x05\x95"), "a pickle", _EXPORT),
    (".h5 .hdf5 .nc .loom", (b"\x89HDF",), "an HDF5 file", _EXPORT),
    (".feather .arrow .orc .avro", (b"ARROW1\0", b"Obj\x01"), "Feather, ORC or Avro", _EXPORT),
    (".sqlite .db .duckdb .mdb .accdb", (b"SQLite format 3\0",), "a database", _EXPORT),
    (".pdf .doc .docx .numbers", (b"%PDF-",), "a document", _EXPORT),
    (".png .jpg .jpeg .gif", (b"\x89PNG", b"\xff\xd8\xff"), "a picture", "Give a table."),
    (".gz .bz2 .xz .zst .7z .zip .tar", _COMPRESSED, "compressed", "Unpack it first."),
    ("", (b"PK\x03\x04",), "a ZIP archive or a workbook", "Unpack it, or end its name in .xlsx."),
    ("", (b"\xd0\xcf\x11\xe0",), "an old workbook", "End its name in .xls."),
    ("", (b"PAR1\x15",), "a Parquet file", "End its name in .parquet."),
    ("", (b"<stata_dta>",), "a file of Stata", "End its name in .dta."),
    ("", (b"$FL2@", b"$FL3@"), "a file of SPSS", "End its name in .sav."),
]


def refuse_unless_text(path: Path) -> None:
    with path.open("rb") as file:
        start = file.read(16)
    for endings, signatures, what, remedy in _UNREAD:
        if path.suffix.lower() in endings.split() or start.startswith(signatures):
            raise ValueError(f"{path} is {what}, and not text. {remedy}")


def package_grid(path: Path) -> Grid:
    """Read a file of Stata or SPSS whole. A value that has a label is read as that label."""
    package = PACKAGES[path.suffix.lower()]
    check_limits(path, size=path.stat().st_size)
    try:
        frame = pd.read_stata(path) if package == "Stata" else pd.read_spss(path)
    except ImportError:
        raise ValueError(f"{path} is a file of SPSS. Run: pip install pyreadstat") from None
    except Exception as error:  # Both readers raise errors of many kinds for a damaged file.
        raise ValueError(f"{path} cannot be read as {package}'s ({error}). {_EXPORT}") from error
    for name in frame.select_dtypes("category"):
        frame[name] = as_text(frame[name])
    frame.attrs.clear()  # Arrow would warn that it cannot keep them.
    table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()

    def batches(size: int) -> Iterator[pd.DataFrame]:
        for span in blocks(len(table), size):
            yield typed_frame(table[span].columns, span.start + 1)

    return Grid(Layout(package, schema=table.schema), batches, len(table))
