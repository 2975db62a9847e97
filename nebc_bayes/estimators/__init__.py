"""scikit-learn classes: validation and wiring, no mathematics."""
