"""The options of ``Fit.effects``, and the values at which they fix variables."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from bayesmed._utils.messages import suggest_choices
from bayesmed.data.support import LinkKind
from bayesmed.errors import LimitError, SpecificationError
from bayesmed.formula.terms import get_lower_limit, has_lower_limit
from bayesmed.specification.graph import Regime, Specification

_MAX_SETTINGS = 200
_MAX_SUBGROUPS = 20


@dataclass(frozen=True)
class Request:
    """The arguments of ``Fit.effects``, which documents them."""

    kind: str | None = None
    scale: str = "difference"
    by: str | Mapping[str, Any] | None = None
    at: Any = None
    contrast: tuple[Regime, Regime] | None = None


@dataclass(frozen=True)
class FixedValues:
    """Settings that each fix variables in every row, and the dimension that indexes them."""

    dimension: str | None
    labels: list[Hashable]
    settings: list[dict[str, float]]


_NO_FIXED_VALUES = FixedValues(None, [], [{}])


def parse_request(
    spec: Specification, request: Request, has_fixed_mediators: bool
) -> tuple[FixedValues, FixedValues, str | None]:
    """Return the fixed values of the mediators and of the moderator, and the subgroup column."""
    by, at = request.by, request.at
    if isinstance(by, str) and isinstance(at, Mapping) and by in at:
        by, at = {by: at[by]}, {name: at[name] for name in at if name != by} or None
    if not has_fixed_mediators and at is not None:
        raise SpecificationError(
            "at= applies only to kind='controlled' and kind='four_way'. For a moderator, pass "
            "by={name: values}."
        )
    mediators = _parse_mediator_values(spec, at) if has_fixed_mediators else _NO_FIXED_VALUES
    moderator, subgroups = _parse_moderator(spec, by)
    if (count := len(mediators.settings) * len(moderator.settings)) > _MAX_SETTINGS:
        raise LimitError(
            f"at= and by= define {count:,} combinations; the limit is {_MAX_SETTINGS}."
        )
    return mediators, moderator, subgroups


def _parse_moderator(
    spec: Specification, by: str | Mapping[str, object] | None
) -> tuple[FixedValues, str | None]:
    if by is None:
        return _NO_FIXED_VALUES, None
    name = next(iter(by)) if isinstance(by, Mapping) and len(by) == 1 else by
    choices = [*spec.roles.covariates, *filter(None, [spec.roles.groups] * isinstance(by, str))]
    if not isinstance(name, str) or name not in choices:
        raise SpecificationError(
            f"by={by!r} must be a baseline covariate in the formulas, the groups= column, or one "
            "covariate with values, as in by={'age': [30, 60]}; effects vary only with the "
            f"model's variables. {suggest_choices(name, choices)}"
        )
    variable = spec.variables[name]
    if isinstance(by, Mapping):
        return _combine_values(spec, "by", {name: _list_values("by", by[name])}, True), None
    if variable.levels or not (
        variable.has_missing or len(np.unique(variable.observed_values)) > _MAX_SUBGROUPS
    ):
        return _NO_FIXED_VALUES, name
    quartiles = np.quantile(variable.observed_values, [0.25, 0.5, 0.75])
    decimals = 2 - int(np.floor(np.log10(variable.observed_values.std())))
    values = np.unique(quartiles.round(decimals)).tolist()
    return _combine_values(spec, "by", {name: values}, True), None


def _parse_mediator_values(spec: Specification, at: object) -> FixedValues:
    mediators = spec.roles.mediators
    by_mediator = at if isinstance(at, Mapping) else {mediators[0]: at}
    if at is None or set(by_mediator) != set(mediators):
        example = ", ".join(f"{name!r}: ..." for name in mediators)
        raise SpecificationError(f"at= must set every mediator, as in at={{{example}}}.")
    values = {name: _list_values("at", by_mediator[name]) for name in mediators}
    return _combine_values(
        spec, "at", values, any(map(pd.api.types.is_list_like, by_mediator.values()))
    )


def _list_values(argument: str, values: Any) -> list[Hashable]:
    items = list(values) if pd.api.types.is_list_like(values) else [values]
    if not items or not all(map(pd.api.types.is_scalar, items)):
        raise SpecificationError(f"{argument}: {values!r} must be a value or a list of values.")
    if len(items) > _MAX_SETTINGS:
        raise LimitError(f"{argument}= has {len(items):,} values; the limit is {_MAX_SETTINGS}.")
    return list(dict.fromkeys(items))


def _combine_values(
    spec: Specification, argument: str, values: Mapping[str, list[Hashable]], has_dimension: bool
) -> FixedValues:
    """Encode the Cartesian product of ``values``; ``argument`` names the option in errors."""
    points = [dict(zip(values, point, strict=True)) for point in product(*values.values())]
    settings = [
        {name: _encode_value(spec, argument, name, value) for name, value in point.items()}
        for point in points
    ]
    if len(values) == 1:
        [(dimension, labels)] = values.items()
    else:
        dimension = argument
        labels = [", ".join(f"{name} = {value}" for name, value in p.items()) for p in points]
    return FixedValues(dimension if has_dimension else None, labels, settings)


def _encode_value(spec: Specification, argument: str, name: str, raw_value: object) -> float:
    """Encode ``raw_value``, and raise if it is outside the support of the variable ``name``."""
    value = spec.variables[name].encode_value(raw_value, argument)
    lower, upper, is_open = -np.inf, np.inf, False
    if submodel := spec.submodels.get(name):
        family, (lower, upper) = submodel.family, submodel.support.bounds
        is_open = (
            submodel.support.link.kind == LinkKind.LOG and not family.is_two_part and lower <= 0
        )
        lower = max(lower, 0.0) if is_open or family.is_nonnegative else lower
    else:
        atoms = (a for s in spec.submodels.values() for a in s.formula.atoms if a.variable == name)
        for atom in filter(has_lower_limit, atoms):
            lower, is_open = max(lower, get_lower_limit(atom)), is_open or "log" in atom.function
    is_inside = lower <= value <= upper and not (is_open and value == lower)
    if not (is_inside or spec.variables[name].levels):
        raise SpecificationError(
            f"{argument}: {value:g} is outside the range ({lower:g}, {upper:g}) of {name!r}."
        )
    return value
