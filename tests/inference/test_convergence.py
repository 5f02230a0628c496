"""The vectorised ESS and R-hat equal ArviZ's."""

import numpy as np
import pytest
from arviz_stats.base import array_stats

from bayesmed.inference.convergence import ConvergenceStatistics


@pytest.mark.parametrize("draw_count", [10, 21, 300])
def test_statistics_equal_arviz(draw_count):
    draws = np.random.default_rng(draw_count).standard_normal((4, draw_count, 40))
    draws[..., :10] = draws[..., :10].cumsum(axis=1)  # random walks
    draws[..., 10:20] = draws[..., 10:20].round()  # ties
    draws[:, 1:, 20:30] -= 0.8 * draws[:, :-1, 20:30]  # antithetic
    actual, by_quantity = ConvergenceStatistics.from_draws(draws), np.moveaxis(draws, -1, 0)
    np.testing.assert_allclose(actual.ess, array_stats.ess(by_quantity), rtol=1e-10)
    np.testing.assert_allclose(actual.r_hat, array_stats.rhat(by_quantity), rtol=1e-10)
