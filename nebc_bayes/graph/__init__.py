"""Neighbours, affinities, the walk B and spectra."""
