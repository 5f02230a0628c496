"""The points of each axis at a refinement level, and the limits on their number."""

import math

import numpy as np
from scipy.special import ndtri

from bayesmed._utils.messages import format_items
from bayesmed.errors import LimitError
from bayesmed.likelihood.kernel.records import AxisKind
from bayesmed.likelihood.plan import SAMPLE_KEY, Axis, Pattern
from bayesmed.likelihood.rules import (
    QUADRATURE_SIZES,
    Rule,
    make_lattice_rule,
    make_quadrature_rule,
    make_sobol_points,
)

_MAX_STATES = 200_000
STATE_BUDGET = 20_000  # refinement stops at this many states for a row
_MAX_SAMPLE_COLUMNS = 512
_INITIAL_LEVEL = QUADRATURE_SIZES.index(4)


def discretize_axis(axis: Axis, refinement_level: int, is_lattice: bool) -> Rule:
    """Return an axis's values, or its standard normal nodes, with their log weights."""
    if axis.key == SAMPLE_KEY:
        return np.arange(2.0**refinement_level), np.full(
            2**refinement_level, -refinement_level * math.log(2)
        )
    if axis.is_sampled and axis.generator:
        return (np.zeros(1 + len(axis.generator.submodel.point_masses)),) * 2
    if axis.generator is None or axis.kind not in (AxisKind.SUM, AxisKind.INTEGRATE):
        return np.zeros(1), np.zeros(1)
    submodel, size = axis.generator.submodel, QUADRATURE_SIZES[refinement_level]
    if axis.kind == AxisKind.SUM:
        if submodel.family.requires_bounds:
            values = np.arange(submodel.support.bounds[0], submodel.support.bounds[1] + 1)
            return values, np.zeros(len(values))
        values, weights = submodel.family.make_summation_rule(submodel.variable, size)
        return values, np.log(weights)
    nodes, log_weights = (
        make_lattice_rule(max(size, 2)) if is_lattice else make_quadrature_rule(size)
    )
    placeholders = np.zeros(len(submodel.point_masses))
    return np.concatenate([placeholders, nodes]), np.concatenate([placeholders, log_weights])


def tabulate_samples(pattern: Pattern, sample_count: int) -> dict[str, np.ndarray]:
    """Return the points of each sampled axis, with shape (2, sample, column).

    Rows cycle through the columns, so their errors cancel. An integral has standard normal nodes
    and their weights. A sum has level codes, drawn by their frequencies, and their log weights.
    """
    axes, tables = [axis for axis in pattern.axes if axis.is_sampled], {}
    column_count = min(2 ** math.ceil(math.log2(len(pattern.rows))), _MAX_SAMPLE_COLUMNS)
    for axis, uniforms in zip(
        axes, make_sobol_points(len(axes), sample_count, column_count), strict=True
    ):
        if axis.kind == AxisKind.SUM and axis.generator:
            variable = axis.generator.submodel.variable
            counts = np.bincount(
                variable.observed_values.astype(int), minlength=len(variable.levels)
            )
            probabilities = 0.8 * counts / counts.sum() + 0.2 / len(counts)
            codes = np.searchsorted(np.cumsum(probabilities)[:-1], uniforms)
            tables[axis.key] = np.stack([codes, -np.log(probabilities[codes])])
        else:
            nodes = ndtri(uniforms)
            tables[axis.key] = np.stack([nodes, np.sqrt(2 * np.pi) * np.exp(nodes**2 / 2)])
    return tables


def choose_initial_level(pattern: Pattern) -> int:
    """Return a coarse refinement level, within ``STATE_BUDGET`` if possible."""
    initial_level = 1 if pattern.is_sampled and pattern.targets else _INITIAL_LEVEL
    for level in range(initial_level, -1, -1):
        rules = (discretize_axis(a, level if a.is_refinable else 0, False) for a in pattern.axes)
        if (state_count := math.prod(len(points) for points, _ in rules)) <= STATE_BUDGET:
            break
    if state_count > _MAX_STATES:
        raise LimitError(
            f"{len(pattern.rows)} rows lack all of {format_items(a.key for a in pattern.axes)}, "
            f"which have {state_count:,} combinations of values; the limit is {_MAX_STATES:,}. "
            "Remove those rows or some of these variables."
        )
    return level
