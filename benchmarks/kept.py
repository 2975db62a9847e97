"""The peers' results, kept on disk for as long as their data, their code and their version hold."""

import functools
import inspect
from importlib.metadata import version

import joblib
from platformdirs import user_cache_path


def kept(*packages):
    """Keep a function's results by its arguments, its module's source and the versions named."""

    def decorate(function):
        @functools.wraps(function)
        def recall(*arguments):
            source = inspect.getsource(inspect.getmodule(function))
            key = joblib.hash([function.__name__, arguments, source, *map(version, packages)])
            memory = joblib.Memory(user_cache_path("nebc-bayes-benchmarks"), verbose=0)
            return memory.cache(_result, ignore=["compute"])(key, lambda: function(*arguments))

        return recall

    return decorate


def _result(key, compute):
    return compute()
