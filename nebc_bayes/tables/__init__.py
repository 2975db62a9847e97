"""From a raw table to features: one set of rules for `TableEncoder` and the command line."""
