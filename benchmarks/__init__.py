"""Benchmarks. Each runs as `python -m benchmarks.<name>`; docs/benchmarks.md has the results."""
