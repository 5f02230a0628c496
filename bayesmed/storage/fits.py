"""Save and restore a fit."""

from os import PathLike
from typing import Any

import numpy as np
import xarray as xr

from bayesmed.data.names import sanitize_name
from bayesmed.diagnostics.result import Diagnosis
from bayesmed.effects.summary import stack_effects
from bayesmed.estimators.inference_data import DRAW_DIMS, make_groups
from bayesmed.estimators.result import FitResult
from bayesmed.inference.draws import ModeDraws, Posterior
from bayesmed.storage import netcdf, schema
from bayesmed.storage.encoding import Json, encode_value
from bayesmed.storage.frames import deserialize_frame, serialize_frame
from bayesmed.storage.model_config import (
    encode_model_config,
    redact_row_values,
    restore_model,
    select_used_columns,
)


def save_fit(fit: FitResult, path: str | PathLike[str], include_data: bool) -> None:
    """Write ArviZ's groups, and a header and a ``bayesmed`` group with the remaining state."""
    posterior, model = fit.posterior, fit.optional_model
    groups = make_groups(fit, include_data)
    arrays: dict[str, Any] = {
        "mode_draws": (("mode", "mode_draw", "theta"), np.stack([m.theta for m in posterior.modes]))
    }
    if fit.coefficients is not posterior.theta:
        arrays["working_draws"] = ((*DRAW_DIMS, "theta"), posterior.theta)
    if posterior.unadjusted_theta is not None:
        arrays["unadjusted"] = ((*DRAW_DIMS, "theta"), posterior.unadjusted_theta)
    model_config = encode_model_config(model) if model else dict(fit.model_config)
    if model and include_data:
        arrays["frame"] = (("byte",), serialize_frame(select_used_columns(model)))
    else:  # imputed values are row-level data too
        row_dims = [dim for dim in fit.missing_values.dims if dim not in DRAW_DIMS]
        groups["posterior"] = groups["posterior"].drop_dims(row_dims)
        model_config = redact_row_values(model_config)
    header = {
        "kind": "fit",
        "model": model_config,
        "effects": list(fit.effects.data_vars),
        "description": schema.DESCRIPTION.encode(fit.description),
        "checks": schema.CHECKS.encode(fit.diagnosis.checks),
        "settings": schema.SETTINGS.encode(fit.settings),
        "random_seed": encode_value(fit.random_seed),
        "timings": schema.DICT.encode(fit.timings),
        "modes": [
            {"weight": float(mode.weight), "log_likelihood": float(mode.log_likelihood)}
            for mode in posterior.modes
        ],
        "method": posterior.method,
        "pareto_k": float(posterior.pareto_k),
        "quadrature_error_ratio": float(posterior.quadrature_error_ratio),
    }
    netcdf.write_file(path, header, groups | {"bayesmed": xr.Dataset(arrays)})


def get_coefficient_names(tree: xr.DataTree) -> list[str]:
    """Return the parameter names of a saved fit, which exclude the constants 0 and 1."""
    return tree["posterior"]["coefficient"].to_numpy().tolist()


def restore_fit(header: Json, tree: xr.DataTree, data: Any) -> FitResult:
    """Invert ``save_fit``. ``data``, unless it is None, takes precedence over the saved frame."""
    draws, arrays = tree["posterior"].to_dataset(), _get_arrays(tree["bayesmed"])
    constants = np.broadcast_to([0.0, 1.0], (*draws["coefficients"].shape[:2], 2))
    coefficients = np.concatenate([constants, draws["coefficients"].to_numpy()], axis=-1)
    posterior = Posterior(
        theta=arrays.get("working_draws", coefficients),
        statistics=_get_arrays(tree["sample_stats"]),
        modes=[
            ModeDraws(weight=mode["weight"], log_likelihood=mode["log_likelihood"], theta=theta)
            for mode, theta in zip(header["modes"], arrays["mode_draws"], strict=True)
        ],
        unadjusted_theta=arrays.get("unadjusted"),
        method=header["method"],
        pareto_k=header["pareto_k"],
        quadrature_error_ratio=header["quadrature_error_ratio"],
    )
    effect_names = {sanitize_name(name): name for name in header["effects"]}  # by NetCDF name
    effects = draws[list(effect_names)].rename(effect_names)
    parameter_names = ["zero", "one", *get_coefficient_names(tree)]
    if data is None and "frame" in arrays:
        data = deserialize_frame(arrays["frame"])
    return FitResult(
        posterior,
        coefficients,
        effects,
        posterior.compute_convergence(stack_effects(effects)[1]),
        Diagnosis(schema.CHECKS.decode(header["checks"])),
        description=schema.DESCRIPTION.decode(header["description"]),
        parameter_names=parameter_names,
        settings=schema.SETTINGS.decode(header["settings"]),
        random_seed=header["random_seed"],
        timings=header["timings"],
        missing_values=draws[
            [name for name in draws.data_vars if name not in (*effect_names, "coefficients")]
        ],
        optional_model=None
        if data is None
        else restore_model(data, header["model"], parameter_names),
        model_config=header["model"],
    )


def _get_arrays(group: xr.DataTree | xr.DataArray) -> dict[str, np.ndarray]:
    return {str(name): array.to_numpy() for name, array in group.data_vars.items()}
