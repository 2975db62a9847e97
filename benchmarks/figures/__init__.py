"""Measuring the tables of the manual, and knowing which are out of date."""
