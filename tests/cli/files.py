"""Reading and writing whole tables, with no model."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from nebc_bayes.cli.output import Job, write_answers
from nebc_bayes.io.reader import ReadOptions, open_table


def read_table(name, expected=("species",), **options):
    return open_table(Path(name), expected, ReadOptions(**options)).whole()


def write_result(name, data, **answers):
    """Write --out as if the model had predicted each row's own label."""
    answers = {"predicted": data.labels, **answers, "unreached": False, "far": False}
    job = Job(data.rules, data.left_out, None, None, pd.DataFrame(answers), data.replies.labels)
    write_answers(Path(name), job, data.source, None)
    return Path(name)


def paint(folder, count=40, size=(24, 16), suffix="png"):
    """Write noisy pictures that are red or blue, and return each one's colour by its name."""
    rng, colours = np.random.default_rng(0), {}
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number in range(count):
        pixels = rng.integers(120, size=(*size[::-1], 3)) + [[130, 0, 0], [0, 0, 130]][number % 2]
        Image.fromarray(pixels.astype("u1")).save(Path(folder) / f"{number}.{suffix}")
        colours[f"{number}.{suffix}"] = ["red", "blue"][number % 2]
    return colours
