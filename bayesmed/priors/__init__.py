"""Prior distributions as serialisable values. Only ``kernel`` imports Numba."""
