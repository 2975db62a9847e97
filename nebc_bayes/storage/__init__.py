"""Fitted estimators as NetCDF files, with no pickle. docs/stored-format.md gives the schema."""
