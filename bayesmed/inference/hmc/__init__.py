"""Split Hamiltonian Monte Carlo, the default sampler."""
