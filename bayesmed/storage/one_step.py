"""Save and restore a one-step result."""

from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import xarray as xr

from bayesmed.estimators.one_step.result import EffectEstimates, OneStepResult
from bayesmed.estimators.one_step.settings import OneStepSettings
from bayesmed.storage import netcdf, schema
from bayesmed.storage.codecs import Codec, RecordCodec, make_dict_codec
from bayesmed.storage.encoding import Json, decode_value, encode_value
from bayesmed.storage.frames import deserialize_frame, serialize_frame
from bayesmed.storage.model_config import (
    encode_model_config,
    redact_row_values,
    restore_model,
    select_used_columns,
)

_VALUE, _ARRAY = Codec(encode_value, decode_value), Codec(encode_value, np.array)
_ESTIMATES = make_dict_codec(
    RecordCodec(
        EffectEstimates,
        lambda estimates: {
            "means": (estimates.means, _ARRAY),
            "covariance": (estimates.covariance, _ARRAY),
            "contrasts": (estimates.contrasts, _VALUE),
            "degrees_of_freedom": (estimates.degrees_of_freedom, _VALUE),
            "is_probability": (estimates.is_probability, _VALUE),
            "learner_weights": (estimates.learner_weights, _VALUE),
            "respondent_means": (estimates.respondent_means, schema.DICT),
            "checks": (estimates.checks, schema.CHECKS),
        },
    )
)


def save_one_step(result: OneStepResult, path: str | PathLike[str], include_data: bool) -> None:
    """Write the estimates in the header, and the default effects as a group for other readers."""
    model, settings = result.optional_model, result.settings
    model_config = encode_model_config(model) if model else dict(result.model_config or {})
    groups = {"one_step": xr.Dataset(result.estimates[result.kind].summarize_effects())}
    if model and include_data:
        frame = serialize_frame(select_used_columns(model))
        groups["bayesmed"] = xr.Dataset({"frame": (("byte",), frame)})
    else:
        model_config = redact_row_values(model_config)
    is_custom = bool(settings.learners or settings.riesz_learners)
    header = {
        "kind": "one_step",
        "model": model_config,
        "description": schema.DESCRIPTION.encode(result.description),
        "default_effects": result.kind,
        "estimates": _ESTIMATES.encode(result.estimates),
        "folds": settings.fold_count,
        "random_seed": settings.random_seed,
        "has_custom_learners": is_custom or not result.has_learners,
    }
    netcdf.write_file(path, header, groups)


def restore_one_step(header: Json, tree: xr.DataTree, data: Any) -> OneStepResult:
    """Invert ``save_one_step``. ``data``, unless it is None, replaces the saved frame."""
    result = OneStepResult(
        header["default_effects"],
        _ESTIMATES.decode(header["estimates"]),
        schema.DESCRIPTION.decode(header["description"]),
        OneStepSettings(header["folds"], header["random_seed"]),
        optional_model=None,
        has_learners=not header["has_custom_learners"],
        model_config=header["model"],
    )
    if data is None and "bayesmed" in tree:
        data = deserialize_frame(tree["bayesmed"]["frame"].to_numpy())
    if data is None:
        return result
    return replace(result, optional_model=restore_model(data, header["model"], None))
