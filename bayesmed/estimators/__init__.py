"""The Bayesian pipeline and maximum likelihood."""
