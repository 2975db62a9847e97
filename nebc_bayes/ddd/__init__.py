"""The mathematics of the dependent Dirichlet distribution: its urns, ρ and λ, and its evidence."""
