"""Small synthetic trials for several test modules."""

import numpy as np
import pandas as pd

QUICK_FIT_OPTIONS = {"method": "laplace", "random_seed": 1, "chains": 2, "draws": 200}
GAUSSIAN_FAMILIES = {"m": "gaussian", "y": "gaussian"}
FORMULAS = ("t", "m ~ t + x", "y ~ t + m + x")
EFFECTS = {"nie": 0.8, "nde": 0.5, "ate": 1.3}


def draw_trial(row_count, seed=0):
    """Return a generator and a complete linear trial whose effects are ``EFFECTS``."""
    rng = np.random.default_rng(seed)
    t, x = rng.integers(2, size=row_count), rng.normal(size=row_count)
    m = rng.normal(t + 0.5 * x)
    return rng, pd.DataFrame({"t": t, "x": x, "m": m, "y": rng.normal(0.5 * t + 0.8 * m + 0.3 * x)})


def delete_values(data, rng, **response_probabilities):
    """Keep each named column's value with the given probability."""
    return data.assign(
        **{c: data[c].where(rng.random(len(data)) < p) for c, p in response_probabilities.items()}
    )
