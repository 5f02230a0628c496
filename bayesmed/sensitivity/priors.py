"""Sweeps over priors, and power-scaling sensitivity.

References
----------
Kallioinen, Paananen, Bürkner and Vehtari (2024). Detecting and diagnosing prior and likelihood
sensitivity with power-scaling. Statistics and Computing 34.
"""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace

import pandas as pd

from bayesmed._utils.sequences import to_name_tuple
from bayesmed.diagnostics.checks.prior_sensitivity import compute_power_scaling_sensitivity
from bayesmed.effects.request import Request
from bayesmed.effects.summary import stack_effects
from bayesmed.errors import SpecificationError
from bayesmed.estimators.result import FitResult
from bayesmed.sensitivity.grid import GridEvaluator
from bayesmed.sensitivity.result import GridLabel, SweepResult, assemble_sweep, parse_grid_values
from bayesmed.specification.parameters import Parameters


def sweep_priors(
    fit: FitResult,
    scale: Sequence[float] | None,
    names: str | Sequence[str] | None,
    alternatives: Mapping[str, Mapping[str, object]] | None,
    request: Request,
    executor: Executor | None,
    progressbar: bool,
) -> SweepResult:
    """Rescale the priors of ``names``, or substitute ``alternatives``; see ``Fit.prior_sweep``."""
    parameters = fit.spec.parameters
    labels: list[GridLabel]
    if alternatives is None:
        factors = parse_grid_values((0.5, 1, 2, 4) if scale is None else scale, "scale")
        labels = [{"scale": factor} for factor in factors]
        grid = [scale_priors(parameters, to_name_tuple(names), factor) for factor in factors]
    else:
        is_nested_mapping = isinstance(alternatives, Mapping) and all(
            isinstance(priors, Mapping) for priors in alternatives.values()
        )
        if scale is not None or names is not None or not is_nested_mapping or not alternatives:
            raise SpecificationError(
                "priors= cannot be combined with scale= or names=, and must map each label to a "
                "dict of priors, as in priors={'sceptical': {'observed(y) ~ y': (0, 0.25)}}."
            )
        labels = [{"prior": label} for label in alternatives]
        grid = [parameters.apply_overrides(priors, {}) for priors in alternatives.values()]
    evaluator = GridEvaluator.from_fit(fit, fit.spec, request)
    tables = evaluator.evaluate_grid(fit, grid, executor, progressbar)
    sweep = assemble_sweep(
        fit.description, "prior", labels, tables, request, dict.fromkeys(labels[0], 1.0)
    )
    return replace(sweep, power_scaling=_tabulate_power_scaling(evaluator))


def _tabulate_power_scaling(evaluator: GridEvaluator) -> pd.DataFrame:
    reference = evaluator.reference
    index, draws = stack_effects(evaluator.reference_effects)
    components = {"prior": reference.log_stated_prior, "likelihood": reference.log_likelihood}
    return pd.DataFrame(
        {name: compute_power_scaling_sensitivity(draws[0], c) for name, c in components.items()},
        index,
    )


def scale_priors(parameters: Parameters, names: Sequence[str], factor: float) -> Parameters:
    """Multiply the scale of each named prior by ``factor``.

    Without ``names``, scale the missingness slopes' priors, or if there are none the coefficients'.
    """
    if factor <= 0:
        raise SpecificationError(f"scale contains {factor:g}; every scale must be positive.")
    indices = (
        [i for name in names for i in parameters.require_indices(name)]
        or parameters.find_by_role("selection", "shift")
        or parameters.find_by_role("coefficient")
    )
    entries = {i: parameters.entries[i] for i in indices}
    if fixed := [entry.name for entry in entries.values() if entry.fixed is not None]:
        raise SpecificationError(f"{fixed[0]!r} is fixed, so it has no prior to scale.")
    return parameters.replace_priors(
        {
            i: entry.prior.scale_dispersion(factor).truncate_to_support(*entry.support, entry.name)
            for i, entry in entries.items()
        }
    )
