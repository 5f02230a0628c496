"""``Fit.idata``: the saved groups, and those that PyMC's predictions and ArviZ's checks need."""

from functools import partial

import numpy as np
import xarray as xr

from bayesmed.data.names import sanitize_name
from bayesmed.effects.compute import compute_effects
from bayesmed.effects.request import Request
from bayesmed.estimators.free_variables import draw_prior_thetas, list_free_variables
from bayesmed.estimators.inference_data import DRAW_DIMS, compute_thinning_step, make_groups
from bayesmed.estimators.lazy_array import LazyArrays
from bayesmed.estimators.result import FitResult
from bayesmed.predictive.replicate import draw_replicates
from bayesmed.specification.graph import Specification

_PRIOR_DRAW_COUNT = 500
_CHUNK_SIZE = 200_000  # draws × rows that are simulated at once
_MAX_REJECTION_ROUNDS = 200


def make_inference_data(fit: FitResult) -> xr.DataTree:
    """Return every group. The prior's effects and the predictions are computed when read."""
    groups = make_groups(fit)
    if fit.optional_model is None:
        return xr.DataTree.from_dict(groups)
    spec, columns = fit.spec, groups["observed_data"]
    groups["posterior"] = groups["posterior"].assign(
        _make_free_variables(spec, fit.posterior.theta)
    )
    groups["prior"] = _make_prior(fit, groups["posterior"])
    rows = {
        name: np.flatnonzero(~spec.variables[name].missing_mask)
        for name in spec.submodels
        if name not in (*spec.roles.baseline, *spec.indicators)
    }
    groups["constant_data"] = columns.drop_vars(map(sanitize_name, rows), errors="ignore")
    # ArviZ's checks do not skip NaN, so each variable has only the rows in which it is observed.
    dims = {name: sanitize_name(f"{name}_row") for name in rows}
    coords = {dims[name]: spec.rows[indices] for name, indices in rows.items()}
    groups["observed_data"] = xr.Dataset(
        {sanitize_name(name): (dims[name], spec.values[name][rows[name]]) for name in rows}, coords
    )

    def make_variables(source: LazyArrays, shape: tuple[int, ...]) -> dict[str, xr.Variable]:
        return {
            sanitize_name(name): source.make_variable(
                name, (*DRAW_DIMS, dims[name]), (*shape, len(rows[name]))
            )
            for name in rows
        }

    step = compute_thinning_step(fit)
    theta = fit.posterior.theta[:, ::step]
    replicates = LazyArrays(partial(_draw_observed_replicates, spec, theta, rows, fit.random_seed))
    groups["posterior_predictive"] = xr.Dataset(
        make_variables(replicates, theta.shape[:2]),
        {"chain": fit.effects["chain"], "draw": fit.effects["draw"][::step], **coords},
    )
    if "log_likelihood" in groups:
        # `az.loo` needs a single data variable, and `az.loo_pit` an entry for each observed one.
        # Coordinates serve as those entries. Each repeats the row's value, so rows are left out.
        pointwise = groups["log_likelihood"]["observed_data"].to_numpy()
        entries = make_variables(
            LazyArrays(partial(_select_rows, pointwise, rows)), theta.shape[:2]
        )
        groups["log_likelihood"] = groups["log_likelihood"].assign_coords(coords | entries)
    return xr.DataTree.from_dict(groups)


def _make_free_variables(spec: Specification, theta: np.ndarray) -> dict[str, xr.DataArray]:
    """Return the PyMC models' free variables at ``theta``, of shape (chain, draw, parameter)."""
    psi = spec.parameters.compute_psi(theta)
    return {
        variable.name: xr.DataArray(
            variable.compute_values(psi),
            variable.get_coords(spec.parameters),
            (*DRAW_DIMS, *variable.dims),
        )
        for variable in list_free_variables(spec.parameters)
    }


def _make_prior(fit: FitResult, posterior: xr.Dataset) -> xr.Dataset:
    spec, rng = fit.spec, np.random.default_rng(fit.random_seed)
    theta = draw_prior_thetas(spec.parameters, _PRIOR_DRAW_COUNT, rng)[None]
    effects = LazyArrays(partial(_compute_prior_effects, spec, theta, fit.random_seed))
    variables = {
        sanitize_name(str(name)): effects.make_variable(
            str(name), array.dims, (*theta.shape[:2], *array.shape[2:])
        )
        for name, array in fit.effects.data_vars.items()
    }
    coefficients = ((*DRAW_DIMS, "coefficient"), theta[..., 2:])
    prior = xr.Dataset(
        variables | {"coefficients": coefficients} | _make_free_variables(spec, theta),
        {"chain": [0], "draw": np.arange(_PRIOR_DRAW_COUNT)},
    )
    return prior.assign_coords({dim: posterior[dim] for dim in prior.dims if dim not in DRAW_DIMS})


def _compute_prior_effects(
    spec: Specification, theta: np.ndarray, seed: int
) -> dict[str, np.ndarray]:
    with np.errstate(all="ignore"):  # a wide prior on a log scale can overflow
        effects = compute_effects(spec, theta, Request(), seed)
    return {str(name): array.to_numpy() for name, array in effects.data_vars.items()}


def _select_rows(array: np.ndarray, rows: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: array[..., indices] for name, indices in rows.items()}


def _draw_observed_replicates(
    spec: Specification, theta: np.ndarray, rows: dict[str, np.ndarray], seed: int
) -> dict[str, np.ndarray]:
    """Draw each variable in its ``rows`` given that it is observed, by rejection sampling.

    Unconditional draws would differ from the observed values even if the model were right. A value
    that is rejected in every round keeps its last draw.
    """
    rng, thetas = np.random.default_rng(seed), theta.reshape(-1, theta.shape[-1])
    results = {name: np.empty((len(thetas), len(indices))) for name, indices in rows.items()}
    size = max(_CHUNK_SIZE // spec.row_count, 1)
    for start in range(0, len(thetas), size):
        chunk = thetas[start : start + size]
        values = np.zeros((len(rows), len(chunk), spec.row_count))
        is_pending = np.array([~spec.variables[name].missing_mask for name in rows])[:, None]
        is_pending = is_pending.repeat(len(chunk), axis=1)
        for _ in range(_MAX_REJECTION_ROUNDS):
            draws, indices = (np.flatnonzero(is_pending.any(axis=(0, axis))) for axis in (2, 1))
            if not len(draws):
                break
            replicates = draw_replicates(spec, chunk[draws], rng, indices)
            block = np.ix_(draws, indices)
            for name, out, mask in zip(rows, values, is_pending, strict=True):
                out[block] = np.where(mask[block], replicates.values[name], out[block])
                mask[block] &= np.isnan(replicates.get_masked_values(name))
        for name, out in zip(rows, values, strict=True):
            results[name][start : start + size] = out[:, rows[name]]
    return {name: array.reshape(*theta.shape[:2], -1) for name, array in results.items()}
