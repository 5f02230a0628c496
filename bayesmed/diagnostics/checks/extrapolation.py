"""The ``extrapolation`` flag: treatments, fixed values or terms outside the data's support."""

import numpy as np
import pandas as pd
from scipy.special import expit

from bayesmed._utils.messages import format_items
from bayesmed.diagnostics.checks.base import CheckContext
from bayesmed.diagnostics.result import CheckResult
from bayesmed.effects.request import Request, parse_request
from bayesmed.formula.factors import multiply_factors
from bayesmed.inference.draws import thin_draws
from bayesmed.specification.graph import Regime, Specification
from bayesmed.specification.validation.informed_terms import find_uninformed_terms

# A row lacks overlap if its propensity, relative to the marginal one, is below the first limit.
_MIN_PROPENSITY_RATIO, _MAX_PROPORTION = 0.05, 0.05
_RANGE_MARGIN = 0.05  # the tolerance beyond each end, as a proportion of the observed range
_MAX_ROWS, _NEWTON_STEPS = 5_000, 25
_PRIOR_SD = 2.5  # of a propensity model's coefficient, per SD of its column


def run_check(context: CheckContext) -> CheckResult:
    return check_extrapolation(context.spec, context.request)


def check_extrapolation(spec: Specification, request: Request) -> CheckResult:
    """Flag an out-of-range dose, poor overlap, and a term that no complete row informs."""
    table, findings = _measure_support(spec, request.contrast or spec.contrast)
    findings += _check_fixed_values(spec, request)
    findings += [str(term) for term in find_uninformed_terms(spec)[:3]]
    if findings:
        return CheckResult(True, " ".join(findings), table)
    return CheckResult(False, "Both treatments occur across the range of the covariates.", table)


def find_extrapolations(spec: Specification, request: Request) -> list[str]:
    """Return a sentence for each option of ``request`` that is outside the data's support."""
    findings = _measure_support(spec, request.contrast)[1] if request.contrast else []
    return findings + _check_fixed_values(spec, request)


def _check_fixed_values(spec: Specification, request: Request) -> list[str]:
    has_fixed_mediators = request.kind in ("controlled", "four_way")
    mediators, moderator, _ = parse_request(spec, request, has_fixed_mediators)
    findings = {}
    for setting in (*mediators.settings, *moderator.settings):
        for name, value in setting.items():
            low, high = (
                spec.variables[name].observed_values.min(),
                spec.variables[name].observed_values.max(),
            )
            if not low <= value <= high:
                findings[name] = (
                    f"{name!r} is fixed at {value:g}, outside its observed range, {low:.3g} to "
                    f"{high:.3g}, so the effects there depend on the formulas alone."
                )
    return list(findings.values())


def _measure_support(
    spec: Specification, regimes: tuple[Regime, Regime]
) -> tuple[pd.DataFrame, list[str]]:
    """Return each regime's proportions of rows out of range and without overlap, and findings."""
    treatment = spec.variables[spec.roles.treatment]
    low, high = treatment.observed_values.min(), treatment.observed_values.max()
    rows = thin_draws(np.flatnonzero(~treatment.missing_mask), _MAX_ROWS)
    design, names = _build_covariate_design(spec, rows)
    proportions, findings, max_distance = {}, [], (0.5 + _RANGE_MARGIN) * (high - low)
    for regime in regimes:
        out_of_range = float(np.mean(np.abs(regime.values - (low + high) / 2) > max_distance))
        estimate_ratios = _estimate_arm_ratios if treatment.levels else _estimate_dose_ratios
        ratios, coefficients = estimate_ratios(design, treatment.values[rows], regime.values[rows])
        without_overlap = float(np.mean(ratios < _MIN_PROPENSITY_RATIO))
        proportions[regime.label] = out_of_range, without_overlap
        if out_of_range > _MAX_PROPORTION:
            findings.append(
                f"The contrast sets {treatment.name!r} ({regime.label}) outside its observed "
                f"range, {low:.3g} to {high:.3g}, in {out_of_range:.0%} of rows, so the effects "
                "depend on the formulas alone. Compare doses within that range."
            )
        elif without_overlap > _MAX_PROPORTION:
            magnitudes = np.abs(coefficients[1:])
            strongest = dict.fromkeys(
                names[j] for j in np.argsort(-magnitudes) if magnitudes[j] >= magnitudes.max() / 2
            )
            findings.append(
                f"Overlap is poor: for {without_overlap:.0%} of rows, {format_items(strongest)} "
                f"makes {treatment.name!r} = {regime.label} over {1 / _MIN_PROPENSITY_RATIO:.0f} "
                "times rarer than it is overall, so their outcomes under it are extrapolated. "
                "Restrict the population to where both treatments occur."
            )
    columns = ["share_outside_range", "share_without_overlap"]
    table = pd.DataFrame.from_dict(proportions, orient="index", columns=columns)
    return table.rename_axis("treatment"), findings


def _build_covariate_design(spec: Specification, rows: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Return an intercept and standardised, mean-imputed columns, and each column's variable."""
    covariates = set(spec.roles.covariates)
    products = dict.fromkeys(
        c.factors
        for name in spec.roles.downstream
        for c in spec.submodels[name].predictors[0]
        if c.factors and all(factor.variable in covariates for factor in c.factors)
    )
    values = {name: spec.values[name][rows] for name in covariates}
    frame = pd.DataFrame(
        {j: multiply_factors(f, values, len(rows)) for j, f in enumerate(products)}, rows
    )
    standardised = ((frame - frame.mean()) / frame.std()).fillna(0.0).to_numpy(dtype=float)
    return np.column_stack([np.ones(len(rows)), standardised]), [f[0].variable for f in products]


def _estimate_arm_ratios(
    design: np.ndarray, observed: np.ndarray, assigned: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Estimate P(assigned arm | covariates) / P(assigned arm) by ridge logistic regression.

    Parameters
    ----------
    design : ndarray of shape (row, column)
    observed, assigned : ndarray of shape (row,)
        The treatment in the data and under the regime.

    Returns
    -------
    ratios : ndarray of shape (row,)
    coefficients : ndarray of shape (column,)
    """
    ratios, penalty = np.ones(len(observed)), np.eye(design.shape[1]) / _PRIOR_SD**2
    penalty[0, 0] = 1e-6
    for arm in np.unique(assigned):
        is_in_arm, coefficients = observed == arm, np.zeros(design.shape[1])
        for _ in range(_NEWTON_STEPS):
            probabilities = expit(design @ coefficients)
            hessian = design.T * (probabilities * (1 - probabilities)) @ design + penalty
            step = np.linalg.solve(
                hessian, (is_in_arm - probabilities) @ design - penalty @ coefficients
            )
            coefficients += step / max(np.abs(step).max() / 2, 1)
            if np.abs(step).max() < 1e-2:
                break
        arm_ratios = expit(design @ coefficients) / max(is_in_arm.mean(), 1e-12)
        ratios = np.where(assigned == arm, arm_ratios, ratios)
    return ratios, coefficients


def _estimate_dose_ratios(
    design: np.ndarray, observed: np.ndarray, assigned: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Like ``_estimate_arm_ratios``, for densities, by linear regression with normal errors."""
    coefficients, residual_degrees = (
        np.linalg.lstsq(design, observed)[0],
        len(observed) - design.shape[1],
    )
    fitted, marginal_variance = design @ coefficients, observed.var()
    variance = max(
        np.sum((observed - fitted) ** 2) / max(residual_degrees, 1), 1e-12 * marginal_variance
    )
    exponent = (assigned - observed.mean()) ** 2 / marginal_variance - (
        assigned - fitted
    ) ** 2 / variance
    return np.sqrt(marginal_variance / variance) * np.exp(
        np.minimum(exponent / 2, 50)
    ), coefficients
