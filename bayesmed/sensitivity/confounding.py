"""Sensitivity to unmeasured confounding of the mediator and the outcome.

Let the two errors have correlation ρ, on the latent scale for a binary variable. The fitted
regression of Y on M then contains, besides the effect of M, a term λ·e(M, T, X), where e is the
normal score of the mediator's error and λ is its loading on the outcome. The observed-data
likelihood does not depend on ρ, so no refit is needed. For a mediator value m drawn under arm b,
the outcome's predictor under arm a is

    predictor(a, m) + λ·(e(m, b) − e(m, a)).

The kernel cannot evaluate e(m, a) in a predictor, so this module supplies the mediator's nodes and
their scores to the g-formula's conditional mean.

References
----------
Imai, Keele and Yamamoto (2010), Identification, inference and sensitivity analysis for causal
mediation effects. It is the special case of normal errors.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from bayesmed.effects.request import Request
from bayesmed.effects.row_evaluator import plan_conditional_mean
from bayesmed.effects.summary import stack_effects, summarize_draws
from bayesmed.errors import SpecificationError
from bayesmed.estimators.least_squares.correction import estimate_residual_sds
from bayesmed.estimators.result import FitResult
from bayesmed.families.base import Family
from bayesmed.families.bernoulli import Bernoulli, Probit
from bayesmed.families.continuous_base import Continuous
from bayesmed.families.gaussian import Gaussian
from bayesmed.formula.factors import Factor
from bayesmed.inference.draws import thin_draws
from bayesmed.likelihood.imputation import Imputer
from bayesmed.likelihood.kernel.records import Task
from bayesmed.sensitivity.result import SweepResult, assemble_sweep, parse_grid_values
from bayesmed.specification.graph import Specification
from bayesmed.specification.mean_model import make_mean_model
from bayesmed.specification.submodel import Coefficient, Submodel, Values

_SUPPORTED_FAMILIES = (
    "flexible",
    "gaussian",
    "sinh_arcsinh",
    "sinh_arcsinh_by_arm",
    "student_t",
    "lognormal",
    "bernoulli",
    "bernoulli_probit",
)
_MAX_DRAWS, _MAX_ROWS, _DRAWS_PER_CHUNK = 2_000, 1_000, 50
_MEDIATOR_NODE_COUNT, _ERROR_NODE_COUNT = 9, 25
_OFFSET = "outcome ← confounding offset"
# The signs with which the shifts in E[Y(1, M(0))] and in E[Y(0, M(1))] enter each effect.
_SHIFT_SIGNS = {"nie": (-1, 0), "nde": (1, 0), "ate": (0, 0), "pie": (0, 1), "tde": (0, -1)}

# A linear predictor and the auxiliary parameters, broadcastable to (draw, row).
_Distribution = tuple[np.ndarray, list[np.ndarray]]


class _MediatorNode(NamedTuple):
    """A quadrature node of the mediator under one arm. Arrays have shape (draw, row)."""

    value: np.ndarray
    weight: np.ndarray
    score: np.ndarray
    other_arm_score: np.ndarray


def sweep_confounding(fit: FitResult, rho: Sequence[float] | None) -> SweepResult:
    """Correct the fit's draws of the natural effects for each ρ."""
    spec, posterior = fit.spec, fit.posterior
    rhos = np.array(
        parse_grid_values(np.linspace(-0.9, 0.9, 37).round(2) if rho is None else rho, "rho")
    )
    if np.abs(rhos).max() >= 1:
        raise SpecificationError("rho is a correlation, so its values must lie in (−1, 1).")
    _validate_model(spec)
    rng = np.random.default_rng(fit.random_seed)
    selected = thin_draws(np.arange(len(posterior.flat_theta)), _MAX_DRAWS)
    model, thetas = _make_error_model(spec, fit.coefficients, posterior.flat_theta)
    shifts = []
    for chunk in np.array_split(selected, max(len(selected) // _DRAWS_PER_CHUNK, 1)):
        # The shift is smooth in the covariates, so each chunk uses a new subsample of the rows.
        rows = np.sort(rng.choice(spec.row_count, min(spec.row_count, _MAX_ROWS), replace=False))
        values = {name: column[rows] for name, column in spec.values.items()}
        if set(spec.incomplete) & set(spec.roles.covariates):
            values = Imputer(spec, rows, posterior.flat_theta[chunk[:2]])(
                posterior.flat_theta[chunk], rng
            )
        shifts.append(_compute_shifts(model, thetas[chunk], values, rows, rhos))
    index, draws = stack_effects(fit.effects)
    draws = draws.reshape(-1, len(index))[selected]
    signs = np.transpose([_SHIFT_SIGNS[name] for name in index])
    columns = {
        "ess": np.minimum(fit.effect_convergence.ess, len(selected)),
        "method": "exact",
        "flags": ", ".join(sorted(fit.diagnosis.flags)),
    }
    tables = [
        summarize_draws(index, draws + shift @ signs).reset_index().assign(**columns)
        for shift in np.concatenate(shifts, axis=1)
    ]
    return assemble_sweep(
        fit.description,
        "confounding",
        [{"rho": value} for value in rhos.tolist()],
        tables,
        Request(),
        {"rho": 0.0},
    )


def _validate_model(spec: Specification) -> None:
    roles, outcome = spec.roles, spec.submodels[spec.roles.outcome]
    if not outcome.family.is_working_model and (outcome.modifiers or outcome.support.atoms):
        raise SpecificationError(
            "confounding_sensitivity() does not support bounds= or scale= on the "
            f"{outcome.family.name} outcome {outcome.name!r}. "
            f"Use family={{{outcome.name!r}: 'flexible'}}."
        )
    if len(roles.downstream) > 2 or not spec.mechanism.is_selection_model:
        raise SpecificationError(
            "confounding_sensitivity() requires one mediator in a selection model. It does not "
            "support several mediators, post_treatment= or PatternMixture."
        )
    for name in roles.downstream:
        if (family := spec.submodels[name].family).name not in _SUPPORTED_FAMILIES:
            raise SpecificationError(
                f"confounding_sensitivity() requires a single error term in {name!r}, which the "
                f"{family.name} family does not have. Use {', '.join(_SUPPORTED_FAMILIES)}."
            )


def _make_error_model(
    spec: Specification, coefficients: np.ndarray, working_thetas: np.ndarray
) -> tuple[Specification, np.ndarray]:
    """Return the mean model and its draws, with Gaussian errors where least squares is used."""
    model = make_mean_model(spec, is_corrected=True)
    submodels, thetas = dict(model.submodels), coefficients.reshape(working_thetas.shape).copy()
    for name, sd in estimate_residual_sds(spec, working_thetas).items():
        if submodels[name].support.is_identity and not submodels[name].modifiers:
            submodels[name] = replace(submodels[name], family=Gaussian())
            thetas[:, submodels[name].aux_indices[0]] = sd
    return replace(model, submodels=submodels), thetas


def _compute_shifts(
    spec: Specification, thetas: np.ndarray, values: Values, rows: np.ndarray, rhos: np.ndarray
) -> np.ndarray:
    """Return the shifts in E[Y(1, M(0))] and E[Y(0, M(1))], of shape (ρ, draw, 2).

    ``values`` holds the covariates at ``rows``, each of shape (row,) or (draw, row).
    """
    groups = spec.groups[rows]
    mediator, outcome = (spec.submodels[name] for name in spec.roles.downstream)
    arms = [{**values, spec.roles.treatment: regime.values[rows]} for regime in spec.contrast]
    distributions = [
        (
            mediator.evaluate_predictors(arm, thetas, groups)[0],
            mediator.evaluate_auxiliary(arm, thetas, groups),
        )
        for arm in arms
    ]
    row_weights = np.ones(len(rows)) if spec.weights is None else spec.weights[rows]
    row_weights = row_weights / row_weights.sum()
    # With normal errors, two nodes are exact for a linear mean.
    is_linear = isinstance(mediator.family, Gaussian) and outcome.family.has_linear_mean
    node_count = 2 if is_linear else _MEDIATOR_NODE_COUNT
    nodes = [
        list(_iterate_nodes(mediator, distributions[b], distributions[1 - b], node_count))
        for b in (0, 1)
    ]
    # For a binary mediator e is a conditional mean, so its variance is below 1.
    score_variance = np.mean(
        [sum(node.weight * node.score**2 for node in arm) @ row_weights for arm in nodes], axis=0
    )
    loadings = rhos[:, None] / np.sqrt(1 - rhos[:, None] ** 2 * score_variance)
    shifts = np.zeros((*loadings.shape, 2))
    for b in (0, 1):
        sd = _compute_error_sd(
            outcome.family, outcome.evaluate_auxiliary(arms[1 - b], thetas, groups)
        )
        for node in nodes[b]:
            parents = {mediator.name: node.value, _OFFSET: sd * (node.score - node.other_arm_score)}
            shifts[..., b] += _compute_mean_change(
                spec, arms[1 - b] | parents, thetas, groups, loadings, node.weight * row_weights
            )
    return shifts


def _compute_mean_change(
    spec: Specification,
    values: Values,
    thetas: np.ndarray,
    groups: np.ndarray,
    loadings: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Return the weighted change in E[Y | values] when its predictor gains loading × offset.

    ``loadings`` and the result have shape (ρ, draw), and ``weights`` has shape (draw, row).
    """
    outcome, loading_index = spec.submodels[spec.roles.outcome], thetas.shape[1]
    if outcome.family.has_linear_mean:
        return loadings * np.vecdot(weights, values[_OFFSET])
    predictor = (*outcome.predictors[0], Coefficient(loading_index, (Factor(_OFFSET),)))
    submodels = {**spec.submodels, outcome.name: replace(outcome, predictors=(predictor,))}
    program, extended = plan_conditional_mean(
        replace(spec, submodels=submodels), values, np.pad(thetas, ((0, 0), (0, 1))), groups
    )
    means, buffer = [], np.empty(weights.shape)
    for loading in (0.0, *loadings):
        extended[:, loading_index] = loading
        means.append(np.vecdot(weights, program.evaluate_rows(extended, Task.EXPECTATION, buffer)))
    return np.array(means[1:]) - means[0]


def _iterate_nodes(
    mediator: Submodel,
    distribution: _Distribution,
    other_distribution: _Distribution,
    node_count: int,
) -> Iterator[_MediatorNode]:
    """Yield the nodes of ``distribution``, scored under it and under ``other_distribution``."""
    (eta, aux), (other_eta, other_aux) = distribution, other_distribution
    ones, family, support = np.ones_like(eta), mediator.family, mediator.support
    if isinstance(family, Bernoulli):
        # The score is the inverse Mills ratio: the latent error's mean given the binary value.
        rng = np.random.default_rng(0)
        p = np.clip(
            [family.compute_probability(rng, [e], aux) for e in (eta, other_eta)], 1e-12, 1 - 1e-12
        )
        density = np.exp(-0.5 * ndtri(p) ** 2) / np.sqrt(2 * np.pi)
        yield _MediatorNode(ones, p[0], *(density / p))
        yield _MediatorNode(0 * ones, 1 - p[0], *(-density / (1 - p)))
        return
    assert isinstance(family, Continuous)
    for z, weight in zip(*_make_normal_rule(node_count), strict=True):
        latent = eta + family.compute_error(np.array(z), aux)
        value = support.censor_values(support.link.from_latent(latent))
        other_arm_score = family.compute_normal_score(latent - other_eta, other_aux)
        yield _MediatorNode(value, weight * ones, z * ones, other_arm_score)


def _compute_error_sd(family: Family, aux: list[np.ndarray]) -> np.ndarray | float:
    if not isinstance(family, Continuous):
        return 1.0 if isinstance(family, Probit) else np.pi / np.sqrt(3)
    nodes, weights = _make_normal_rule(_ERROR_NODE_COUNT)
    errors = np.stack(
        [family.compute_error(z, aux) for z in np.clip(nodes, -8, 8)[:, None]], axis=-1
    )
    return np.sqrt(errors**2 @ weights - (errors @ weights) ** 2)


@cache
def _make_normal_rule(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return Gauss-Hermite nodes and weights for a standard normal expectation."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(size)
    return nodes, weights / weights.sum()
