"""The experiments of the two talks. Run them with `python -m benchmarks.talks`."""
