"""Synthetic studies that each grow in one dimension."""

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesmed as bm


def build_model(
    row_count: int = 1000,
    covariate_count: int = 10,
    site_count: int = 0,
    mediator_count: int = 1,
    incomplete_count: int = 0,
    are_missing_together: bool = False,
    is_outcome_binary: bool = False,
) -> bm.Model:
    """Simulate a trial in which a tenth of the outcomes are missing at random.

    Each of the first ``incomplete_count`` covariates is missing in 3% of the rows: the same rows
    if ``are_missing_together``, and otherwise independently.
    """
    rng = np.random.default_rng(0)
    x = 0.5 * rng.standard_normal((row_count, 1)) + rng.standard_normal(
        (row_count, covariate_count)
    )
    t, baseline = rng.integers(2, size=row_count), 0.5 * x.sum(axis=1) / covariate_count**0.75
    sites = np.arange(row_count) % max(site_count, 1)
    site_effects = 0.4 * bool(site_count) * rng.standard_normal((2, max(site_count, 1)))[:, sites]
    m = 0.5 * t + baseline + site_effects[0] + rng.standard_normal((mediator_count, row_count))
    eta = 0.3 * t + 0.6 * m.sum(axis=0) / mediator_count**0.5 + baseline + site_effects[1]
    y = rng.random(row_count) < expit(eta) if is_outcome_binary else rng.normal(eta)
    shape = row_count, 1 if are_missing_together else incomplete_count
    x[:, :incomplete_count] += np.where(rng.random(shape) < 0.03, np.nan, 0)
    covariates = {f"x{j}": column for j, column in enumerate(x.T)}
    mediators = {f"m{j}": column for j, column in enumerate(m)}
    data = pd.DataFrame(covariates | mediators | {"t": t, "site": sites})
    data["y"] = np.where(rng.random(row_count) < expit(2.2 + baseline), y, np.nan)
    terms = " + ".join(["t", *covariates])
    return bm.Model(
        data,
        "t",
        [f"{name} ~ {terms}" for name in mediators],
        f"y ~ {terms} + {' + '.join(mediators)}",
        "MAR",
        groups="site" if site_count else None,
    )


_EIGHT_COVARIATES = {"row_count": 500, "covariate_count": 8}

# The arguments of the smaller and of the larger model, and the limit on the ratio of their times.
PAIRS = {
    "3% of rows lack 8 covariates": (
        _EIGHT_COVARIATES,
        _EIGHT_COVARIATES | {"incomplete_count": 8, "are_missing_together": True},
        5,
    ),
    "8 mediators, binary outcome": (
        {"covariate_count": 2, "mediator_count": 8},
        {"covariate_count": 2, "mediator_count": 8, "is_outcome_binary": True},
        5,
    ),
    "5 to 50 covariates": ({"covariate_count": 5}, {"covariate_count": 50}, 15),
    "200 to 2,000 sites": (
        {"covariate_count": 2, "row_count": 2000, "site_count": 200},
        {"covariate_count": 2, "row_count": 20_000, "site_count": 2000},
        15,
    ),
    "1 to 10 incomplete covariates": ({"incomplete_count": 1}, {"incomplete_count": 10}, 15),
    "2,000 to 20,000 rows": ({"row_count": 2000}, {"row_count": 20_000}, 15),
}
