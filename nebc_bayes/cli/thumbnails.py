"""Pictures as a page holds them. Each is drawn anew, so no other file and no metadata gets in."""

import base64
import io

import pandas as pd

from nebc_bayes.cli.intake import Intake
from nebc_bayes.tables.pictures import Unreadable, read_picture


def thumbnails(data: Intake, rows: pd.Index, side: int, room: int) -> dict[str, dict[int, str]]:
    """Return data addresses of `room` bytes in all, for each column of pictures and each row."""
    names = [rule.column for rule in data.rules if rule.kind == "picture"]
    columns, found = data.table.take(rows).columns(names), dict[str, dict[int, str]]()
    for name in names:
        found[name] = {}
        for row, path in columns.paths(name).items():
            try:
                picture = read_picture(path)
            except Unreadable:  # Reading the column has named it.
                continue
            size, content = min(side, max(picture.size)), None
            while content is None or (len(content) > room / len(rows) / len(names) and size > 100):
                picture.thumbnail((size, size))
                picture.info = {}
                picture.save(buffer := io.BytesIO(), "JPEG", quality=80 if size > 200 else 92)
                size, content = int(0.8 * size), base64.b64encode(buffer.getvalue()).decode()
            found[name][row] = f"data:image/jpeg;base64,{content}"
    return found
