"""Synthetic data with known effects, and simulation studies of estimator performance."""
