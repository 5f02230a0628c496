"""Write submodels into the records that the kernel reads, and reserve their scratch buffers."""

from collections.abc import Iterator, Mapping, Sequence

from bayesmed._jit.arena import Arena
from bayesmed._jit.compiling import Routine
from bayesmed._jit.memory import NULL, Pointer
from bayesmed.data.support import Link
from bayesmed.formula.factors import Factor
from bayesmed.likelihood.kernel.records import (
    FAMILY_VECTOR_COUNT,
    Buffer,
    CoefficientRecord,
    FactorRecord,
    LinkRecord,
    SubmodelRecord,
    TermRecord,
)
from bayesmed.likelihood.plan import Pattern, PlannedSubmodel


def round_to_cache_line(word_count: int) -> int:
    return -(-word_count // 8) * 8


def get_routine_address(routine: Routine | None) -> int:
    """Return the address of a family's kernel, compiling it if necessary."""
    if routine is None:
        raise TypeError("The family's Kernels has None for a routine that this model requires.")
    return routine.address


class SubmodelPacker:
    """Writes the submodels of one pattern. ``lane_count`` is the capacity of a lane vector."""

    def __init__(self, arena: Arena, pattern: Pattern, block_size: int) -> None:
        self.arena, self.pattern, self.block_size = arena, pattern, block_size
        self.depths = {axis.key: depth for depth, axis in enumerate(pattern.axes, 1)}
        self.scratch_size = 0

    def reserve_buffer(self, size: int, count: int = 1) -> Buffer:
        """Reserve ``count`` adjacent buffers of ``size`` words, and return the first."""
        offset = self.scratch_size
        self.scratch_size += round_to_cache_line(size * count)
        return Buffer(self.arena.declare_buffers(offset, size, count))

    def pack_submodel(self, planned: PlannedSubmodel, lane_count: int) -> SubmodelRecord:
        submodel, arena = planned.submodel, self.arena
        family, support, kernels = submodel.family, submodel.support, submodel.family.kernels
        terms = list(self._pack_terms(planned, lane_count))
        eta_count = len(submodel.predictors) + len(submodel.aux_indices)
        record = SubmodelRecord(
            log_density=kernels.log_density.address,
            surrogate_density=(kernels.surrogate_density or kernels.log_density).address,
            # The kernels of a positive family apply the link themselves.
            link=NULL if family.is_positive else self.pack_link(support.link),
            terms=arena.store_records(terms),
            term_count=len(terms),
            predictor_count=len(submodel.predictors),
            aux_indices=arena.store_integers(planned.get_aux_indices(self.pattern.rows[0])),
            aux_count=len(submodel.aux_indices),
            row_aux_count=len(family.row_parameters),
            modifier_count=len(submodel.modifiers),
            depth=self.depths.get(planned.unknown.get(submodel.name, ""), 0),
            value=self.reserve_buffer(lane_count),
            eta=self.reserve_buffer((eta_count + FAMILY_VECTOR_COUNT) * lane_count),
            grad=self.reserve_buffer((1 + eta_count) * lane_count),
        )
        if has_intervals := support.atoms or support.ties:
            record.normal_score = get_routine_address(kernels.normal_score)
        if submodel.name not in planned.unknown:
            values = self.pattern.compute_column((Factor(submodel.name),), planned.known)
            record.column = arena.store_floats(values)
            if has_intervals:
                limits = support.compute_intervals(values)
                record.lower_column, record.upper_column = map(arena.store_floats, limits)
                record.lower = self.reserve_buffer(lane_count)
                record.upper = self.reserve_buffer(lane_count)
                record.lower_score = self.reserve_buffer((2 + eta_count) * lane_count)
                record.upper_score = self.reserve_buffer((2 + eta_count) * lane_count)
        return record

    def _pack_terms(self, planned: PlannedSubmodel, lane_count: int) -> Iterator[TermRecord]:
        """Group each predictor's coefficients by their unknown factors, starting with none."""
        submodel = planned.submodel
        k, aux_count = len(submodel.predictors), len(submodel.aux_indices)
        for index, predictor in enumerate((*submodel.predictors, *submodel.modifiers)):
            by_unknown: dict[tuple[Factor, ...], list[CoefficientRecord]] = {(): []}
            for coefficient in sorted(predictor, key=lambda c: c.is_grouped or c.multiplier > 0):
                unknown = tuple(f for f in coefficient.factors if f.variable in planned.unknown)
                known = tuple(f for f in coefficient.factors if f.variable not in planned.unknown)
                column = self.pattern.compute_column(known, planned.known)
                column = column if coefficient.scale == 1 else coefficient.scale * column
                record = CoefficientRecord(
                    column=self.arena.store_floats(column),
                    index=coefficient.index,
                    is_grouped=coefficient.is_grouped,
                    multiplier_index=coefficient.multiplier,
                )
                by_unknown.setdefault(unknown, []).append(record)
            for factors, records in by_unknown.items():
                yield TermRecord(
                    eta_index=index,
                    grad_index=1 + (aux_count + index if index < k else index - k),
                    coefficients=self.arena.store_records(records),
                    coefficient_count=len(records),
                    simple_count=sum(not (r.is_grouped or r.multiplier_index) for r in records),
                    factors=self.pack_factors(factors, planned.unknown),
                    factor_count=len(factors),
                    slope=self.reserve_buffer(self.block_size),
                    product=self.reserve_buffer(lane_count if factors else 0),
                )

    def pack_link(self, link: Link) -> Pointer[LinkRecord]:
        """Return null for the identity link."""
        if link == Link():
            return NULL
        record = LinkRecord(
            kind=link.kind,
            origin=link.origin,
            width=link.width,
            shift=link.shift,
            factor=link.factor,
        )
        return self.arena.store_records([record])

    def pack_factors(
        self, factors: Sequence[Factor], axis_keys: Mapping[str, str]
    ) -> Pointer[FactorRecord]:
        """Write factors; ``axis_keys`` maps each of their variables to its axis."""
        records = [
            FactorRecord(
                depth=self.depths.get(axis_keys.get(factor.variable, ""), 0),
                operation=factor.operation,
                table=self.arena.store_floats(factor.table) if factor.table else NULL,
                a=factor.argument,
                b=factor.multiplier,
            )
            for factor in factors
        ]
        return self.arena.store_records(records)
