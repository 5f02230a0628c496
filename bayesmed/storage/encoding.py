"""Tables, priors and arguments as tagged JSON values."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesmed.families.base import Family
from bayesmed.priors.base import Prior
from bayesmed.priors.distributions import DISTRIBUTIONS
from bayesmed.priors.parsing import is_distribution, parse_prior
from bayesmed.specification.mechanisms.registry import MECHANISMS

Json = dict[str, Any]  # a JSON object


def encode_prior(prior: Prior) -> Json:
    """Store the distribution's name, its parameters by field name and its finite bounds."""
    # The fields of a flat or a group prior follow from the model's layout.
    parameters = {key: float(value) for key, value in prior.parameters.items() if prior.signatures}
    bounds = {"lower": float(prior.lower), "upper": float(prior.upper)}
    return {"distribution": prior.kind, **parameters} | {
        key: bound for key, bound in bounds.items() if math.isfinite(bound)
    }


def decode_prior(stored: Mapping[str, Any]) -> Prior:
    """Invert ``encode_prior``."""
    fields = dict(stored)
    return DISTRIBUTIONS[fields.pop("distribution")](**fields)


def encode_value(value: Any) -> Any:
    """Convert to JSON. Types that JSON lacks are tagged, as are dicts, for non-string keys."""
    if is_distribution(value):
        # A Prior is not validated again, since one from a 0.2.0 file may be invalid.
        return {
            "prior": encode_prior(value if isinstance(value, Prior) else parse_prior(value, ""))
        }
    if isinstance(value, Family):
        return value.name
    if type(value) in MECHANISMS.values():
        return {value.name: {key: encode_value(option) for key, option in vars(value).items()}}
    if isinstance(value, pd.DataFrame):
        columns = [encode_value(value.iloc[:, j].tolist()) for j in range(value.shape[1])]
        axes = [
            [encode_value(list(axis.names)), encode_value(axis.tolist())] for axis in value.axes
        ]
        return {"table": columns, "axes": axes}
    if isinstance(value, Mapping):
        return {"items": [[encode_value(key), encode_value(entry)] for key, entry in value.items()]}
    if isinstance(value, list | tuple | set | range | np.ndarray | pd.Series):
        return [encode_value(entry) for entry in value]
    if isinstance(value, np.generic):
        value = value.item()
    # Any other label, such as an interval or a date, is matched by its string form.
    return value if isinstance(value, str | int | float | None) else str(value)


def decode_value(value: Any) -> Any:
    """Invert ``encode_value``. Every sequence is decoded as a list."""
    if isinstance(value, list):
        return [decode_value(entry) for entry in value]
    if not isinstance(value, dict):
        return value
    if "prior" in value:
        return decode_prior(value["prior"])
    for name in value.keys() & MECHANISMS.keys():
        return MECHANISMS[name](**{key: decode_value(v) for key, v in value[name].items()})
    if "table" in value:
        index, columns = (_decode_axis(*axis) for axis in value["axes"])
        return pd.DataFrame(dict(enumerate(value["table"])), index).set_axis(columns, axis=1)
    return {key: decode_value(entry) for key, entry in value["items"]}


def _decode_axis(names: list[Any], labels: list[Any]) -> pd.Index:
    if len(names) > 1:
        return pd.MultiIndex.from_tuples(list(map(tuple, labels)), names=names)
    return pd.Index(labels, name=names[0])
