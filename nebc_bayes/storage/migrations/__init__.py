"""How files of each earlier format become today's entries. Nothing else knows those formats."""
