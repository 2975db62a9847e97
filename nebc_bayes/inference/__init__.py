"""From a problem to the record of its posterior: the one pass of a fit, and the samplers' runs."""
