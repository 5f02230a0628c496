"""The arguments of ``Model`` other than the data, and their validation."""

import math
import re
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmed.data.names import normalize_name
from bayesmed.errors import SpecificationError
from bayesmed.families.base import Family
from bayesmed.families.registry import resolve_family
from bayesmed.specification.mechanisms.base import Mechanism, Missingness
from bayesmed.specification.mechanisms.registry import parse_mechanism
from bayesmed.specification.submodel import Bounds


@dataclass(frozen=True)
class Arguments:
    """The keyword arguments of ``Model``, which documents them."""

    treatment: str
    mediator: str | Sequence[str]
    outcome: str
    missingness: Missingness = None
    family: Mapping[str, str | Family] = field(default_factory=dict)
    contrast: Sequence[Any] | None = None
    priors: Mapping[str, Any] = field(default_factory=dict)
    fixed: Mapping[str, float] = field(default_factory=dict)
    event: Mapping[str, Any] = field(default_factory=dict)
    post_treatment: str | Sequence[str] | None = None
    groups: str | None = None
    group_slopes: bool = False
    weights: str | None = None
    shadow: str | Sequence[str] | None = None
    auxiliary: str | Sequence[str] | None = None
    na_values: Any = field(default_factory=list)
    real_values: Any = field(default_factory=list)
    bounds: Mapping[str, Bounds] = field(default_factory=dict)
    scale: Mapping[str, str] = field(default_factory=dict)
    clusters: str | None = None
    strata: str | None = None

    # Callers pass `vars(arguments)` back as keywords, so nothing here may be a cached property.
    @property
    def mechanism(self) -> Mechanism:
        return parse_mechanism(self.missingness)

    @property
    def families(self) -> dict[str, Family]:
        """``family``, with each name looked up in the registry."""
        return {
            n: resolve_family(n, f) if isinstance(f, str) else f for n, f in self.family.items()
        }

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Validate the arguments' types, normalise column names, and copy mutable values."""
        values: dict[str, Any] = {
            k: copy(v) if isinstance(v, list | dict) else v for k, v in keywords.items()
        }
        for argument in ("treatment", "groups", "weights", "clusters", "strata"):
            if argument == "treatment" or keywords[argument] is not None:
                values[argument] = _parse_column_name(argument, keywords[argument])
        for argument in ("family", "priors", "fixed", "event", "bounds", "scale"):
            value = {} if keywords[argument] is None else keywords[argument]
            if not isinstance(value, Mapping):
                raise SpecificationError(f"{argument}={value!r} must be a dict, by name.")
            values[argument] = {normalize_name(name): entry for name, entry in value.items()}
        values["bounds"] = {n: _parse_bounds(n, b) for n, b in values["bounds"].items()}
        # The registry validates a Family object, which is then used in preference to its name.
        values["family"] = {
            n: f if isinstance(f, str) else resolve_family(n, f)
            for n, f in values["family"].items()
        }
        if both := values["priors"].keys() & values["fixed"].keys():
            raise SpecificationError(f"{min(both)!r} is in both priors= and fixed=. Choose one.")
        for argument in ("na_values", "real_values"):
            if isinstance(value := keywords[argument], Mapping):
                values[argument] = {
                    normalize_name(n): _convert_to_list(v) for n, v in value.items()
                }
            else:
                values[argument] = _convert_to_list(value)
        if not isinstance(group_slopes := keywords["group_slopes"], bool | np.bool_):
            raise SpecificationError(
                f"group_slopes={group_slopes!r} must be True or False. True lets the coefficients "
                "vary by groups=."
            )
        if group_slopes and keywords["groups"] is None:
            raise SpecificationError("group_slopes=True needs groups= to name the grouping column.")
        if keywords["contrast"] is not None:
            values["contrast"] = unpack_contrast(keywords["contrast"])
        return cls(**values)


def unpack_contrast(contrast: object) -> tuple[Any, Any]:
    """Validate that ``contrast`` is a pair, and return it as (control, treated)."""
    if not (isinstance(contrast, list | tuple) and len(contrast) == 2):
        raise SpecificationError(f"contrast={contrast!r} must be a pair: (control, treated).")
    return contrast[0], contrast[1]


def get_column_codes(declared: Mapping[str, list[Any]] | list[Any], name: str) -> list[Any]:
    """The values that a validated ``na_values`` or ``real_values`` lists for one column."""
    return declared.get(name, []) if isinstance(declared, Mapping) else declared


def _parse_bounds(name: str, bounds: object) -> Bounds:
    """Return a pair of finite numbers or None. The upper one may instead name a column."""

    def is_number(value: object) -> bool:
        return isinstance(value, Real) and not math.isnan(value)

    if isinstance(bounds, list | tuple | np.ndarray) and len(bounds) == 2:
        lower = -math.inf if bounds[0] is None else bounds[0]
        upper = math.inf if bounds[1] is None else bounds[1]
        if is_number(lower) and math.isfinite(lower) and isinstance(upper, str):
            return float(lower), _parse_column_name(f"bounds[{name!r}]", upper)
        if is_number(lower) and is_number(upper) and lower < upper:
            return (
                float(lower) if math.isfinite(lower) else None,
                float(upper) if math.isfinite(upper) else None,
            )
    raise SpecificationError(
        f"bounds[{name!r}]={bounds!r} must be a pair (lower, upper) with lower < upper, such as "
        "(0, 100). Use None for a side that has no limit."
    )


def _convert_to_list(values: Any) -> list[Any]:
    if pd.api.types.is_list_like(values):
        return list(values)
    return [] if values is None else [values]


def _parse_column_name(argument: str, value: Any) -> str:
    if not isinstance(value, str) or not normalize_name(value):
        actual = repr(value) if pd.api.types.is_scalar(value) else f"a {type(value).__name__}"
        raise SpecificationError(f"{argument}= takes the name of one column, not {actual}.")
    return re.sub(r"^`(.+)`$", r"\1", normalize_name(value))
