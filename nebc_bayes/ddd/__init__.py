"""The dependent Dirichlet distribution: its models, ρ and λ, and its limits."""
