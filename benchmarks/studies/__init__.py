"""Analyses of filled-in labels, on tables whose every label is known."""
