"""Causal effects from parameter draws, independent of the estimator that produced them."""
