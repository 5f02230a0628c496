"""Quasi-random draws by inversion, which are the same at every posterior draw.

References
----------
Owen (1998), Scrambling Sobol' and Niederreiter-Xing points, Journal of Complexity 14(4).
"""

from typing import Any

import numpy as np
from scipy import special, stats

type Shape = tuple[int, ...]

_MAX_EXACT_MEAN = 1e5  # beyond it, an approximate Poisson quantile is sufficient


class SobolPoints:
    """A scrambled Sobol' sequence. Each row takes ``replicate_count`` consecutive points.

    The points are then stratified both within each row and over all rows.
    """

    def __init__(self, replicate_count: int, row_count: int, seed: int) -> None:
        self.shape, self.seed = (replicate_count, row_count), seed
        self._coordinates: dict[tuple[str, int], np.ndarray] = {}

    def get_coordinate(self, key: str, index: int) -> np.ndarray:
        """Return uniform values of shape (replicate, row), independent of those of other keys."""
        if (key, index) not in self._coordinates:
            dimension, size = len(self._coordinates) + 1, self.shape[0] * self.shape[1]
            sampler = stats.qmc.Sobol(dimension, rng=np.random.default_rng([self.seed, dimension]))
            points = sampler.random_base2(int(np.ceil(np.log2(size))))[:size, -1] + 2.0**-31
            self._coordinates[key, index] = points.reshape(self.shape[::-1]).T.copy()
        return self._coordinates[key, index]


class InversionGenerator:
    """A substitute for ``np.random.Generator`` in ``Family.draw_values``.

    Each call inverts a CDF at the next coordinate of ``key``, so two generators with one key give
    common random numbers. Shapes are (draw, replicate, row). Other methods are pseudo-random.
    """

    def __init__(self, points: SobolPoints, key: str) -> None:
        self._points, self._key, self._index = points, key, 0
        self._fallback = np.random.default_rng([points.seed, *key.encode()])

    def __getattr__(self, name: str) -> Any:
        return getattr(self._fallback, name)

    def _take_uniform(self) -> np.ndarray:
        self._index += 1
        return self._points.get_coordinate(self._key, self._index)

    def random(self, size: Shape) -> np.ndarray:
        return np.broadcast_to(self._take_uniform(), size)

    def standard_normal(self, size: Shape) -> np.ndarray:
        return np.broadcast_to(special.ndtri(self._take_uniform()), size)

    def logistic(self, loc: Any = 0.0, scale: Any = 1.0, size: Shape = ()) -> np.ndarray:
        return loc + scale * special.logit(self._take_uniform()) + np.zeros(size)

    def gumbel(self, loc: Any = 0.0, scale: Any = 1.0, size: Shape = ()) -> np.ndarray:
        """``size`` may have a leading axis of levels, which are independent."""
        uniform = np.array([self._take_uniform() for _ in range(size[0] if len(size) > 3 else 1)])
        uniform = uniform[:, None] if len(size) > 3 else uniform
        return loc - scale * np.log(-np.log(uniform)) + np.zeros(size)

    def standard_t(self, df: np.ndarray, size: Shape) -> np.ndarray:
        return np.broadcast_to(special.stdtrit(df, self._take_uniform()), size)

    def standard_gamma(self, shape: np.ndarray, size: Shape) -> np.ndarray:
        return np.broadcast_to(special.gammaincinv(shape, self._take_uniform()), size)

    def beta(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return special.betaincinv(a, b, self._take_uniform())

    def poisson(self, lam: np.ndarray) -> np.ndarray:
        # A search from the Cornish-Fisher approximation is several times faster than SciPy's ppf.
        uniform = self._take_uniform()
        z = special.ndtri(uniform)
        counts = np.maximum(np.round(lam + np.sqrt(lam) * z + (z * z - 1) / 6), 0)
        uniform, lam = np.broadcast_to(uniform, counts.shape), np.broadcast_to(lam, counts.shape)
        for step in (1, -1):
            is_pending = (lam < _MAX_EXACT_MEAN) & (counts + step >= 0)
            while is_pending.any():
                cdf = special.pdtr(counts[is_pending] + min(step, 0), lam[is_pending])
                is_pending[is_pending] = (cdf < uniform[is_pending]) == (step > 0)
                counts[is_pending] += step
                is_pending &= counts > 0
        return counts

    def binomial(self, n: np.ndarray, p: np.ndarray) -> np.ndarray:
        return stats.binom.ppf(self._take_uniform(), n, p)
