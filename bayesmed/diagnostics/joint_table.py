"""The joint distribution of mediator, outcome and response, tabulated at covariate profiles."""

import numpy as np

from bayesmed.data.names import format_indicator_name
from bayesmed.diagnostics.response_models import list_estimated_factors
from bayesmed.inference.draws import thin_draws
from bayesmed.likelihood.plan import Pattern, PlannedSubmodel
from bayesmed.likelihood.program import Program
from bayesmed.specification.graph import Specification
from bayesmed.specification.submodel import Submodel

_PROFILE_COUNT = 5
_GRID_QUANTILES = np.array([0.01, 0.07, 0.25, 0.5, 0.75, 0.93, 0.99])


def compute_joint_table(
    spec: Specification,
    name: str,
    is_in_arm: np.ndarray,
    thetas: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Tabulate P(M, Y, both observed) in one arm.

    Parameters
    ----------
    name : str
        The mediator M.
    is_in_arm : ndarray of bool, of shape (row,)
    thetas : ndarray of shape (draw, parameter)

    Returns
    -------
    table : ndarray of shape (draw, profile, M value, Y value)
        If the response of Y depends on M, a last column holds P(M, only M observed).
    m, y : ndarray of shape (profile, value)
        The grids.
    """
    mediator, outcome = spec.submodels[name], spec.submodels[spec.roles.outcome]
    mean_theta = thetas.mean(axis=0, keepdims=True)
    profiles = _select_profile_rows(spec, mediator, is_in_arm, mean_theta)
    known = _select_filled_rows(spec, profiles)
    simulated, repeated_theta = dict(known), np.repeat(mean_theta, 200, axis=0)
    for submodel in (mediator, outcome):
        simulated[submodel.name] = submodel.draw_values(
            simulated, repeated_theta, spec.groups[profiles], rng
        )
    (m, m_width), (y, y_width) = (_build_grid(s, simulated[s.name]) for s in (mediator, outcome))

    def evaluate_joint(y_values: np.ndarray, is_outcome_observed: bool) -> np.ndarray:
        shape = (len(profiles), m.shape[1], y_values.shape[1])
        grid_values = {n: v[:, None, None] for n, v in known.items()}
        grid_values |= {name: m[:, :, None], outcome.name: y_values[:, None, :]}
        grid_values |= {
            format_indicator_name(name): np.ones(1),
            format_indicator_name(outcome.name): np.full(1, 1.0 * is_outcome_observed),
        }
        flat = {n: np.broadcast_to(v, shape).ravel() for n, v in grid_values.items()}
        submodels = [
            mediator,
            *[outcome] * is_outcome_observed,
            *map(spec.get_response_model, (name, outcome.name)),
        ]
        nodes = tuple(PlannedSubmodel(submodel, {}, flat) for submodel in submodels if submodel)
        size = len(flat[name])
        groups = np.repeat(spec.groups[profiles], size // len(profiles))
        program = Program([Pattern(np.arange(size), groups, (), nodes)], thetas.shape[1], size, {})
        return np.exp(program.evaluate_rows(thetas)).reshape(-1, *shape) * m_width[:, :, None]

    table = evaluate_joint(y, True) * y_width[:, None, :]
    if any(factor.variable == name for factor in list_estimated_factors(spec, outcome.name)):
        table = np.concatenate([table, evaluate_joint(y[:, :1], False)], axis=-1)
    return table, m, y


def _select_filled_rows(spec: Specification, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Return the data at ``rows``, with a variable's first observed value where it is missing."""
    return {
        name: np.nan_to_num(column[rows], nan=spec.variables[name].observed_values[0])
        for name, column in spec.values.items()
    }


def _select_profile_rows(
    spec: Specification, mediator: Submodel, is_in_arm: np.ndarray, mean_theta: np.ndarray
) -> np.ndarray:
    """Return the arm's rows at evenly spaced quantiles of the mediator's predictor."""
    rows = thin_draws(np.flatnonzero(is_in_arm), 2_000)
    values = _select_filled_rows(spec, rows)
    order = np.argsort(
        mediator.evaluate_predictors(values, mean_theta, spec.groups[rows])[0][0], kind="stable"
    )
    return rows[order[((np.arange(_PROFILE_COUNT) + 0.5) / _PROFILE_COUNT * len(rows)).astype(int)]]


def _build_grid(submodel: Submodel, simulated: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return grid values and their integration weights, both of shape (profile, value)."""
    if levels := len(submodel.variable.levels):
        values = np.tile(np.arange(float(levels)), (simulated.shape[1], 1))
        return values, np.ones_like(values)
    if not submodel.family.is_two_part:
        values = np.quantile(simulated, _GRID_QUANTILES, axis=0, method="nearest").T
        return values, np.gradient(values, axis=1)
    positive = np.where(simulated > 0, simulated, np.nan)
    positive[0] = submodel.variable.observed_values.mean()
    values = np.nanquantile(positive, _GRID_QUANTILES, axis=0).T
    ones = np.ones((len(values), 1))
    return np.hstack([0 * ones, values]), np.hstack([ones, np.gradient(values, axis=1)])
