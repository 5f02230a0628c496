"""The bound on inverse-probability weights, and their summary."""

import numpy as np

_MIN_BOUND = 10.0


def compute_weight_bound(row_count: int | np.integer) -> float:
    """Return the bound on a weight's ratio to the mean. It grows, so that its bias vanishes.

    References
    ----------
    Ionides (2008). Truncated importance sampling. Journal of Computational and Graphical
    Statistics 17, 295-311.
    """
    return max(_MIN_BOUND, float(np.sqrt(row_count)))


def describe_weights(weights: np.ndarray, is_bounded: np.ndarray) -> dict[str, float]:
    """Return Kish's effective sample size, the largest proportion of the total, and row counts."""
    return {
        "rows": int(np.count_nonzero(weights)),
        "ess": float(weights.sum() ** 2 / np.sum(weights**2)),
        "max_weight": float(np.abs(weights).max() / np.abs(weights).sum()),
        "bounded": int(is_bounded.sum()),
    }
