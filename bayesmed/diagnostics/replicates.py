"""Replicated data for the predictive checks and plots."""

from collections.abc import Mapping

import numpy as np

from bayesmed.inference.draws import thin_draws
from bayesmed.predictive.replicate import Replicates, draw_replicates
from bayesmed.specification.graph import Specification

_MAX_ROWS, _MAX_PATTERNS = 4_000, 32


def draw_subsample_replicates(
    spec: Specification, thetas: np.ndarray, rng: np.random.Generator, replicate_count: int = 50
) -> Replicates:
    """Replicate a subsample of the rows, accepted in proportion to their sampling weights.

    ``thetas`` has shape (draw, parameter), and is thinned to ``replicate_count`` draws.
    """
    rows = np.arange(spec.row_count)
    if spec.weights is not None:
        rows = rows[rng.random(spec.row_count) * np.quantile(spec.weights, 0.98) < spec.weights]
    if len(rows) > _MAX_ROWS:
        rows = np.sort(rng.choice(rows, _MAX_ROWS, replace=False))
    return draw_replicates(spec, thin_draws(thetas, replicate_count), rng, rows)


def stack_observed_and_replicated(
    spec: Specification, replicates: Replicates
) -> dict[str, np.ndarray]:
    """Return each post-baseline variable with shape (data set, row); NaN is missing.

    The first data set is the observed one.
    """
    return {
        name: np.vstack([spec.values[name][replicates.rows], replicates.get_masked_values(name)])
        for name in spec.roles.downstream
    }


def compute_pattern_proportions(
    spec: Specification, masked: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Return the proportion of rows in each missingness pattern, with shape (data set,).

    ``masked`` has arrays of shape (data set, row). The first two data sets define the patterns.
    """
    names = [name for name in masked if spec.variables[name].has_missing]
    if not names:
        return {}
    codes = np.sum([np.isnan(masked[name]) * 2**j for j, name in enumerate(names)], axis=0)
    proportions = {}
    for code in np.union1d(codes[0], codes[1])[:_MAX_PATTERNS]:
        missing = " and ".join(name for j, name in enumerate(names) if code >> j & 1)
        proportions[f"{missing} missing" if code else "complete"] = np.mean(codes == code, axis=1)
    return proportions
