"""The form that the tables of speed have."""

import functools

import pandas as pd

from benchmarks.machine import machine


def tabulated(rows):
    """Turn a function that returns rows into one that returns their table, and the machine."""

    @functools.wraps(rows)
    def table():
        text = pd.DataFrame(rows()).fillna("").to_markdown(index=False, disable_numparse=True)
        return {rows.__name__: text, "machine": machine()}

    return table
