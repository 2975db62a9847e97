"""Reading and writing whole tables, with no model."""

from pathlib import Path

import pandas as pd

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
