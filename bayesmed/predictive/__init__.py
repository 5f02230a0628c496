"""Predictive simulation: replicated data and imputed data frames."""
