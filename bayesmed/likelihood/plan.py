"""The treatment of each missing value: dropped, summed, integrated or latent."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayesmed._jit.arena import cached_tables
from bayesmed.data.names import format_indicator_name
from bayesmed.data.support import Link
from bayesmed.formula.factors import Factor, Operation, multiply_factors
from bayesmed.likelihood.kernel.records import AxisKind
from bayesmed.specification.graph import Specification, group_rows_by_pattern
from bayesmed.specification.submodel import Submodel

SAMPLE_KEY = "← sample index"
_MAX_QUADRATURE_DIMENSION, _MAX_COMBINATIONS = 3, 256

# Identifies a latent axis: its pattern's missing variables, and its variable.
type LatentKey = tuple[tuple[str, ...], str]


@dataclass(frozen=True, eq=False)
class PlannedSubmodel:
    """A submodel in a plan. ``unknown`` maps its variables to axes; the rest are in ``known``."""

    submodel: Submodel
    unknown: Mapping[str, str]
    known: Mapping[str, np.ndarray]

    def get_aux_indices(self, row: int) -> tuple[int, ...]:
        """Return the indices in θ of the auxiliary parameters for the arm of ``row``."""
        submodel = self.submodel
        if not submodel.aux_indices_by_arm or submodel.treatment_name in self.unknown:
            return submodel.aux_indices
        return submodel.aux_indices_by_arm[int(self.known[submodel.treatment_name][row])]


@dataclass(frozen=True, eq=False)
class Axis:
    """One unknown value. An input value and a sample index have no ``generator``."""

    key: str
    kind: AxisKind
    generator: PlannedSubmodel | None
    theta_index: int = 0  # for a latent axis, the index in θ of its first row's value
    is_refinable: bool = False  # whether its points depend on the refinement level
    is_sampled: bool = False  # whether it has one quasi-Monte Carlo point for each sample index

    @property
    def link(self) -> Link:
        return self.generator.submodel.support.link if self.generator else Link()


@dataclass(frozen=True, eq=False)
class Pattern:
    """Rows with the same missing variables. Latent axes are first, and the rest in causal order."""

    rows: np.ndarray
    groups: np.ndarray
    axes: tuple[Axis, ...]
    observed: tuple[PlannedSubmodel, ...] = ()
    targets: tuple[Factor, ...] = ()  # the functions of the last axis to average
    missing_variables: tuple[str, ...] = ()
    output_indices: np.ndarray | None = None  # the index of each row's result; `rows` by default
    _columns: dict[tuple[object, ...], np.ndarray] = field(default_factory=dict)

    @cached_property
    def _is_sorted(self) -> bool:
        return bool(np.all(np.diff(self.rows) > 0))

    @cached_tables
    def cached_programs(self) -> dict[tuple[int, ...], Any]:
        """The programs with which ``refine_quadrature`` has checked these rows, by their levels."""
        return {}

    @property
    def submodels(self) -> list[PlannedSubmodel]:
        return [axis.generator for axis in self.axes if axis.generator] + list(self.observed)

    @property
    def is_sampled(self) -> bool:
        return any(axis.is_sampled for axis in self.axes)

    @property
    def state_cost(self) -> int:
        """The relative time for one state, which row-varying auxiliary parameters dominate."""
        return 1 + sum(len(planned.submodel.modifiers) for planned in self.submodels)

    def select_rows(self, selection: np.ndarray) -> Self:
        """Return the same plan over ``rows[selection]``."""
        return replace(self, rows=self.rows[selection], groups=self.groups[selection], _columns={})

    def compute_column(
        self, factors: tuple[Factor, ...], known: Mapping[str, np.ndarray]
    ) -> np.ndarray:
        """Return a product of known factors over these rows, cached across submodels."""
        key = tuple((factor, id(known[factor.variable])) for factor in factors)
        if key not in self._columns:
            has_all_rows = bool(factors) and len(known[factors[0].variable]) == len(self.rows)
            rows = slice(None) if has_all_rows and self._is_sorted else self.rows
            values = {factor.variable: known[factor.variable][rows] for factor in factors}
            product = multiply_factors(factors, values, len(self.rows))
            self._columns[key] = np.ascontiguousarray(product, dtype=float)
        return self._columns[key]


def make_marginal_axis(key: str, generator: PlannedSubmodel, uses: Sequence[Factor] | None) -> Axis:
    """Return a summed or integrated axis. ``uses`` lists its factors; None allows any."""
    family = generator.submodel.family
    is_sign_only = uses is not None and all(
        (f.operation, f.argument) == (Operation.GREATER, 0) for f in uses
    )
    if family.kernels.quantile is None or (family.is_two_part and is_sign_only):
        return Axis(
            key,
            AxisKind.SUM,
            generator,
            is_refinable=family.is_nonnegative and not family.is_two_part,
        )
    return Axis(key, AxisKind.INTEGRATE, generator, is_refinable=True)


def select_sampled_axes(axes: Sequence[Axis], max_dimension: int) -> tuple[Axis, ...]:
    """Replace product rules, whose cost is exponential in the dimension, by quasi-Monte Carlo.

    If any axis is then sampled, the first axis of the result is the sample index.
    """
    integrals = [axis for axis in axes if axis.kind == AxisKind.INTEGRATE]
    level_counts = {
        axis: len(axis.generator.submodel.variable.levels)
        for axis in axes
        if axis.generator
        and axis.kind == AxisKind.SUM
        and axis.generator.submodel.family.has_levels
    }
    # The sum over a count has about as many points as two integrals.
    dimension = sum(1 if axis in integrals else 2 * axis.is_refinable for axis in axes)
    sampled = integrals if dimension > max_dimension and len(integrals) > 1 else []
    if math.prod(level_counts.values()) > _MAX_COMBINATIONS:
        sampled = [*integrals, *level_counts]
    if not sampled:
        return tuple(axes)
    converted = (
        replace(a, is_sampled=True, is_refinable=False) if a in sampled else a for a in axes
    )
    return Axis(SAMPLE_KEY, AxisKind.SUM, None, is_refinable=True), *converted


def split_by_arm(
    spec: Specification, rows: np.ndarray, arms: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Partition ``rows`` by their values in each of ``arms``, if any parameter differs by arm."""
    parts = [rows] if len(rows) else []
    if any(submodel.aux_indices_by_arm for submodel in spec.submodels.values()):
        for arm in (np.nan_to_num(values, nan=-1) for values in arms):
            parts = [part[arm[part] == code] for part in parts for code in np.unique(arm[part])]
    return parts


def plan_rows(
    spec: Specification,
    rows: np.ndarray,
    *,
    latent_keys: Collection[LatentKey] = (),
    is_for_drawing: bool = False,
) -> list[Pattern]:
    """Plan the observed-data likelihood of ``rows``.

    Parameters
    ----------
    latent_keys
        The axes whose values follow the parameters in θ. The others are marginalised.
    is_for_drawing
        If True, integrate a two-part variable even where the likelihood uses only its sign.
    """
    patterns, theta_index = [], len(spec.parameters)
    for missing, members in _partition_rows(spec, rows):
        submodels = _select_submodels(spec, missing, spec.is_first_in_group[members[0]])
        # A block of rows with no censored value skips the interval probabilities.
        for submodel in (s for s in submodels if s.support.atoms and s.name not in missing):
            is_censored = np.isin(spec.values[submodel.name][members], submodel.support.atoms)
            members = members[np.argsort(is_censored, kind="stable")]
        planned = {
            s.name: PlannedSubmodel(
                s, {n: n for n in (s.name, *s.parents) if n in missing}, spec.values
            )
            for s in submodels
        }
        latent, marginal = [], []
        for name in (name for name in planned if name in missing):
            if (missing, name) in latent_keys:
                latent.append(Axis(name, AxisKind.LATENT, planned[name], theta_index))
                theta_index += len(members)
            else:
                uses = [f for s in submodels for f in s.factors if f.variable == name]
                marginal.append(
                    make_marginal_axis(name, planned[name], None if is_for_drawing else uses)
                )
        observed = tuple(planned[name] for name in planned if name not in missing)
        patterns.append(
            Pattern(
                members,
                spec.groups[members],
                (*latent, *select_sampled_axes(marginal, _MAX_QUADRATURE_DIMENSION)),
                observed,
                missing_variables=missing,
            )
        )
    return patterns


def _partition_rows(
    spec: Specification, rows: np.ndarray
) -> Iterator[tuple[tuple[str, ...], np.ndarray]]:
    """Yield the missing variables and the rows of each pattern."""
    has_group_level = any(submodel.is_group_level for submodel in spec.submodels.values())
    for missing, members in group_rows_by_pattern(spec, spec.incomplete, rows):
        for part in split_by_arm(spec, members, [spec.values[spec.roles.treatment]]):
            if has_group_level:
                is_first = spec.is_first_in_group[part]
                yield from ((missing, part[mask]) for mask in (is_first, ~is_first) if mask.any())
            else:
                yield missing, part


def _select_submodels(
    spec: Specification, missing: Collection[str], is_first_in_group: bool
) -> list[Submodel]:
    """Return the submodels whose density is not 1 in a pattern, without their zero terms.

    A missing value with no observed descendant integrates to one.
    """
    statuses = {(format_indicator_name(name), int(name not in missing)) for name in spec.incomplete}
    zero_factors = {Factor(format_indicator_name(name)) for name in missing}
    selected: list[Submodel] = []
    for submodel in reversed(list(spec.submodels.values())):
        if statuses.intersection(submodel.implied_by):
            continue
        if submodel.is_group_level and not is_first_in_group:
            continue
        if zero_factors.intersection(submodel.factors):
            predictors = tuple(
                tuple(c for c in predictor if not zero_factors.intersection(c.factors))
                for predictor in submodel.predictors
            )
            submodel = replace(submodel, predictors=predictors)
        if submodel.name not in missing or any(submodel.name in s.parents for s in selected):
            selected.append(submodel)
    return selected[::-1]
