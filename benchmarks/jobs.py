"""Simulate a scenario's data, and store it for a worker process."""

import numpy as np
import pandas as pd

from benchmarks.runner import Workspace


def simulate_data(scenario: str, n: int = 1000, seed: int = 1, covariates: int = 1) -> pd.DataFrame:
    """A scenario's data. Covariates after the first are standard normal and have no effect."""
    import bayesmed as bm

    if scenario == "job_corps":
        return bm.datasets.synthetic_job_corps(random_seed=seed)
    data = bm.simulate(scenario, n=n, random_seed=seed).data
    rng = np.random.default_rng([seed, covariates])
    return data.assign(**{f"x{k}": rng.standard_normal(n) for k in range(2, covariates + 1)})


def make_job(workspace: Workspace, scenario: str, **size: int) -> dict:
    return {"scenario": scenario, "path": workspace.store_frame(simulate_data(scenario, **size))}
