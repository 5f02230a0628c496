"""Write a program's patterns and axes into the records that the kernel reads."""

import math
from collections.abc import Sequence

from bayesmed._jit.arena import Arena
from bayesmed.data.support import LinkKind
from bayesmed.formula.factors import Operation
from bayesmed.likelihood.discretization import tabulate_samples
from bayesmed.likelihood.execution import PackedProgram
from bayesmed.likelihood.kernel.records import (
    FAMILY_VECTOR_COUNT,
    PROBE_POINTS,
    WORKSPACE_BUFFER_COUNT,
    AxisKind,
    IntegrationAxis,
    PatternRecord,
    ProgramRecord,
)
from bayesmed.likelihood.plan import SAMPLE_KEY, Axis, Pattern, PlannedSubmodel
from bayesmed.likelihood.rules import Rule
from bayesmed.likelihood.submodel_packing import (
    SubmodelPacker,
    get_routine_address,
    round_to_cache_line,
)

_MAX_CENTERING_STEPS, _MAX_SAMPLED_CENTERING_STEPS = 16, 3
_BLOCK_LANE_COUNT = 1_024  # small enough for a block's buffers to stay in the CPU cache


def pack_program(
    patterns: Sequence[Pattern],
    rules: Sequence[Sequence[Rule]],
    drawn_keys: Sequence[str],
    theta_size: int,
    row_count: int,
    output_count: int,
) -> PackedProgram:
    """Write every record. ``rules`` has a rule for each axis of each pattern."""
    arena, offsets = Arena(), {key: index * row_count for index, key in enumerate(drawn_keys)}
    packers = [_PatternPacker(arena, *pair) for pair in zip(patterns, rules, strict=True)]
    header = ProgramRecord(
        patterns=arena.store_records([packer.pack_pattern(offsets) for packer in packers]),
        pattern_count=len(patterns),
        scratch_size=max((packer.scratch_size for packer in packers), default=0),
        theta_size=theta_size,
        row_count=row_count,
        output_count=output_count,
    )
    return PackedProgram(arena.store_records([header]), header)


class _PatternPacker(SubmodelPacker):
    """Writes the records of one pattern."""

    def __init__(self, arena: Arena, pattern: Pattern, rules: Sequence[Rule]) -> None:
        state_count = math.prod(len(points) for points, _ in rules)
        size = max(_BLOCK_LANE_COUNT // state_count // 32 * 32, 32 if state_count < 400 else 8)
        super().__init__(arena, pattern, block_size=min(size, 256, len(pattern.rows)))
        self.rules = rules

    def pack_pattern(self, output_offsets: dict[str, int]) -> PatternRecord:
        """Return the pattern's record; ``output_offsets`` locates each drawn axis's results."""
        arena, pattern = self.arena, self.pattern
        # A submodel is evaluated at the first depth at which all of its inputs are known.
        by_depth: list[list[PlannedSubmodel]] = [[] for _ in range(len(pattern.axes) + 1)]
        for planned in pattern.submodels:
            depths = (self.depths[key] for key in planned.unknown.values())
            by_depth[max(depths, default=0)].append(planned)
        records = [self._pack_states(AxisKind.ROOT, 0, 1, 1, by_depth[0], self.block_size)]
        max_lane_count, samples = self.block_size, {}
        for axis, (points, log_weights) in zip(pattern.axes, self.rules, strict=True):
            depth, parent_count = len(records), records[-1].state_count
            probe_count = len(PROBE_POINTS) if axis.kind == AxisKind.INTEGRATE else 0
            lane_count = parent_count * max(len(points), probe_count) * self.block_size
            max_lane_count = max(max_lane_count, lane_count)
            submodels = sorted(
                by_depth[depth], key=lambda s: (s is not axis.generator, _is_response(s))
            )
            record = self._pack_states(
                axis.kind, depth, len(points), parent_count, submodels, lane_count
            )
            record.points = arena.store_floats([*points, *PROBE_POINTS])
            record.log_weights = arena.store_floats([*log_weights, *[0.0] * len(PROBE_POINTS)])
            record.link, record.theta_index = self.pack_link(axis.link), axis.theta_index
            record.output_offset = output_offsets.get(axis.key, -1)
            if axis.key == SAMPLE_KEY:
                samples = tabulate_samples(pattern, len(points))
            elif axis.is_sampled:
                record.samples = arena.store_floats(samples[axis.key])
                _, record.sample_count, record.sample_column_count = samples[axis.key].shape
            self._add_generator(record, axis, submodels, lane_count)
            records.append(record)
        buffer_size = round_to_cache_line(max_lane_count)
        return PatternRecord(
            row_count=len(pattern.rows),
            block_size=self.block_size,
            output_indices=arena.store_integers(
                pattern.rows if pattern.output_indices is None else pattern.output_indices
            ),
            groups=arena.store_integers(pattern.groups),
            axes=arena.store_records(records),
            axis_count=len(records),
            targets=self.pack_factors(pattern.targets, {}),
            workspace=self.reserve_buffer(buffer_size, WORKSPACE_BUFFER_COUNT),
            workspace_stride=arena.get_buffer_stride(buffer_size),
        )

    def _pack_states(
        self,
        kind: AxisKind,
        depth: int,
        size: int,
        parent_count: int,
        submodels: list[PlannedSubmodel],
        lane_count: int,
    ) -> IntegrationAxis:
        """Return a record with the fields that every kind of axis has."""
        return IntegrationAxis(
            kind=kind,
            depth=depth,
            size=size,
            state_count=parent_count * size,
            parent_state_count=parent_count,
            submodels=self.arena.store_records(
                [self.pack_submodel(s, lane_count) for s in submodels]
            ),
            submodel_count=len(submodels),
            value=self.reserve_buffer(lane_count),
            weight=self.reserve_buffer(lane_count),
        )

    def _add_generator(
        self, record: IntegrationAxis, axis: Axis, submodels: list[PlannedSubmodel], lane_count: int
    ) -> None:
        """Set the fields that depend on the kind of axis."""
        if axis.generator is None or axis.kind == AxisKind.SUM:
            return
        generator = axis.generator.submodel
        kernels = generator.family.kernels
        if axis.kind == AxisKind.MEAN:
            record.transform, record.first_evaluated = get_routine_address(kernels.mean), 1
        elif axis.kind == AxisKind.PROBABILITIES:
            record.transform, record.first_evaluated = get_routine_address(kernels.probabilities), 1
            record.level_count = len(generator.variable.levels)
            record.value = self.reserve_buffer(record.level_count * lane_count)
        else:
            record.adjoint = self.reserve_buffer(lane_count)
        if axis.kind != AxisKind.INTEGRATE:
            return
        record.transform = get_routine_address(kernels.quantile)
        record.first_evaluated = int(kernels.is_quantile_exact)
        record.atoms, record.atom_count = (
            self.arena.store_floats(generator.point_masses),
            len(generator.point_masses),
        )
        record.centering_count = sum(not _is_response(planned) for planned in submodels)
        children = submodels[1 : record.centering_count]
        record.has_surrogate = any(c.submodel.family.kernels.surrogate_density for c in children)
        record.max_centering_steps = _choose_centering_steps(axis, children, record.size)
        eta_count = len(generator.predictors) + len(generator.aux_indices)
        record.generator_eta = self.reserve_buffer((eta_count + FAMILY_VECTOR_COUNT) * lane_count)
        record.quantile_grad = self.reserve_buffer((1 + len(generator.aux_indices)) * lane_count)
        if generator.support.atoms:
            record.thresholds = self.arena.store_floats(generator.support.latent_thresholds)
            record.lower_score = self.reserve_buffer((2 + eta_count) * lane_count)
            record.upper_score = self.reserve_buffer((2 + eta_count) * lane_count)
            record.tail_probabilities = self.reserve_buffer(4 * lane_count)
            record.grad_lower = self.reserve_buffer(lane_count)
            record.grad_upper = self.reserve_buffer(lane_count)


def _is_response(planned: PlannedSubmodel) -> bool:
    return planned.submodel.variable.indicator_of is not None


def _choose_centering_steps(axis: Axis, children: Sequence[PlannedSubmodel], size: int) -> int:
    """Return the maximum number of Newton steps. One suffices for a nearly normal integrand."""
    if not children:
        return 0
    is_nonlinear = axis.link.kind != LinkKind.IDENTITY or any(
        child.submodel.family.is_nonnegative
        or any(
            child.unknown.get(factor.variable) == axis.key
            for factor in child.submodel.factors
            if factor.operation not in (Operation.LINEAR, Operation.SOFTSIGN)
        )
        for child in children
    )
    max_steps = _MAX_SAMPLED_CENTERING_STEPS if axis.is_sampled else _MAX_CENTERING_STEPS
    return max_steps if is_nonlinear or size >= 8 else 1
