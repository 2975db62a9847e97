"""The experiments of the two talks."""
