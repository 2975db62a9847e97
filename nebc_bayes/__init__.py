"""Bayesian neighborhood-based classification: fill in missing labels and say how sure you are."""

import lazy_loader

# The public names are those of __init__.pyi. Each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
