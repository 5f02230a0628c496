"""A plan with its quadrature rules, which can be evaluated."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesmed._jit.arena import cached_tables
from bayesmed._jit.memory import Pointer
from bayesmed._utils.threads import run_in_chunks
from bayesmed.likelihood.discretization import choose_initial_level, discretize_axis
from bayesmed.likelihood.execution import PackedProgram
from bayesmed.likelihood.kernel.records import ProgramRecord, Task
from bayesmed.likelihood.packing import pack_program
from bayesmed.likelihood.plan import Pattern
from bayesmed.likelihood.rules import Rule

# Indices of QUADRATURE_SIZES, by (pattern index, axis key).
RefinementLevels = Mapping[tuple[int, str], int]


@dataclass(frozen=True, eq=False)
class Program:
    """Patterns, and the refinement level of each of their refinable axes."""

    patterns: Sequence[Pattern]
    theta_size: int
    row_count: int
    refinement_levels: RefinementLevels
    drawn_keys: Sequence[str] = ()  # the axes that `draw_outputs` returns
    first_duplicates: np.ndarray | None = None  # for each row, the first row identical to it

    @classmethod
    def create_coarse(cls, patterns: Sequence[Pattern], theta_size: int, row_count: int) -> Self:
        """Return a program with a coarse rule on every axis."""
        levels = {
            (index, axis.key): level
            for index, level in enumerate(map(choose_initial_level, patterns))
            for axis in patterns[index].axes
            if axis.is_refinable
        }
        return cls(patterns, theta_size, row_count, levels)

    def _make_rules(self, pattern_index: int) -> list[Rule]:
        return [
            discretize_axis(
                axis,
                self.refinement_levels.get((pattern_index, axis.key), 0),
                bool(self.drawn_keys),
            )
            for axis in self.patterns[pattern_index].axes
        ]

    def count_states(self, pattern_index: int) -> int:
        """Return the number of states over which each row of a pattern is summed."""
        return math.prod(len(points) for points, _ in self._make_rules(pattern_index))

    @cached_property
    def cost(self) -> int:
        """The weighted lane count of one evaluation; a lane takes some nanoseconds."""
        return sum(
            len(pattern.rows) * self.count_states(index) * pattern.state_cost
            for index, pattern in enumerate(self.patterns)
        )

    @property
    def output_count(self) -> int:
        """The number of results for each row."""
        return max(
            1, len(self.drawn_keys), *(len(pattern.targets) for pattern in self.patterns[:1])
        )

    def merge_duplicate_rows(
        self, row_weights: np.ndarray | None
    ) -> tuple[Self, np.ndarray | None]:
        """Return a program without duplicate rows, and the weights that preserve the sum."""
        if self.first_duplicates is None:
            return self, row_weights
        patterns = [p.select_rows(self.first_duplicates[p.rows] == p.rows) for p in self.patterns]
        weights = np.bincount(self.first_duplicates, row_weights, self.row_count).astype(float)
        return replace(self, patterns=patterns, first_duplicates=None), weights

    def split_constant_submodels(self, free_indices: np.ndarray) -> tuple[Self, Self]:
        """Return the part that depends on the free parameters or an unknown value, and the rest."""
        free, varying, constant = set(free_indices.tolist()), [], []
        for pattern in self.patterns:
            fixed = [
                s
                for s in pattern.observed
                if not (s.unknown or any(c.is_grouped for c in s.submodel.coefficients))
                and free.isdisjoint(s.submodel.indices)
            ]
            varying.append(
                replace(pattern, observed=tuple(s for s in pattern.observed if s not in fixed))
            )
            constant += [replace(pattern, axes=(), observed=tuple(fixed))] * bool(fixed)
        return replace(self, patterns=varying) if constant else self, replace(
            self, patterns=constant, refinement_levels={}
        )

    @cached_tables
    def _packed(self) -> PackedProgram:
        rules = [self._make_rules(index) for index in range(len(self.patterns))]
        return pack_program(
            self.patterns,
            rules,
            self.drawn_keys,
            self.theta_size,
            self.row_count,
            self.output_count,
        )

    @property
    def address(self) -> Pointer[ProgramRecord]:
        """The first argument of ``run_program``. It keeps the records alive."""
        return self._packed.address

    def evaluate_rows(
        self, thetas: np.ndarray, task: Task = Task.LOG_DENSITY, out: np.ndarray | None = None
    ) -> np.ndarray:
        """Return log densities over (draws, rows), or expectations over (draws, targets × rows).

        Rows outside the plan are zero, or keep their values in ``out``.
        """
        thetas = np.ascontiguousarray(thetas)
        result = np.zeros((len(thetas), self.output_count * self.row_count)) if out is None else out

        def evaluate_chunk(chunk: slice) -> None:
            self._packed.run_task(task, thetas[chunk], result[chunk])

        run_in_chunks(evaluate_chunk, len(thetas), self.cost)
        return result

    def compute_gradient(
        self, thetas: np.ndarray, row_weights: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return log densities over (draws, rows), and the gradient of their weighted sum."""
        thetas = np.ascontiguousarray(thetas)
        weights = None if row_weights is None else np.ascontiguousarray(row_weights)
        logp, gradients = np.zeros((len(thetas), self.row_count)), np.zeros(thetas.shape)
        self._packed.run_task(Task.GRADIENT, thetas, logp, row_weights=weights, gradients=gradients)
        return logp, gradients

    def draw_outputs(self, thetas: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw given the observed values, over (draws, ``drawn_keys``, rows); NaN if no axis."""
        thetas = np.ascontiguousarray(thetas)
        uniforms = rng.random((len(thetas), len(self.drawn_keys) + 1, self.row_count))
        out = np.full((len(thetas), len(self.drawn_keys), self.row_count), np.nan)

        def draw_chunk(chunk: slice) -> None:
            self._packed.run_task(Task.DRAW, thetas[chunk], out[chunk], uniforms=uniforms[chunk])

        run_in_chunks(draw_chunk, len(thetas), self.cost)
        return out
