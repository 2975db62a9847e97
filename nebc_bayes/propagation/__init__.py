"""The point-estimate methods of the two talks, as pure functions."""
