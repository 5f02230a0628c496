"""Validate the one-step estimator: ``python -m studies.one_step {curved,linear,real}``.

``curved`` has synthetic data with curved confounding and skewed errors, and compares the estimator
with linear formulas. ``linear`` has a linear normal truth, and compares its standard error with the
posterior SD. Both resume if interrupted. ``real`` needs ``--directory``, with the files of
``studies.real_data`` and ``weight_behavior.csv`` from the R package mma.
"""

import argparse
import warnings
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesmed as bm
from bayesmed._utils.executors import run_tasks
from bayesmed.simulation.estimators import make_gaussian_model
from studies import RESULTS_DIRECTORY, fit_quietly

ASSUMPTIONS = ("complete", "MAR", "A1", "A2", "A3", "A4")
_ROW_COUNTS = (1000, 4000)
_MIN_ADJUSTED_REPLICATES = 30
_CACHE_DIRECTORY = Path(".replicates/one_step")
# The treatment adds 0.6 to m, whose coefficient is 0.8 + 0.2 t. The control mean of m is 0.
_EFFECTS = pd.Series({"nie": 0.6, "nde": 0.3})


def draw_data(design: str, row_count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Draw complete rows. Every function of the covariates has mean 0.

    The columns after y are for the control variates; no model reads them.
    """
    x1, x2 = rng.uniform(-2, 2, row_count), rng.normal(size=row_count)
    if design == "curved":
        curve, wave = x1**2 - 4 / 3, np.sin(1.5 * x2)
        errors = (rng.gamma(2.5, size=(2, row_count)) - 2.5) / np.sqrt(2.5)
    else:
        curve, wave, errors = x1, x2, rng.normal(size=(2, row_count))
    propensity = expit(0.5 * curve + 0.3 * x2)
    t = 1 * (rng.random(row_count) < propensity)
    m = 0.6 * t + 0.5 * curve + 0.4 * wave + errors[0]
    y = 0.3 * t + (0.8 + 0.2 * t) * m + 0.7 * curve + 0.5 * wave + errors[1]
    if design == "curved":
        y += 0.3 * x1 * x2
    data = pd.DataFrame({"t": t, "x1": x1, "x2": x2, "m": m, "y": y, "propensity": propensity})
    return data.assign(m_error=errors[0], y_error=errors[1], m_weight=1.0, y_weight=1.0)


def delete_values(
    data: pd.DataFrame, design: str, assumption: str, rng: np.random.Generator
) -> pd.DataFrame:
    """Delete about a quarter of m and of y. The slopes differ by arm."""
    if assumption == "complete":
        return data
    t, m, y = data["t"], data["m"], data["y"]
    trend = (
        0.4 * (np.cos(1.5 * data["x1"]) if design == "curved" else data["x1"]) + 0.2 * data["x2"]
    )
    uniforms = rng.random((2, len(data)))
    m_probability = expit(1.2 - 0.3 * t + trend + (assumption != "MAR") * (0.8 - 0.3 * t) * m)
    has_m = uniforms[0] < m_probability
    causes = {
        "MAR": has_m * (0.8 + 0.4 * m) - 0.6,
        "A1": np.inf,
        "A2": 0.8 * has_m - 0.6,
        "A3": (0.3 + 0.1 * t) * y,
        "A4": (0.4 + 0.2 * t) * m,
    }
    y_probability = expit(1.3 - 0.2 * t + trend + causes[assumption])
    has_y = uniforms[1] < y_probability
    data = data.assign(m_weight=has_m / m_probability, y_weight=has_y / y_probability)
    return data.assign(m=m.where(has_m), y=y.where(has_y))


def _draw_replicate(
    design: str, row_count: int, assumption: str, replicate_index: int
) -> pd.DataFrame:
    rng = np.random.default_rng([row_count, ASSUMPTIONS.index(assumption), replicate_index])
    return delete_values(draw_data(design, row_count, rng), design, assumption, rng)


def _compute_control_variates(data: pd.DataFrame) -> list[float]:
    """Sample means whose expectations are exactly 0, and which predict an estimate's error."""
    w_m, w_y, e_m, e_y = (data[n] for n in ("m_weight", "y_weight", "m_error", "y_error"))
    terms = [w_m * e_m, w_m * w_y * e_y, w_m * w_y * e_y * e_m]
    terms += [(w_m - 1) * w_y * (e_m + e_y), w_m * (w_y - 1) * e_m]
    arms = data["t"] / data["propensity"], (1 - data["t"]) / (1 - data["propensity"])
    return [float(np.mean(arm * term)) for arm in arms for term in terms]


def make_model(data: pd.DataFrame, assumption: str) -> bm.Model:
    missingness = None if assumption == "complete" else assumption
    return bm.Model(data, "t", "m ~ t + x1 + x2", "y ~ t * m + x1 + x2", missingness)


def _run_replicate(
    design: str, method: str, row_count: int, assumption: str, replicate_index: int
) -> pd.DataFrame:
    data = _draw_replicate(design, row_count, assumption, replicate_index)
    model, start = make_model(data, assumption), process_time()
    with warnings.catch_warnings(action="ignore", category=bm.DiagnosticWarning):
        if method == "one_step":
            result = model.estimate_one_step(random_seed=replicate_index)
            table, flags = result.summary(), result.diagnose().flags
        elif method == "linear_formulas":
            table, flags = make_gaussian_model(model).maximum_likelihood().summary(), set()
        else:
            fit = fit_quietly(model, replicate_index, "laplace", chains=2, draws=200)
            table, flags = fit.summary().rename(columns={"mean": "estimate", "sd": "se"}), set()
    keys = {"design": design, "method": method, "rows": row_count, "assumption": assumption}
    table = table.loc[_EFFECTS.index, ["estimate", "se", "lower", "upper"]].assign(truth=_EFFECTS)
    return table.reset_index(names="effect").assign(
        **keys,
        replicate=replicate_index,
        is_flagged=bool(flags),
        cpu_seconds=process_time() - start,
    )


def _summarize_group(group: pd.DataFrame) -> pd.Series:
    """Summarise the replicates of one cell. Biases are in units of the mean standard error.

    ``adjusted_bias`` estimates the same quantity with less Monte Carlo error: it is the intercept
    of the errors' regression on the control variates.
    """
    errors, se = group["estimate"] - group["truth"], group["se"].mean()
    adjusted = [np.nan, np.nan]
    if len(group) >= _MIN_ADJUSTED_REPLICATES:
        _, row_count, assumption, _ = group.name
        keys = ((row.design, row_count, assumption, row.replicate) for row in group.itertuples())
        matrix = np.array([[1.0, *_compute_control_variates(_draw_replicate(*k))] for k in keys])
        inverse = np.linalg.pinv(matrix)
        residuals = errors - matrix @ inverse @ errors
        variance = residuals @ residuals / (len(group) - np.linalg.matrix_rank(matrix))
        adjusted = [inverse[0] @ errors, np.sqrt(variance * inverse[0] @ inverse[0])]
    return pd.Series(
        {
            "bias": errors.mean() / se,
            "bias_mcse": errors.sem() / se,
            "adjusted_bias": adjusted[0] / se,
            "adjusted_mcse": adjusted[1] / se,
            "coverage": group["truth"].between(group["lower"], group["upper"]).mean(),
            "se": se,
            "median_se": group["se"].median(),
            "empirical_sd": errors.std(),
            "flagged": group["is_flagged"].mean(),
            "cpu_seconds": group["cpu_seconds"].mean(),
            "replicates": len(group),
        }
    )


def _run_study(design: str, replicate_count: int, comparison_count: int) -> pd.DataFrame:
    is_curved = design == "curved"
    counts = {
        "one_step": replicate_count,
        "linear_formulas" if is_curved else "posterior": comparison_count,
    }
    keys = [
        (design, method, row_count, assumption, replicate_index)
        for method, count in counts.items()
        for replicate_index in range(count)
        for row_count in (_ROW_COUNTS if is_curved else _ROW_COUNTS[:1])
        for assumption in ASSUMPTIONS
    ]
    paths = {key: _CACHE_DIRECTORY / f"{' '.join(map(str, key))}.parquet" for key in keys}
    _CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    tasks = [key for key, path in paths.items() if not path.exists()]
    for index, table in run_tasks(_run_replicate, tasks, None):
        table.to_parquet(paths[tasks[index]])
    replicates = pd.concat(map(pd.read_parquet, paths.values()), ignore_index=True)
    groups = replicates.groupby(["method", "rows", "assumption", "effect"], sort=False)
    return groups.apply(_summarize_group)


def _estimate_real_data(directory: Path) -> pd.DataFrame:
    """Default estimates; ``results/real_data.csv`` has the posterior of the same MAR models."""
    from benchmarks.one_step import make_weight_behavior_models
    from studies.real_data import _load_studies

    models = make_weight_behavior_models(directory / "weight_behavior.csv")
    for name, (data, x, terms) in _load_studies(directory).items():
        for assumption in ("MAR", "A2") if name in ("NHEFS", "OPT") else ("MAR",):
            formulas = f"m ~ t + {x}", f"y ~ {terms} + {x}"
            models[f"{name}, {assumption}"] = bm.Model(data, "t", *formulas, assumption)
    tables = {}
    for name, model in models.items():
        with warnings.catch_warnings(action="ignore", category=bm.DiagnosticWarning):
            result = model.estimate_one_step()
        tables[name] = result.summary()[:3].assign(flags=" ".join(sorted(result.diagnose().flags)))
    return pd.concat(tables, names=["study"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("design", choices=("curved", "linear", "real"))
    parser.add_argument("--replicates", type=int, default=150)
    parser.add_argument("--comparisons", type=int, default=8, help="the other method's replicates")
    parser.add_argument("--directory", type=Path, default=Path())
    options = parser.parse_args()
    if options.design == "real":
        summary = _estimate_real_data(options.directory)
    else:
        summary = _run_study(options.design, options.replicates, options.comparisons)
    summary.to_csv(RESULTS_DIRECTORY / f"one_step_{options.design}.csv", float_format="%.3g")
    print(summary.round(3).to_string())


if __name__ == "__main__":
    main()
