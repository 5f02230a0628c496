"""Programs in which some missing values are latent coordinates of θ."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from bayesmed.errors import SpecificationError
from bayesmed.likelihood.kernel.records import AxisKind
from bayesmed.likelihood.plan import Axis, LatentKey, Pattern, plan_rows
from bayesmed.likelihood.program import Program
from bayesmed.specification.graph import Specification

_MAX_LATENT_COUNT = 50_000  # every draw of each latent value is stored


def find_latent_restriction(spec: Specification) -> str | None:
    """Return the reason that the model's missing values cannot be latent, or None."""
    if spec.weights is not None:
        return "a row's weight applies to its likelihood with the missing values integrated out"
    count = sum(int(spec.variables[name].missing_mask.sum()) for name in spec.incomplete)
    if count > _MAX_LATENT_COUNT:
        return f"there are {count:,} missing values, and the limit is {_MAX_LATENT_COUNT:,}"
    return None


def validate_latent_support(spec: Specification) -> None:
    """Raise ``SpecificationError`` if the model does not support ``missing="latent"``."""
    if reason := find_latent_restriction(spec):
        raise SpecificationError(f"missing='latent' cannot be used: {reason}. Use 'marginalize'.")


def select_latent_keys(marginal: Program, is_latent: Callable[[int, Axis], bool]) -> set[LatentKey]:
    """Return the keys of the axes for which ``is_latent(pattern_index, axis)`` holds."""
    return {
        (pattern.missing_variables, axis.key)
        for index, pattern in enumerate(marginal.patterns)
        for axis in pattern.axes
        if is_latent(index, axis)
    }


def build_latent_program(
    spec: Specification, marginal: Program, latent_keys: Collection[LatentKey]
) -> Program:
    """Return ``marginal`` with some axes latent; their values follow the parameters in θ."""
    patterns = plan_rows(spec, np.arange(spec.row_count), latent_keys=latent_keys)
    program = Program.create_coarse(patterns, compute_theta_size(spec, patterns), spec.row_count)
    levels = {k: marginal.refinement_levels.get(k, v) for k, v in program.refinement_levels.items()}
    return replace(program, refinement_levels=levels)


def compute_theta_size(spec: Specification, patterns: Sequence[Pattern]) -> int:
    """Return the number of parameters and latent values."""
    return len(spec.parameters) + sum(len(rows) for _, rows, _ in list_latent_slices(patterns))


def list_latent_slices(patterns: Sequence[Pattern]) -> list[tuple[Axis, np.ndarray, slice]]:
    """Return each latent axis, with its rows and their slice of θ."""
    return [
        (axis, pattern.rows, slice(axis.theta_index, axis.theta_index + len(pattern.rows)))
        for pattern in patterns
        for axis in pattern.axes
        if axis.kind == AxisKind.LATENT
    ]


def is_smooth(axis: Axis) -> bool:
    """Return whether the density is differentiable along an axis, as NUTS requires."""
    return axis.kind == AxisKind.INTEGRATE and not (
        axis.generator and axis.generator.submodel.point_masses
    )
