"""Maximum-likelihood estimation from the observed data."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayesmed._utils.messages import format_items
from bayesmed.effects.compute import compute_effects
from bayesmed.effects.request import Request
from bayesmed.effects.summary import stack_effects, summarize_draws
from bayesmed.errors import SpecificationError
from bayesmed.estimators.least_squares.correction import correct_draws
from bayesmed.inference.density import Density
from bayesmed.inference.modes.basis import Basis
from bayesmed.inference.modes.curvature import fit_laplace_approximation
from bayesmed.inference.modes.mode import Mode
from bayesmed.inference.modes.optimization import (
    find_mode,
    maximize_log_posterior,
)
from bayesmed.inference.modes.search import find_modes
from bayesmed.inference.sandwich import apply_sandwich_adjustment
from bayesmed.priors.distributions import Flat
from bayesmed.specification.graph import Specification

# In prior scales. A larger standard error means that the likelihood has no finite maximum.
_MAX_STANDARD_ERROR = 15.0
_MIN_CURVATURE = 1e-6
_ANTITHETIC_PAIR_COUNT = 500


@dataclass(frozen=True, eq=False, repr=False)
class MaximumLikelihoodResult:
    """Maximum-likelihood estimates; ``bayesmed.MaximumLikelihood`` documents the fields."""

    log_likelihood: float
    effects: pd.DataFrame
    coefficients: pd.DataFrame
    diverging: tuple[str, ...]
    intervals: str

    @property
    def warning(self) -> str:
        return (
            f"The likelihood has no finite maximum: {format_items(self.diverging)} diverges to "
            "infinity or along a flat ridge, so these estimates and intervals are unreliable. "
            "Use fit()."
        )


def maximize_likelihood(
    spec: Specification, bootstrap: int, seed: int, population: Specification | None = None
) -> MaximumLikelihoodResult:
    """Maximise the observed-data likelihood, and compute the effects with their intervals.

    Parameters
    ----------
    spec : Specification
    bootstrap : int
        The number of bootstrap resamples, or 0 for the normal approximation at the maximum.
    seed : int
    population : Specification, optional
        The rows over which the effects are averaged; by default those of ``spec``.

    References
    ----------
    Zuo, Ghosh, Ding and Yang, Mediation analysis with the mediator and outcome missing not at
    random, arXiv:2212.05577.
    """
    if spec.roles.groups:
        raise SpecificationError(
            "maximum_likelihood() cannot integrate over the intercepts of groups=. Use fit(), or "
            f"put C({spec.roles.groups}) in the formulas."
        )
    density, mode = _find_maximum(spec)
    parameters, rng = density.parameters, np.random.default_rng(seed)
    is_diverging = np.linalg.norm(mode.covariance_factor, axis=1) > _MAX_STANDARD_ERROR
    points = (
        _draw_bootstrap_points(spec, density, mode, bootstrap, rng)
        if bootstrap
        else _draw_normal_points(spec, density, mode, rng)
    )
    maximum, working = (
        density.constrain_points(mode.center)[None],
        density.constrain_points(points)[None],
    )
    thetas = correct_draws(replace(spec, parameters=parameters), working, seed)
    # A coefficient that least squares has replaced is estimated by the mean of its draws.
    estimate = np.where((thetas == working).all(axis=1), maximum, thetas.mean(axis=1))
    population, request = population or spec, Request()
    index, effect_estimates = stack_effects(
        compute_effects(population, estimate, request, seed, bootstrap=False, working_theta=maximum)
    )
    _, effect_draws = stack_effects(
        compute_effects(population, thetas, request, seed, working_theta=working)
    )
    names = pd.Index(parameters.names[2:], name="coefficient")
    return MaximumLikelihoodResult(
        log_likelihood=mode.log_likelihood,
        effects=_make_table(index, effect_estimates, effect_draws),
        coefficients=_make_table(names, estimate[..., 2:], thetas[..., 2:]),
        diverging=tuple(parameters.names[i] for i in parameters.free_indices[is_diverging]),
        intervals=f"{bootstrap} bootstrap refits" if bootstrap else "the normal approximation",
    )


def _find_maximum(spec: Specification) -> tuple[Density, Mode]:
    """Optimise from each posterior mode under flat priors; return that density and its maximum."""
    density, modes = find_modes(Density.from_specification(spec))
    parameters = density.parameters
    density, _ = density.refine_quadrature(
        modes[0].center, modes[0].covariance_factor, tolerance_multiplier=0.1
    )
    # A working model's shape keeps its prior, without which it often has no finite maximum.
    shapes = [
        i for s in spec.submodels.values() if s.family.is_working_model for i in s.aux_indices[1:]
    ]
    indices = np.setdiff1d(
        parameters.free_indices, [*shapes, *parameters.find_by_role("shape")]
    ).astype(int)
    flat_priors = {i: Flat.from_prior(parameters.entries[i].prior) for i in indices}
    unpenalized = replace(density, parameters=parameters.replace_priors(flat_priors))
    starts = unpenalized.unconstrain_thetas(
        density.constrain_points(np.array([mode.center for mode in modes]))
    )
    maxima = [find_mode(unpenalized, x, mode.basis) for x, mode in zip(starts, modes, strict=True)]
    density, mode = max(maxima, key=lambda pair: pair[1].log_likelihood)
    point, _ = maximize_log_posterior(density, mode.center, mode.basis, gradient_tolerance=1e-5)
    return density, fit_laplace_approximation(
        density, point, mode.basis, min_curvature=_MIN_CURVATURE
    )


def _draw_normal_points(
    spec: Specification, density: Density, mode: Mode, rng: np.random.Generator
) -> np.ndarray:
    """Draw antithetic pairs from the normal approximation, with shape (draws, free parameters)."""
    # Without a cap, draws along a diverging direction would overflow.
    scales, axes = np.linalg.eigh(mode.covariance_factor)
    capped = replace(mode, basis=Basis(axes * np.minimum(scales, _MAX_STANDARD_ERROR) @ axes.T))
    z = rng.standard_normal((_ANTITHETIC_PAIR_COUNT, len(mode.center)))
    points = capped.unwhiten_draws(np.vstack([z, -z]))
    return (
        apply_sandwich_adjustment(density, capped, points[None], spec.design)[0]
        if spec.design
        else points
    )


def _draw_bootstrap_points(
    spec: Specification, density: Density, mode: Mode, resample_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the maximum in each resample, with shape (resample_count, free parameters)."""
    preconditioner, row_count = (
        fit_laplace_approximation(density, mode.center, mode.basis).basis,
        spec.row_count,
    )
    survey_weights = 1.0 if density.row_weights is None else density.row_weights

    def draw_counts() -> np.ndarray:
        if spec.design and spec.design.has_clusters_or_strata:
            return spec.design.draw_bootstrap_weights(rng, 1)[0]
        return np.bincount(rng.integers(row_count, size=row_count), minlength=row_count)

    resamples = (
        replace(density, row_weights=draw_counts() * survey_weights) for _ in range(resample_count)
    )
    return np.array(
        [maximize_log_posterior(resample, mode.center, preconditioner)[0] for resample in resamples]
    )


def _make_table(index: pd.Index, estimate: np.ndarray, draws: np.ndarray) -> pd.DataFrame:
    """Tabulate ``estimate``, shape (1, 1, k), with errors from ``draws``, shape (1, draws, k)."""
    table = summarize_draws(index, draws).rename(columns={"mean": "estimate", "sd": "se"})
    return table.assign(estimate=estimate[0, 0])
