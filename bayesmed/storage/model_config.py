"""The header's ``model`` object, from which a fit's model is rebuilt on its data."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesmed._utils.hashing import compute_digest
from bayesmed.data.frame import find_column_index
from bayesmed.data.names import normalize_name
from bayesmed.errors import SpecificationError, StorageError
from bayesmed.families.registry import resolve_family
from bayesmed.specification.built_model import BuiltModel
from bayesmed.specification.coding.contrast import is_scalar_regime
from bayesmed.specification.graph import Regime, Specification
from bayesmed.specification.resolved import resolve_model
from bayesmed.storage import schema
from bayesmed.storage.encoding import Json


def select_used_columns(model: BuiltModel) -> pd.DataFrame:
    """Select the columns that the model reads, so that identifiers in the others are not saved."""
    frame, roles, arguments = model.frame, model.spec.roles, model.arguments
    names = [
        *roles.variables,
        roles.groups,
        arguments.weights,
        arguments.clusters,
        arguments.strata,
    ]
    return frame.iloc[:, sorted({find_column_index(frame, name) for name in filter(None, names)})]


def encode_model_config(model: BuiltModel) -> Json:
    """Encode the user's arguments, the resolved model and a fingerprint of the data."""
    spec, frame, arguments = model.spec, select_used_columns(model), model.arguments
    if arguments.contrast is not None:
        contrast = [
            side if is_scalar_regime(side) else _decode_regime(regime, spec, len(frame))
            for side, regime in zip(arguments.contrast, spec.contrast, strict=True)
        ]
        arguments = replace(arguments, contrast=contrast)
    used_names = set(map(normalize_name, frame.columns))

    def select_used_codes(codes_by_column: Any) -> Any:
        if not isinstance(codes_by_column, Mapping):
            return codes_by_column
        return {name: codes for name, codes in codes_by_column.items() if name in used_names}

    arguments = replace(
        arguments,
        na_values=select_used_codes(arguments.na_values),
        real_values=select_used_codes(arguments.real_values),
    )
    return {
        "arguments": schema.ARGUMENTS.encode(arguments),
        "resolved": schema.RESOLVED_MODEL.encode(resolve_model(spec)),
        "data_fingerprint": _compute_fingerprint(spec),
    }


def redact_row_values(config: Mapping[str, Any]) -> Json:
    """Replace each per-row treatment regime by ``[]``, since it is row-level data."""
    contrast = config["arguments"]["contrast"]
    redacted = contrast and [regime if is_scalar_regime(regime) else [] for regime in contrast]
    return {**config, "arguments": config["arguments"] | {"contrast": redacted}}


def restore_model(
    data: Any, config: Mapping[str, Any], parameter_names: list[str] | None
) -> BuiltModel:
    """Build the model that ``config`` describes, independently of the current defaults.

    Raises
    ------
    StorageError
        If ``data`` does not reproduce the saved fingerprint, and ``parameter_names`` if given.
    """
    arguments = schema.ARGUMENTS.decode(config["arguments"])
    if [] in (arguments.contrast or ()):
        raise StorageError(
            "This fit's contrast was a function of the data, and include_data=False omitted its "
            "values. Load the file without data=, or refit."
        )
    resolved = schema.RESOLVED_MODEL.decode(config["resolved"])
    try:
        for name, family in resolved.families.items():
            resolve_family(name, family)
    except SpecificationError as error:  # a custom family whose class is not defined
        raise StorageError(str(error)) from None
    model = BuiltModel(data, vars(arguments), resolved)
    spec = model.spec
    if _compute_fingerprint(spec) != config["data_fingerprint"] or parameter_names not in (
        None,
        spec.parameters.names,
    ):
        raise StorageError(
            "data= differs from the fitted data, in its values or in the order of its rows."
        )
    return model


def _decode_regime(regime: Regime, spec: Specification, frame_row_count: int) -> list[Any]:
    """Return the treatment of each row of the frame, or None where the model excludes the row."""
    treatments = np.full(frame_row_count, None)
    treatments[spec.rows] = spec.variables[spec.roles.treatment].decode_values(regime.values)
    return treatments.tolist()


def _compute_fingerprint(spec: Specification) -> str:
    columns = [spec.values[name] for name in sorted(spec.values)]
    columns += [] if spec.weights is None else [spec.weights]
    if spec.design and spec.design.has_clusters_or_strata:
        columns += [spec.design.clusters, spec.design.strata[spec.design.clusters]]
    # Single precision absorbs the rounding of a CSV round trip. Adding 0 converts -0.0 to 0.0.
    rounded = np.array(columns, dtype=np.float32) + np.float32(0)
    return compute_digest([np.nan_to_num(rounded, nan=-np.inf)])
