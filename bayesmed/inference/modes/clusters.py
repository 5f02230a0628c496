"""Detect, from a sampler's draws, a mode that the search missed."""

from collections.abc import Sequence

import numpy as np

from bayesmed.inference.chains import Chains
from bayesmed.inference.convergence import ConvergenceStatistics, is_bimodal
from bayesmed.inference.density import Density

_MIN_DRAW_COUNT = 200  # smaller samples often appear bimodal, or have a high R-hat
_MAX_R_HAT, _WEAK_BIMODALITY_RATIO = 1.1, 3


def find_cluster_endpoints(
    density: Density, runs: Sequence[Chains]
) -> tuple[list[np.ndarray], bool]:
    """Find starts for a mode search in the runs where a selection coefficient's draws cluster.

    Returns
    -------
    thetas : list of ndarray, shape (2, parameter)
        For each such run, the draws at that coefficient's 2% and 98% quantiles.
    is_separated : bool
        Whether one of those coefficients is clearly bimodal.
    """
    endpoints, is_separated, indices = [], False, density.parameters.find_by_role("selection")
    for run in runs:
        if not indices or len(run.flat_points) < _MIN_DRAW_COUNT:
            continue
        thetas = density.constrain_points(run.flat_points[:, : density.free_count])
        coefficients = thetas[:, indices]
        r_hats = ConvergenceStatistics.from_draws(
            coefficients.reshape(*run.points.shape[:2], -1)
        ).r_hat
        is_clustered = [is_bimodal(draws, _WEAK_BIMODALITY_RATIO) for draws in coefficients.T]
        scores = np.where(is_clustered, np.inf, np.nan_to_num(r_hats))
        if scores.max() > _MAX_R_HAT:
            draws, tail_count = coefficients[:, scores.argmax()], len(thetas) // 50
            endpoints.append(thetas[np.argsort(draws)[[tail_count, -1 - tail_count]]])
            is_separated |= is_bimodal(draws)
    return endpoints, is_separated
