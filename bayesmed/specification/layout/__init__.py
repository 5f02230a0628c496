"""Turn formulas into submodels, and assign each parameter its index and default prior."""
