"""Bias of the missingness slope under non-normal mediator errors: ``python -m studies.skew``."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import special

import bayesmed as bm
from bayesmed._utils.executors import run_tasks
from studies import RESULTS_DIRECTORY, fit_quietly

_SEED_COUNT, _TRUE_NIE = 20, 0.15
_ERROR_SAMPLERS: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "normal": lambda rng, n: rng.standard_normal(n),
    "gamma": lambda rng, n: (rng.gamma(2.5, size=n) - 2.5) / np.sqrt(2.5),
    "left-skewed": lambda rng, n: (2.5 - rng.gamma(2.5, size=n)) / np.sqrt(2.5),
    "lognormal": lambda rng, n: (rng.lognormal(-0.125, 0.5, n) - 1) / np.sqrt(np.expm1(0.25)),
    "heavy-tailed": lambda rng, n: rng.standard_t(4, n) / np.sqrt(2),
}


def make_skewed_model(errors: str, slope: float, seed: int, row_count: int = 3000) -> bm.Model:
    """Simulate a mediator with errors of mean 0 and SD 1, and missingness slope ``slope``."""
    rng = np.random.default_rng(seed)
    x, t = rng.standard_normal(row_count), rng.integers(2, size=row_count)
    m = 0.5 * t + 0.5 * x + _ERROR_SAMPLERS[errors](rng, row_count)
    y = 0.3 * m + 0.3 * t + 0.5 * x + rng.standard_normal(row_count)
    is_observed = rng.random(row_count) < special.expit(1 + slope * m + 0.3 * t + 0.5 * x)
    data = pd.DataFrame({"t": t, "x": x, "m": np.where(is_observed, m, np.nan), "y": y})
    return bm.Model(data, "t", "m ~ t + x", "y ~ t + m + x", "A1")


def _run_replicate(errors: str, slope: float, family: str, seed: int) -> dict[str, float]:
    model = make_skewed_model(errors, slope, 1000 + seed)
    if family == "gaussian":
        model = model.replace(family={"m": family, "y": family})
    fit = fit_quietly(model, seed, "laplace")
    estimate, nie = fit.coefficients().loc["observed(m) ~ m"], fit.summary().loc["nie"]
    return {
        "slope": estimate["mean"],
        "slope_sd": estimate["sd"],
        "slope_covered": estimate["lower"] < slope < estimate["upper"],
        "nie": nie["mean"],
        "nie_sd": nie["sd"],
        "nie_covered": nie["lower"] < _TRUE_NIE < nie["upper"],
        "misfit": "misfit" in fit.diagnose().flags,
    }


def main() -> None:
    cases = [(errors, slope, "default") for errors in _ERROR_SAMPLERS for slope in (0, 1)]
    cases += [("normal", 0, "gaussian"), ("normal", 1, "gaussian"), ("gamma", 0, "gaussian")]
    tasks = [(*case, seed) for case in cases for seed in range(_SEED_COUNT)]
    results = dict(run_tasks(_run_replicate, tasks, None))
    index = pd.MultiIndex.from_tuples(tasks, names=["errors", "true_slope", "family", "seed"])
    table = pd.DataFrame([results[i] for i in range(len(tasks))], index)
    summary = table.groupby(level=[0, 1, 2], sort=False).mean()
    summary.to_csv(RESULTS_DIRECTORY / "skew.csv", float_format="%.4f")
    print(summary)


if __name__ == "__main__":
    main()
