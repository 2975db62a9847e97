"""Benchmarks. `python -m benchmarks.figures` runs them, and writes docs/results.md."""
