"""Which rows to label, before the first fit and after each one, and what they would add."""
