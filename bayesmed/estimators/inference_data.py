"""A fit as the groups of ArviZ's ``DataTree``."""

import numpy as np
import xarray as xr

from bayesmed.data.names import sanitize_name
from bayesmed.estimators.result import FitResult

DRAW_DIMS = ("chain", "draw")
# The limit on draws × rows of log likelihood in memory: 400 MB.
_MAX_LOG_LIKELIHOOD_SIZE = 50_000_000
_MIN_THINNED_DRAW_COUNT = 200


def make_groups(fit: FitResult, include_data: bool = True) -> dict[str, xr.Dataset]:
    """Return ArviZ's groups by name; only two of them if the data are absent or excluded."""
    posterior, effects = fit.posterior, fit.effects
    coords = {dim: effects[dim] for dim in DRAW_DIMS}
    coefficients = xr.DataArray(
        fit.coefficients[..., 2:],  # without the constants 0 and 1
        {**coords, "coefficient": list(fit.parameter_names[2:])},
        (*DRAW_DIMS, "coefficient"),
    )
    draws = effects.rename({name: sanitize_name(str(name)) for name in effects.data_vars})
    statistics = {name: (DRAW_DIMS, values) for name, values in posterior.statistics.items()}
    groups = {
        "posterior": draws.assign(coefficients=coefficients)
        .merge(fit.missing_values)
        .copy(deep=True),
        "sample_stats": xr.Dataset(statistics, coords),
    }
    return groups | (_make_data_groups(fit, coords) if include_data and fit.optional_model else {})


def compute_thinning_step(fit: FitResult) -> int:
    """Return the step between draws at which draws × rows is within the memory limit."""
    draw_count = len(fit.posterior.flat_theta)
    required_step = -(-draw_count * fit.spec.row_count // _MAX_LOG_LIKELIHOOD_SIZE)
    return min(required_step, max(draw_count // _MIN_THINNED_DRAW_COUNT, 1))


def compute_thinned_log_likelihood(fit: FitResult) -> tuple[xr.DataArray, float]:
    """Thin the draws so that the pointwise log likelihood is within the memory limit.

    Returns
    -------
    log_likelihood : DataArray, dims (chain, draw, row)
    relative_efficiency : float
        The mean ESS per retained draw, at most 1.
    """
    draw_count, step = len(fit.posterior.flat_theta), compute_thinning_step(fit)
    ess = fit.posterior.convergence.ess  # all NaN if every transition diverged
    efficiency = 1.0 if np.isnan(ess).all() else np.nanmean(ess) * step / draw_count
    return _compute_log_likelihood(fit, step)["observed_data"], min(float(efficiency), 1.0)


def _make_data_groups(fit: FitResult, coords: dict[str, xr.DataArray]) -> dict[str, xr.Dataset]:
    """Return the log prior, the coded data and, unless it is too large, the log likelihood."""
    spec, posterior, density = fit.spec, fit.posterior, fit.density
    log_prior = density(
        density.unconstrain_thetas(posterior.flat_unadjusted_theta), likelihood=False
    ).log_prior_psi
    columns = {
        sanitize_name(name): ("row", values)
        for name, values in spec.values.items()
        if name != "row"
    }
    groups = {
        "log_prior": xr.Dataset(
            {"coefficients": (DRAW_DIMS, log_prior.reshape(posterior.theta.shape[:2]))}, coords
        ),
        "observed_data": xr.Dataset(columns, {"row": spec.rows}).copy(deep=True),
    }
    if len(posterior.flat_theta) * spec.row_count <= _MAX_LOG_LIKELIHOOD_SIZE:
        groups["log_likelihood"] = _compute_log_likelihood(fit)
    return groups


def _compute_log_likelihood(fit: FitResult, step: int = 1) -> xr.Dataset:
    """Evaluate each row at every ``step``-th draw, marginalised even if the fit was latent."""
    spec, theta = fit.spec, fit.posterior.theta[:, ::step]
    pointwise = fit.density.program.evaluate_rows(theta.reshape(-1, theta.shape[-1]))
    if spec.weights is not None:
        pointwise *= spec.weights
    draw_indices = np.arange(fit.posterior.theta.shape[1])[::step]
    return xr.Dataset(
        {"observed_data": ((*DRAW_DIMS, "row"), pointwise.reshape(*theta.shape[:2], -1))},
        {"chain": np.arange(len(theta)), "draw": draw_indices, "row": spec.rows},
    )
