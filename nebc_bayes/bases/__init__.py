"""Base classifiers σ, fixed or as draws."""
