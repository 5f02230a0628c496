"""Posterior draws of the requested effects, as a labelled dataset."""

from collections.abc import Callable, Hashable, Sequence
from itertools import combinations

import numpy as np
import xarray as xr

from bayesmed._utils.validation import require_choice
from bayesmed.effects.estimands import build_contrasts
from bayesmed.effects.g_formula import compute_counterfactual_means
from bayesmed.effects.request import Request, parse_request
from bayesmed.effects.row_evaluator import GFormulaInputs
from bayesmed.errors import SpecificationError
from bayesmed.specification.graph import Specification
from bayesmed.specification.mean_model import make_mean_model

SCALES = ("difference", "risk_ratio", "odds_ratio", "mean_ratio")
_MAX_PAIRED_SUBGROUPS = 6

_DataVariables = dict[str, tuple[list[str], np.ndarray]]  # dimensions and values, by name


def compute_effects(
    spec: Specification,
    theta: np.ndarray,
    request: Request,
    seed: int,
    *,
    bootstrap: bool = True,
    working_theta: np.ndarray | None = None,
    g_formula: Callable[..., np.ndarray] = compute_counterfactual_means,
) -> xr.Dataset:
    """Apply the g-formula to parameter draws.

    Parameters
    ----------
    theta : ndarray of shape (chain, draw, parameter)
    seed : int
        Seeds the row weights and the imputation of covariates.
    bootstrap : bool
        If True, Bayesian-bootstrap row weights add the uncertainty of the covariate distribution.
    working_theta : ndarray of shape (chain, draw, parameter), optional
        The selection model's draws, if ``theta`` holds least-squares coefficients. If None, the
        effects are those of the selection model.
    g_formula : callable, optional
        A substitute for ``compute_counterfactual_means``, with the same signature.
    """
    contrasts = build_contrasts(request.kind, spec.roles)
    _validate_scale(request.scale, spec)
    interventions = list(dict.fromkeys(term[0] for terms in contrasts.values() for term in terms))
    has_fixed_mediators = any(not intervention.mediators for intervention in interventions)
    mediators, moderator, by = parse_request(spec, request, has_fixed_mediators)
    mean_model = make_mean_model(spec, is_corrected=working_theta is not None)
    regimes = request.contrast or spec.contrast
    theta_pairs = np.stack([theta, theta if working_theta is None else working_theta], axis=-2)
    theta_pairs = theta_pairs.reshape(-1, *theta_pairs.shape[2:])

    def compute_means(fixed_values: dict[str, float]) -> np.ndarray:
        inputs = GFormulaInputs(spec, mean_model, interventions, regimes, fixed_values, by)
        return g_formula(inputs, theta_pairs, seed, bootstrap=bootstrap)

    by_mediators = [
        np.concatenate([compute_means(first | second) for second in moderator.settings], axis=-1)
        for first in mediators.settings
    ]
    # Shape (chain, draw, intervention, outcome level, mediator setting, subgroup).
    means = np.stack(by_mediators, axis=-2)
    means = means.reshape(*theta.shape[:2], *means.shape[1:])
    is_ratio = request.scale != "difference"
    if is_ratio and means.min() <= 0:
        raise SpecificationError(
            f"scale={request.scale!r} requires positive counterfactual means, but the minimum over "
            f"draws is {means.min():.3g}. Use scale='difference', or a family for positive values."
        )
    if is_ratio:
        means = np.log(means / (1 - means) if request.scale == "odds_ratio" else means)

    outcome = spec.submodels[spec.roles.outcome]
    subgroups = (
        spec.variables[by].decode_values(np.unique(spec.variables[by].observed_values)).tolist()
        if by
        else []
    )
    reserved = ("chain", "draw", "level", "comparison", *contrasts)
    # An integer key is the index of an unlabelled axis of length 1.
    axes: dict[str | int, Sequence[Hashable]] = {
        "level" if outcome.family.is_nominal else 0: list(outcome.variable.levels),
        _choose_dimension_name(mediators.dimension, "at", reserved) or 1: mediators.labels,
        _choose_dimension_name(by or moderator.dimension, "subgroup", reserved) or 2: (
            subgroups or moderator.labels
        ),
    }
    coords: dict[str, Sequence[Hashable]] = {
        "chain": range(len(theta)),
        "draw": range(theta.shape[1]),
    }
    coords |= {dim: labels for dim, labels in axes.items() if isinstance(dim, str)}
    means = means.squeeze(tuple(3 + dim for dim in axes if isinstance(dim, int)))
    dims = list(coords)
    by_intervention = dict(zip(interventions, np.moveaxis(means, 2, 0), strict=True))
    effects: _DataVariables = {
        name: (dims, np.sum([sign * by_intervention[term] for term, sign in contrast], axis=0))
        for name, contrast in contrasts.items()
    }
    if request.by is not None and len(labels := coords[dims[-1]]) > 1:
        for name in contrasts:
            effects |= _compare_subgroups(name, effects[name][1], dims[:-1], labels, coords)
    dataset = xr.Dataset(effects, coords)
    return dataset.map(np.exp) if is_ratio else dataset


def _choose_dimension_name(
    name: str | None, fallback: str, reserved: tuple[str, ...]
) -> str | None:
    return fallback if name in reserved else name


def _compare_subgroups(
    name: str,
    draws: np.ndarray,
    dims: list[str],
    labels: Sequence[Hashable],
    coords: dict[str, Sequence[Hashable]],
) -> _DataVariables:
    """Return an effect's pairwise differences and its SD over the last axis of ``draws``.

    Adds the labels of the pairs to ``coords``.
    """
    comparisons: _DataVariables = {}
    if len(labels) <= _MAX_PAIRED_SUBGROUPS:
        first, second = np.array(list(combinations(range(len(labels)), 2))).T
        coords["comparison"] = [
            f"{labels[b]} vs {labels[a]}" for a, b in zip(first, second, strict=True)
        ]
        comparisons[f"{name}_difference"] = (
            [*dims, "comparison"],
            draws[..., second] - draws[..., first],
        )
    if len(labels) > 2:
        comparisons[f"{name}_spread"] = (dims, draws.std(axis=-1, ddof=1))
    return comparisons


def _validate_scale(scale: str, spec: Specification) -> None:
    require_choice("scale", scale, SCALES)
    outcome = spec.submodels[spec.roles.outcome]
    is_probability = outcome.family.is_nominal or len(outcome.variable.levels) == 2
    if scale in ("risk_ratio", "odds_ratio") and not is_probability:
        raise SpecificationError(
            f"scale={scale!r} requires a binary or nominal outcome, and {outcome.name!r} is "
            f"{outcome.family.name}. Use scale='mean_ratio'."
        )
