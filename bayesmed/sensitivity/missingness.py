"""Sweeps over the coefficients of the missingness mechanism."""

import math
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from itertools import product

from bayesmed._utils.validation import require_choice
from bayesmed.effects.request import Request
from bayesmed.errors import LimitError, SpecificationError
from bayesmed.estimators.result import FitResult
from bayesmed.priors.base import Prior
from bayesmed.priors.parsing import is_distribution, parse_prior
from bayesmed.sensitivity.grid import GridEvaluator
from bayesmed.sensitivity.result import (
    MAX_GRID_POINTS,
    SweepResult,
    assemble_sweep,
    parse_grid_values,
)
from bayesmed.specification.built_model import BuiltModel
from bayesmed.specification.graph import Specification
from bayesmed.specification.parameters import Parameter
from bayesmed.specification.resolved import resolve_model


def sweep_missingness(
    fit: FitResult,
    values: Mapping[str, object],
    per: str,
    request: Request,
    executor: Executor | None,
    progressbar: bool,
) -> SweepResult:
    """Fix the named coefficients at every combination of their values; see ``Fit.sensitivity``."""
    priors, points = parse_grid(values, per)
    spec = extend_specification(fit.model, values)
    entries, units = find_swept_parameters(spec, values, per)
    parameters = spec.parameters.apply_overrides(
        {name: prior.scale_variable(1 / units[name]) for name, prior in priors.items()}, {}
    )
    grid = [
        parameters.apply_overrides({}, {name: value / units[name] for name, value in point.items()})
        for point in points
    ]
    imputed_names = _find_imputed_variables(spec, [entry.name for entry in entries.values()])
    evaluator = GridEvaluator.from_fit(fit, spec, request, imputed_names)
    tables = evaluator.evaluate_grid(fit, grid, executor, progressbar)
    prior_labels = {name: str(prior) for name, prior in priors.items()}
    labels = [{name: (prior_labels | point)[name] for name in values} for point in points]
    reference = {name: _compute_posterior_mean(fit, name) * units[name] for name in values}
    return assemble_sweep(fit.description, "missingness", labels, tables, request, reference, per)


def parse_grid(
    values: Mapping[str, object], per: str
) -> tuple[dict[str, Prior], list[dict[str, float]]]:
    """Validate a sweep's arguments; return its priors, and each combination of its numbers."""
    require_choice("per", per, ("unit", "sd"))
    if not isinstance(values, Mapping) or not values:
        raise SpecificationError(
            f"values={values!r} must be a non-empty dict, such as "
            "{'observed(y) ~ y': [-2, 0, 2]}."
        )
    priors = {name: parse_prior(v, name) for name, v in values.items() if is_distribution(v)}
    axes = {name: parse_grid_values(v, name) for name, v in values.items() if name not in priors}
    if (point_count := math.prod(map(len, axes.values()))) > MAX_GRID_POINTS:
        raise LimitError(
            f"The grid has {point_count:,} points; the limit is {MAX_GRID_POINTS:,}. "
            "Use fewer values."
        )
    return priors, [dict(zip(axes, point, strict=True)) for point in product(*axes.values())]


def find_swept_parameters(
    spec: Specification, names: Iterable[str], per: str
) -> tuple[dict[str, Parameter], dict[str, float]]:
    """Return by name the first matching parameter, and the divisor of its grid values."""
    parameters = spec.parameters
    entries = {name: parameters.entries[parameters.require_indices(name)[0]] for name in names}
    return entries, {name: entry.unit if per == "sd" else 1.0 for name, entry in entries.items()}


def _compute_posterior_mean(fit: FitResult, name: str) -> float:
    """Return the mean of ``name`` in the main mode, or 0 if the fit has no such term."""
    indices = fit.spec.parameters.find_indices(name)
    return float(fit.posterior.modes[0].theta[:, indices].mean()) if indices else 0.0


def extend_specification(model: BuiltModel, names: Iterable[str]) -> Specification:
    """Return the model's specification, with the named terms that it lacks added and fixed at 0."""
    added_terms = {name: 0.0 for name in names if not model.spec.parameters.find_indices(name)}
    if not added_terms:
        return model.spec
    arguments = vars(model.arguments) | {"fixed": dict(model.arguments.fixed) | added_terms}
    return BuiltModel(model.frame, arguments, resolve_model(model.spec)).spec


def _find_imputed_variables(spec: Specification, parameter_names: Iterable[str]) -> list[str]:
    """Return the incomplete, non-nominal variables whose missingness the parameters govern."""
    responses = [name.partition(" ~ ")[0] for name in parameter_names]
    names = {spec.indicators.get(name, name.removesuffix(" > 0")) for name in responses}
    return [n for n in spec.incomplete if n in names and not spec.submodels[n].family.is_nominal]
