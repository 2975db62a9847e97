"""Tables larger than memory: a fit on a sample, and answers a piece at a time."""
