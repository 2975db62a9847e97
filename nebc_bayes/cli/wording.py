"""The library's messages name Python's arguments. On the command line the remedy is a flag."""

import re

_AS_FLAGS = {
    r"\b(num|class)_(samples|warmup|chains|proportions)\b": r"--\1-\2",
    r'\b(base|sampler)="(\w+)"': r"--\1 \2",
    r"with classes=": "with --classes",
    r"results\(X?\) flags": "The output flags",
    r"; see gap_to_exact\(\)": "; --sampler collapsed is exact",
    r"standardise first, for example with \S+": "leave out --no-standardize.",
}


def as_flags(message: str) -> str:
    for argument, flag in _AS_FLAGS.items():
        message = re.sub(argument, flag, message)
    return message
