"""The estimators that a study compares, each applied to one simulated data set."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from bayesmed.api.model import Model
from bayesmed.errors import DiagnosticWarning
from bayesmed.estimators.maximum_likelihood import maximize_likelihood
from bayesmed.formula.factors import Factor, Operation
from bayesmed.predictive.frames import fill_missing_values
from bayesmed.simulation.result import Simulation
from bayesmed.specification.graph import Specification

_IMPUTATION_COUNT, _BURN_IN_CYCLES, _CYCLES_PER_IMPUTATION = 5, 3, 2
_ESTIMATE_COLUMNS = ["estimate", "sd", "lower", "upper"]
# Maps (model, simulation, seed, fit options) to `_ESTIMATE_COLUMNS` and "flags", by effect.
type _Estimator = Callable[[Model, Simulation, int, Mapping[str, Any]], pd.DataFrame]


def make_gaussian_model(model: Model, **changes: Any) -> Model:
    """Replace the default flexible family by the Gaussian, as the non-Bayesian methods assume."""
    # A simulation names every family of a loaded model, and `replace` would expand its assumption.
    if model._built.is_restored and not changes:
        return model
    families = {n: "gaussian" if f == "flexible" else f for n, f in model.families.items()}
    return model.replace(**{"family": families | dict(model.arguments.family)} | changes)


def _remove_mechanism(model: Model, data: pd.DataFrame, missingness: str | None = None) -> Model:
    """Return a Gaussian-error model of ``data`` without the missingness mechanism's parameters."""
    priors, fixed = (
        {n: v for n, v in by_name.items() if not n.startswith("observed(") and "~ delta" not in n}
        for by_name in (model.arguments.priors, model.arguments.fixed)
    )
    return make_gaussian_model(
        model, data=data, missingness=missingness, priors=priors, fixed=fixed
    )


def _estimate_posterior(model: Model, seed: int, fit_options: Mapping[str, Any]) -> pd.DataFrame:
    fit = model.fit(**{"method": "laplace", **fit_options}, random_seed=seed, progressbar=False)
    table = fit.summary().rename(columns={"mean": "estimate"})[_ESTIMATE_COLUMNS]
    return table.assign(flags=" ".join(sorted(fit.diagnose().flags)), sampler=fit.method)


def _estimate_one_step(model: Model, seed: int) -> pd.DataFrame:
    result = model.estimate_one_step(random_seed=seed)
    table = result.summary().rename(columns={"se": "sd"})
    return table.assign(flags=" ".join(sorted(result.diagnose().flags)))


def _estimate_mle(model: Model, seed: int, population: Specification | None = None) -> pd.DataFrame:
    """Maximum likelihood, with the effects averaged over the rows of ``population``."""
    if model.spec.roles.groups:  # the likelihood has no maximum over group intercepts
        return _estimate_posterior(model, seed, {})[_ESTIMATE_COLUMNS].assign(flags="")
    result = maximize_likelihood(model.spec, 0, seed, population)
    table = result.effects.rename(columns={"se": "sd"})[_ESTIMATE_COLUMNS]
    return table.assign(flags="diverging" if result.diverging else "")


def _estimate_complete_case(model: Model, seed: int) -> pd.DataFrame:
    """Fit the complete rows; average over all rows with observed covariates, as in Zuo et al."""
    complete_model = _remove_mechanism(model, model.data, "complete_case")
    full_spec, spec = model.spec, complete_model.spec

    def recode_levels(name: str, values: np.ndarray) -> np.ndarray:
        # A level that no complete row has becomes NaN.
        levels, full_levels = spec.variables[name].levels, full_spec.variables[name].levels
        table = tuple(levels.index(level) if level in levels else np.nan for level in full_levels)
        return Factor(name, Operation.TABLE, table=table)(values) if levels else values

    columns = {name: recode_levels(name, full_spec.values[name]) for name in spec.variables}
    row_mask = pd.DataFrame(columns)[list(spec.roles.covariates)].notna().all(axis=1).to_numpy()
    control, treated = (
        replace(arm, values=recode_levels(spec.roles.treatment, arm.values)[row_mask])
        for arm in full_spec.contrast
    )
    population = replace(
        spec,
        variables={n: replace(v, values=columns[n][row_mask]) for n, v in spec.variables.items()},
        contrast=(control, treated),
        rows=full_spec.rows[row_mask],
        design=full_spec.design and full_spec.design.select_rows(row_mask),
    )
    return _estimate_mle(complete_model, seed, population)


def _estimate_mice(model: Model, seed: int) -> pd.DataFrame:
    """Multiple imputation by chained equations, with predictive mean matching on all variables.

    References
    ----------
    van Buuren and Groothuis-Oudshoorn (2011). mice: Multivariate imputation by chained equations
    in R. Journal of Statistical Software 45.
    """
    from statsmodels.imputation.mice import MICEData

    spec = model.spec
    # statsmodels builds formulas from the column names, so they must be identifiers.
    aliases = {name: f"v{j}" for j, name in enumerate(spec.roles.variables)}
    coded = pd.DataFrame({alias: spec.values[name] for name, alias in aliases.items()})
    imputer = MICEData(coded, rng=np.random.default_rng(seed))
    imputer.update_all(_BURN_IN_CYCLES)
    tables = []
    for _ in range(_IMPUTATION_COUNT):
        imputer.update_all(_CYCLES_PER_IMPUTATION)
        imputed = {name: imputer.data[aliases[name]].to_numpy() for name in spec.incomplete}
        imputed_model = _remove_mechanism(model, fill_missing_values(model.data, spec, imputed))
        tables.append(_estimate_mle(imputed_model, seed))
    return _pool_estimates(tables).assign(flags="")


def _pool_estimates(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Combine one table per imputation by Rubin's rules.

    References
    ----------
    Rubin (1987). Multiple Imputation for Nonresponse in Surveys, chapter 3.
    """
    estimates = np.array([table["estimate"] for table in tables])
    within = np.mean([table["sd"] ** 2 for table in tables], axis=0)
    between = (1 + 1 / len(tables)) * estimates.var(axis=0, ddof=1)
    degrees_of_freedom = (len(tables) - 1) * (1 + within / np.maximum(between, 1e-12 * within)) ** 2
    mean, sd = estimates.mean(axis=0), np.sqrt(within + between)
    half_width = stats.t.ppf(0.975, degrees_of_freedom) * sd
    columns = (mean, sd, mean - half_width, mean + half_width)
    return pd.DataFrame(dict(zip(_ESTIMATE_COLUMNS, columns, strict=True)), tables[0].index)


ESTIMATORS: dict[str, _Estimator] = {
    "posterior": lambda model, _, seed, options: _estimate_posterior(model, seed, options),
    "maximum_likelihood": lambda model, _, seed, __: _estimate_mle(
        make_gaussian_model(model), seed
    ),
    "complete_case": lambda model, _, seed, __: _estimate_complete_case(model, seed),
    "multiple_imputation": lambda model, _, seed, __: _estimate_mice(model, seed),
    "oracle": lambda model, simulation, seed, _: _estimate_mle(
        _remove_mechanism(model, simulation.full), seed
    ),
    "one_step": lambda model, _, seed, __: _estimate_one_step(model, seed),
}
DEFAULT_METHODS = tuple(name for name in ESTIMATORS if name != "one_step")


def run_estimator(
    method: str,
    simulation: Simulation,
    seed: int,
    model_changes: Mapping[str, Any],
    fit_options: Mapping[str, Any],
) -> pd.DataFrame:
    """Return one row per effect. An exception is recorded in the ``error`` column, not raised.

    Parameters
    ----------
    method : str
        A key of ``ESTIMATORS``.
    model_changes : mapping
        Arguments of ``Model`` that override the simulation's.
    fit_options : mapping
        Arguments of ``Model.fit``, for the ``"posterior"`` method.
    """
    truth = simulation.truth
    try:
        with warnings.catch_warnings(action="ignore", category=DiagnosticWarning):
            model = simulation.model(**model_changes)
            table = ESTIMATORS[method](model, simulation, seed, fit_options).assign(error="")
    except Exception as error:  # one failed replicate must not abort a long study
        table = pd.DataFrame(np.nan, truth.index, _ESTIMATE_COLUMNS)
        table = table.assign(flags="", error=f"{type(error).__name__}: {error}")
    return (
        table.assign(truth=truth, method=method)
        .rename_axis(["effect", *truth.index.names[1:]])
        .reset_index()
    )
