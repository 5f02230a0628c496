"""Draws by inversion, against SciPy's quantile function."""

import numpy as np
from scipy import stats

from bayesmed.backends.quasi_random import InversionGenerator, SobolPoints


def test_poisson_draws_are_exact_quantiles():
    points, means = SobolPoints(8, 500, seed=0), np.geomspace(1e-4, 1e4, 9)[:, None, None]
    uniform = InversionGenerator(points, "m").random((1, 8, 500))
    actual = InversionGenerator(points, "m").poisson(means)
    np.testing.assert_array_equal(actual, stats.poisson.ppf(uniform, means))
