"""Synthetic data drawn from a model or a fit."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayesmed._utils.messages import format_items
from bayesmed.api.fit import Fit
from bayesmed.api.model import Model
from bayesmed.data.support import LinkKind
from bayesmed.effects.compute import compute_effects
from bayesmed.effects.request import Request
from bayesmed.effects.summary import stack_effects
from bayesmed.errors import SpecificationError
from bayesmed.estimators.result import FitResult
from bayesmed.predictive.frames import build_resampled_frame
from bayesmed.predictive.replicate import draw_replicates
from bayesmed.priors.distributions import GroupNormal
from bayesmed.simulation.result import Simulation
from bayesmed.specification.graph import Specification
from bayesmed.specification.mean_model import select_least_squares_submodels
from bayesmed.specification.parameters import Parameters
from bayesmed.specification.resolved import resolve_model

_COVARIATE_IMPUTATIONS = 40  # over which the true effects are averaged


def simulate_from_model(
    source: Model | Fit,
    row_count: int | None,
    parameters: Mapping[str, float],
    rng: np.random.Generator,
) -> Simulation:
    """Resample the baseline rows of ``source``, and draw the other variables from its submodels."""
    model, theta = resolve_source(source, parameters)
    spec = model.spec
    rows = (
        np.arange(spec.row_count)
        if row_count is None
        else rng.integers(spec.row_count, size=row_count)
    )
    draws = draw_replicates(spec, theta[None], rng, rows)
    names = [name for name in spec.submodels if name in spec.roles.variables]
    data, full = (
        build_resampled_frame(
            model.data, spec, {name: np.ravel(get_values(name)) for name in names}, rows
        )
        for get_values in (draws.get_masked_values, draws.values.__getitem__)
    )
    # Each copy of θ receives one imputation of the missing covariates.
    has_missing_covariates = set(spec.incomplete) & set(spec.roles.covariates)
    copies = np.tile(theta, (1, _COVARIATE_IMPUTATIONS if has_missing_covariates else 1, 1))
    index, effects = stack_effects(compute_effects(spec, copies, Request(), 0, bootstrap=False))
    truth = pd.Series(effects[0].mean(axis=0), index, name="truth")
    resolved = resolve_model(spec)
    arguments = dict(vars(resolved.fill_arguments(model.arguments)))
    if arguments["contrast"]:
        # Per-row treatments, which replace a function in a loaded fit, are resampled with the rows.
        arguments["contrast"] = tuple(
            np.asarray(arm, dtype=object)[spec.rows[rows]]
            if pd.api.types.is_list_like(arm)
            else arm
            for arm in arguments["contrast"]
        )
    return Simulation(data, full, truth, arguments, resolved if model._built.is_restored else None)


def resolve_source(source: Model | Fit, values: Mapping[str, float]) -> tuple[Model, np.ndarray]:
    """Return the model of ``source`` and the θ to simulate from, overridden by ``values``."""
    if not isinstance(source, Model | Fit):
        raise SpecificationError(f"source={source!r} must be a scenario's name, a Model or a Fit.")
    model = source if isinstance(source, Model) else source.model
    parameters = model.spec.parameters.apply_overrides({}, values)
    defaults = (
        _compute_fitted_theta(source._result)
        if isinstance(source, Fit)
        else _make_default_theta(model.spec, parameters)
    )
    entries = zip(parameters.entries, defaults, strict=True)
    theta = [default if entry.fixed is None else entry.fixed for entry, default in entries]
    return model, model.spec.parameters.derive_constants(np.array(theta))


def _compute_fitted_theta(fit: FitResult) -> np.ndarray:
    """Return θ at the main mode. The mean of a curved posterior can have a low likelihood."""
    density, modes = fit.mode_search
    theta = density.constrain_points(modes[0].center)[0]
    # Apply the least-squares correction, except to a bounded variable, whose scale differs.
    correction = np.mean(fit.coefficients - fit.posterior.theta, axis=(0, 1))
    for submodel in select_least_squares_submodels(fit.spec):
        if submodel.support.is_identity or submodel.support.link.kind == LinkKind.LOG:
            indices = [c.index for c in submodel.predictors[0] if not c.multiplier]
            theta[indices] += correction[indices]
    return theta


def _make_default_theta(spec: Specification, parameters: Parameters) -> np.ndarray:
    """Return θ with zero coefficients, normal errors and random group effects.

    ``parameters`` has the user's values as fixed ones, and must fix those that have no default.
    """
    entries = parameters.entries
    theta = np.zeros(len(entries))
    required = set(spec.parameters.find_by_role("auxiliary", "spread"))
    for submodel in spec.submodels.values():
        if submodel.family.is_working_model:  # its shape parameters default to the normal's
            required -= set(submodel.aux_indices[1:])
            theta[submodel.aux_indices[2]] = 1.0
    if unset := [entries[i].name for i in sorted(required) if entries[i].fixed is None]:
        raise SpecificationError(f"parameters= must specify {format_items(unset)}.")
    # The group effects belong to the population, so they do not depend on the user's seed.
    standard_normal = np.random.default_rng(0).standard_normal(len(entries))
    for i in spec.parameters.free_indices:
        if isinstance(prior := entries[i].prior, GroupNormal):
            theta[i] = standard_normal[i] * (entries[prior.sd_index].fixed or 0.0)
    return theta
