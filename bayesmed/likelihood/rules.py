"""Quadrature rules for integrands that approximate a standard normal density.

References
----------
Trefethen, L. N. and Weideman, J. A. C. (2014). The exponentially convergent trapezoidal rule.
SIAM Review 56, 385–458.

Owen, A. B. (1995). Randomly permuted (t,m,s)-nets and (t,s)-sequences.
"""

from functools import cache, lru_cache

import numpy as np

# The node count at each refinement level.
QUADRATURE_SIZES = (1, 2, 3, 4, 6, 8, 11, 15, 20, 28, 40, 56, 84, 128, 192)
MAX_REFINEMENT_LEVEL = len(QUADRATURE_SIZES) - 1
_MAX_HERMITE_SIZE = 6

type Rule = tuple[np.ndarray, np.ndarray]  # points and their log weights


@cache
def make_quadrature_rule(size: int) -> Rule:
    """Return a rule for ∫ g(z) dz: Gauss–Hermite if it is small, else sinh-trapezoidal."""
    if size <= _MAX_HERMITE_SIZE:
        nodes, weights = np.polynomial.hermite_e.hermegauss(size)
        return nodes, np.log(weights) + nodes**2 / 2
    # Integrands that need more nodes are steep, skewed or heavy-tailed. The trapezoidal rule is
    # robust to the first two, and the sinh transformation to the third.
    grid, step = np.linspace(-1, 1, size, retstep=True)
    radius = 2.6 * size**0.18
    return 4 * np.sinh(radius * grid / 4), np.log(radius * step * np.cosh(radius * grid / 4))


@cache
def make_lattice_rule(size: int) -> Rule:
    """Return evenly spaced nodes, which remain a valid rule under a random shift."""
    step = min(np.sqrt(2 * np.pi / size) * 1.1, 14 / size)
    return step * (np.arange(size) - (size - 1) / 2), np.full(size, np.log(step))


@lru_cache(maxsize=64)
def make_sobol_points(dimension: int, sample_count: int, column_count: int) -> np.ndarray:
    """Return fixed points in (0, 1), with shape (dimension, sample, column).

    Each column is a block of a scrambled Sobol sequence, followed by its antithetic points.
    """
    from scipy.stats import qmc

    half_count = max(sample_count // 2, 1)
    points = qmc.Sobol(dimension, rng=0).random(column_count * half_count) + 2.0**-31
    points = points.reshape(column_count, half_count, dimension).T
    return np.concatenate([points, 1 - points], axis=1)[:, :sample_count]
