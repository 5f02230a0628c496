"""The ``misfit`` flag: predictive checks of the distributions, and tests of omitted terms.

References
----------
Gelman, Meng and Stern (1996), Posterior predictive assessment of model fitness via realized
discrepancies.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesmed.data.variables import Variable
from bayesmed.diagnostics.checks.base import CheckContext
from bayesmed.diagnostics.discrepancies import (
    compute_arm_statistics,
    compute_l_moment_ratios,
    compute_residuals,
)
from bayesmed.diagnostics.likelihood_ratio import compute_likelihood_ratio_root
from bayesmed.diagnostics.replicates import draw_subsample_replicates, stack_observed_and_replicated
from bayesmed.diagnostics.result import CheckResult
from bayesmed.diagnostics.trends import Trend, compute_trends
from bayesmed.specification.graph import Specification
from bayesmed.specification.mean_model import is_mean_sufficient
from bayesmed.specification.submodel import Submodel

_MAX_Z = 4.0
_MIN_EVENTS = 20
# The squared term with the largest score statistic has a likelihood-ratio test above this z.
_MIN_REFIT_Z, _MAX_REFIT_SIZE = 3.0, 500_000  # the size is parameters × rows
_SQUARE = re.compile(r"I\((.+)\*\*2\)", re.DOTALL)
_REPLICATE_COUNT, _TREND_REPLICATE_COUNT = 50, 12
_COLUMNS = ["arm", "variable", "statistic", "observed", "replicated", "sd", "z", "advice"]

_TableRow = tuple[str, str, str, float, float, float, float, str]  # the values of _COLUMNS


def run_check(context: CheckContext) -> CheckResult:
    """Compare statistics of the observed data with their replicates at the posterior mode.

    Neither the draws nor the fit's seed are used, so the result depends only on the data.
    """
    spec, inference = context.spec, context.inference
    mode = inference.density.constrain_points(inference.modes[0].center)[0]
    thetas = np.tile(mode, (1 + _REPLICATE_COUNT, 1))
    replicates = draw_subsample_replicates(
        spec, thetas[1:], np.random.default_rng(0), _REPLICATE_COUNT
    )
    masked, rows = stack_observed_and_replicated(spec, replicates), replicates.rows
    values = {name: column[rows] for name, column in spec.values.items()} | masked
    residuals = {
        name: compute_residuals(spec.submodels[name], values, thetas, spec.groups[rows])
        for name in masked
        if not spec.submodels[name].family.is_nominal
    }
    for name in residuals.keys() & spec.group_level:  # a group's other rows are copies
        residuals[name] = np.where(spec.is_first_in_group[rows], residuals[name], np.nan)
    shape_residuals = {name: r for name, r in residuals.items() if _is_shape_relevant(spec, name)}
    table_rows = list(_test_distributions(spec, masked, shape_residuals, rows))
    trend_subset, squares = slice(1 + _TREND_REPLICATE_COUNT), []
    values |= {name: column[trend_subset] for name, column in masked.items()}
    for name, residual in residuals.items():
        submodel = spec.submodels[name]
        if not _has_enough_events(submodel.variable, masked[name][0]):
            continue
        for trend in compute_trends(spec, submodel, values, residual[trend_subset]):
            if name in shape_residuals or not trend.is_scale:
                table_rows.append(_tabulate_trend(submodel, trend))
            if not trend.is_scale and (match := _SQUARE.fullmatch(trend.term)):
                squares.append((abs(trend.statistics[0]), len(table_rows) - 1, name, match[1]))
    for name in masked:
        table_rows += _test_response_model(spec, name, values)
    table = pd.DataFrame(table_rows, columns=_COLUMNS).set_index(_COLUMNS[:3])
    max_score, row_index, name, parent = max(squares, default=(0.0, 0, "", ""))
    is_small = (
        len(spec.parameters.free_indices) * spec.row_count <= _MAX_REFIT_SIZE
        and not spec.roles.groups
    )
    if max_score > _MIN_REFIT_Z and is_small and abs(table["z"].iloc[row_index]) <= _MAX_Z:
        ratio_root = compute_likelihood_ratio_root(spec, mode, name, parent)
        table.iloc[row_index, list(table.columns).index("z")] = np.copysign(
            ratio_root, table["observed"].iloc[row_index]
        )
    table["z"] /= np.sqrt(_estimate_design_effect(spec, residuals, rows))
    return _summarize_table(spec, table)


def _test_distributions(
    spec: Specification,
    masked: Mapping[str, np.ndarray],
    residuals: Mapping[str, np.ndarray],
    rows: np.ndarray,
) -> Iterator[_TableRow]:
    """Standardise each discrepancy by its replicates. Arrays have shape (data set, row)."""
    statistics = [
        (arm, *statistic)
        for arm, is_in_arm in spec.arms.items()
        for statistic in compute_arm_statistics(spec, masked, residuals, is_in_arm[rows])
    ]
    statistics += [
        ("all", name, *item)
        for name, residual in residuals.items()
        for item in compute_l_moment_ratios(residual).items()
    ]
    for arm, name, label, statistic in statistics:
        simulated = np.nan_to_num(statistic[1:])
        mean, sd = simulated.mean(), simulated.std(ddof=1)
        z = np.nan_to_num((statistic[0] - mean) / sd) if sd > 0 else 0.0
        yield arm, name, label, statistic[0], mean, sd, z, _advise_on_shape(spec, name)


def _has_enough_events(variable: Variable, values: np.ndarray) -> bool:
    """Whether both values of a binary variable are frequent enough for a score test."""
    counts = np.sum(values == 0), np.sum(values == 1)
    return len(variable.levels) != 2 or min(counts) >= _MIN_EVENTS


def _test_response_model(
    spec: Specification, name: str, values: Mapping[str, np.ndarray]
) -> Iterator[_TableRow]:
    """Test each squared covariate that the response model of ``name`` omits.

    A missingness slope would absorb it. Without slopes, the effects do not depend on this model.
    """
    model = spec.get_response_model(name)
    if model is None or not any(_is_selection_parent(spec, other) for other in spec.incomplete):
        return
    if not _has_enough_events(model.variable, ~np.isnan(values[name][0])):
        return
    complete_names = {n for n in spec.roles.baseline if not spec.variables[n].has_missing}
    terms = tuple(
        t for t in model.formula.terms if all(atom.variable in complete_names for atom in t)
    )
    predictor = tuple(
        c for c in model.predictors[0] if all(f.variable in complete_names for f in c.factors)
    )
    reduced = replace(model, formula=replace(model.formula, terms=terms), predictors=(predictor,))
    for trend in compute_trends(spec, reduced, values, 1.0 * ~np.isnan(values[name])):
        observed, replicated = float(trend.statistics[0]), float(trend.statistics[1:].mean())
        advice = f"Add {trend.term} to a formula, or to a response model that is written out."
        label = f"omitted term {trend.term}"
        yield "all", model.name, label, observed, replicated, 1.0, observed - replicated, advice


def _estimate_design_effect(
    spec: Specification, residuals: Mapping[str, np.ndarray], rows: np.ndarray
) -> float:
    """Return the maximum design effect of clusters on a mean residual or a response rate."""
    if not (spec.design and spec.design.has_clusters):
        return 1.0
    columns = [r[0] for r in residuals.values()]
    columns += [1.0 * spec.variables[name].missing_mask[rows] for name in spec.incomplete]
    centred = np.nan_to_num([c - np.nansum(c) / max(np.sum(~np.isnan(c)), 1) for c in columns])
    variances = np.diag(spec.design.select_rows(rows).compute_covariance(centred))
    return float(np.max(variances / np.maximum(np.sum(centred**2, axis=1), 1e-300), initial=1.0))


def _summarize_table(spec: Specification, table: pd.DataFrame) -> CheckResult:
    advice, absolute_z = table.pop("advice").to_numpy(), table["z"].abs().to_numpy(dtype=float)
    if table.empty:
        return CheckResult(False, "Nothing that the effects depend on could be tested.", table)
    # A wrong mean also distorts the residuals' scale and shape, so it has priority.
    is_term = table.index.get_level_values("statistic").str.startswith("omitted term")
    worst = int(np.argmax(absolute_z + 1e6 * (is_term & (absolute_z > _MAX_Z))))
    arm, variable, label = table.index[worst]
    arm_clause = "" if arm not in spec.arms else f" in arm {arm!r}"
    finding = f"{variable}, {label}{arm_clause}, is {absolute_z[worst]:.1f} SDs from its replicates"
    if absolute_z[worst] <= _MAX_Z:
        return CheckResult(
            False, f"Replicated data resemble the observed data (at worst, {finding}).", table
        )
    sentence = f"The model does not reproduce the observed data: {finding}. {advice[worst]}"
    return CheckResult(True, sentence, table)


def _is_shape_relevant(spec: Specification, name: str) -> bool:
    """Whether the distribution of a numeric variable's errors influences the effects."""
    submodel = spec.submodels[name]
    if not submodel.family.is_working_model:
        return not submodel.variable.levels
    return _is_selection_parent(spec, name) or not is_mean_sufficient(spec, name)


def _is_selection_parent(spec: Specification, name: str) -> bool:
    """Whether some response depends on the missing values of ``name``."""
    entries = spec.parameters.entries
    return spec.variables[name].has_missing and any(
        factor.variable == name and entries[coefficient.index].fixed != 0
        for model in filter(None, map(spec.get_response_model, spec.incomplete))
        for coefficient in model.coefficients
        if entries[coefficient.index].role != "adjustment"
        for factor in coefficient.factors
    )


def _advise_on_shape(spec: Specification, name: str) -> str:
    if name not in spec.submodels:
        return "Try another missingness assumption, or write the response models out."
    family = spec.submodels[name].family
    if family.has_levels:
        other = f", or try family={{{name!r}: 'categorical'}}" * (family.name == "ordinal")
        return f"Add the treatment and its interactions to the formula of {name!r}{other}."
    if not family.is_working_model:
        return f"Try family={{{name!r}: 'flexible'}}, which assumes no error distribution."
    return (
        f"Keep the family, the most general one, and set any limits of {name!r} in bounds=. Its "
        "shape informs a missingness slope or a nonlinear mean, so vary those and compare."
    )


def _tabulate_trend(submodel: Submodel, trend: Trend) -> _TableRow:
    name, family = submodel.name, submodel.family
    observed, replicated = float(trend.statistics[0]), float(trend.statistics[1:].mean())
    z, flexible = observed - replicated, f"family={{{name!r}: 'flexible'}}"
    if trend.is_scale:
        label = f"trend of the residuals' scale in {trend.term}"
        advice = f"Add {trend.term} to scale={{{name!r}: ...}}"
        advice += "." if family.is_working_model else f", or try {flexible}."
        return "all", name, label, observed, replicated, 1.0, z, advice
    if family.is_working_model:
        # Bounds make the replicates nonlinear; linear observed data must not raise the flag.
        z = float(np.clip(z, min(observed, 0), max(observed, 0)))
    advice = f"Add {trend.term} to the formula of {name!r}"
    advice += f", or try {flexible}, which has no log link." if family.is_nonnegative else "."
    return "all", name, f"omitted term {trend.term}", observed, replicated, 1.0, z, advice
