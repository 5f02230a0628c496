"""Simulation-based calibration (Talts et al. 2018): ``python -m studies.calibration``.

Parameters are drawn from the prior and data from the likelihood, so the rank of each true value
among its posterior draws is uniform if the posterior is computed correctly.

References
----------
Talts, Betancourt, Simpson, Vehtari and Gelman (2018), Validating Bayesian inference algorithms with
simulation-based calibration.
"""

import numpy as np
import pandas as pd
import preliz as pz
from scipy import stats

import bayesmed as bm
from bayesmed._utils.executors import run_tasks
from bayesmed.inference.draws import thin_draws
from studies import RESULTS_DIRECTORY, fit_quietly

_REPLICATE_COUNT, _ROW_COUNT, _DRAW_COUNT, _BIN_COUNT = 200, 200, 99, 10
_MODELS = {"discrete": ("A.III", "bernoulli"), "continuous": ("C.III", "gaussian")}


def _compute_ranks(model_name: str, seed: int) -> pd.Series:
    """Return the rank of each true parameter among its posterior draws."""
    scenario, family = _MODELS[model_name]
    template = bm.simulate(scenario, _ROW_COUNT, random_seed=0).model(
        family={"m": family, "y": family}
    )
    # Default priors are scaled to the data, so calibration needs explicit ones.
    priors = {
        name: pz.Gamma(10, 10)
        if "sigma" in name
        else pz.Normal(1.0 * ("observed" in name and "Intercept" in name), 0.5)
        for name in template.priors().index
    }
    rng = np.random.default_rng(seed)
    truth = pd.Series({name: float(prior.rvs(random_state=rng)) for name, prior in priors.items()})
    data = bm.simulate(template, parameters=truth.to_dict(), random_seed=rng).data
    fit = fit_quietly(template.replace(data=data, priors=priors), seed)
    draws = thin_draws(fit._result.posterior.flat_theta, _DRAW_COUNT)
    return (pd.DataFrame(draws, columns=fit._result.parameter_names)[truth.index] < truth).sum()


def main() -> None:
    rows = {}
    for name in _MODELS:
        tasks = [(name, seed) for seed in range(_REPLICATE_COUNT)]
        table = pd.DataFrame(dict(run_tasks(_compute_ranks, tasks, None))).T
        for parameter, ranks in table.items():
            counts = np.bincount(ranks * _BIN_COUNT // (_DRAW_COUNT + 1), minlength=_BIN_COUNT)
            rows[name, parameter] = [stats.chisquare(counts).pvalue, *counts]
    summary = pd.DataFrame.from_dict(
        rows, orient="index", columns=["p_uniform", *range(_BIN_COUNT)]
    )
    summary.index = pd.MultiIndex.from_tuples(summary.index, names=["model", "parameter"])
    summary.to_csv(RESULTS_DIRECTORY / "calibration.csv", float_format="%.3f")
    print(summary)


if __name__ == "__main__":
    main()
