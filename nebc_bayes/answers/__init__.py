"""The record of a fit, and the questions that it answers: one a file."""
