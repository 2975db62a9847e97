"""The sentence that says where a table was measured."""

import platform
from importlib.metadata import version

import joblib
import psutil


def machine():
    packages = ", ".join(f"{p} {version(p)}" for p in ("jax", "scikit-learn", "graphlearning"))
    memory = psutil.virtual_memory().total / 2**30
    return (
        f"Measured on {joblib.cpu_count()} {platform.machine()} cores with {memory:.0f} GiB, "
        f"Python {platform.python_version()}, {packages}."
    )
