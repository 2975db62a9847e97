"""The result of sampling, and everything that is read from it."""
