"""Convert a format 2 header to a format 3 header."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesmed.storage.encoding import Json, decode_value
from bayesmed.storage.migration.resolved import recover_resolved_model

# By distribution, the format 3 keys for a format 2 prior's "a", "b" and "c".
_PRIOR_KEYS = {
    "flat": (),
    "group": (),
    "normal": ("location", "scale"),
    "student_t": ("location", "scale", "degrees_of_freedom"),
    "laplace": ("location", "scale"),
    "lognormal": ("log_location", "log_scale"),
    "gamma": ("shape", "rate"),
    "beta": ("alpha", "beta"),
}


def migrate_format_2(header: Json, coefficient_names: Sequence[str]) -> Json:
    """Convert the header of a fit or a sweep. ``coefficient_names`` label a fit's draws."""
    header = _convert_records(header)
    if header["kind"] == "sweep":
        fields = _unpack_dict(header["fields"])
        description = _unpack_dict(fields["description"])
        return {"kind": "sweep", "sweep": fields | {"description": description}}
    config, posterior = _unpack_dict(header["recipe"]), _unpack_dict(header["posterior"])
    arguments, description = _unpack_dict(config["arguments"]), _unpack_dict(header["description"])
    resolved = recover_resolved_model(
        {key: decode_value(value) for key, value in arguments.items()},
        {key: decode_value(value) for key, value in description.items()},
        _unpack_dict(config["families"]),
        coefficient_names,
        [entry["prior"] for entry in config["priors"][2:]],  # after the constants 0 and 1
    )
    return {
        "kind": "fit",
        "model": {
            "arguments": arguments | {"bounds": {}, "scale": {}, "clusters": None, "strata": None},
            "resolved": resolved,
            "data_fingerprint": config["fingerprint"],
        },
        "effects": header["effects"],
        "description": description,
        "checks": {name: _unpack_dict(check) for name, check in header["checks"]["items"]},
        "settings": _unpack_dict(header["settings"]),
        "random_seed": header["random_seed"],
        "timings": _unpack_dict(header["timings"]),
        "modes": [{"weight": w, "log_likelihood": value} for w, value in header["modes"]],
        "method": posterior["method"],
        "pareto_k": posterior["pareto_k"],
        "quadrature_error_ratio": posterior["quadrature_excess"],
    }


def _unpack_dict(tagged: Json) -> Json:
    return dict(tagged["items"])


def _convert_records(value: Any) -> Any:
    """Replace each record, which format 2 tags with a Python class name, by its format 3 form."""
    if isinstance(value, list):
        return [_convert_records(entry) for entry in value]
    if not isinstance(value, dict):
        return value
    if "record" not in value:
        return {key: _convert_records(entry) for key, entry in value.items()}
    fields = _unpack_dict(_convert_records(value["fields"]))
    if value["record"] != "Prior":
        return {
            {"Heckman": "heckman", "PatternMixture": "pattern_mixture"}[value["record"]]: fields
        }
    parameters = zip(_PRIOR_KEYS[fields["kind"]], (fields[key] for key in "abc"), strict=False)
    bounds = {key: fields[key] for key in ("lower", "upper") if np.isfinite(fields[key])}
    return {"prior": {"distribution": fields["kind"], **dict(parameters), **bounds}}
