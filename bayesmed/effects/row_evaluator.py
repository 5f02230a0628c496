"""The integrand of the g-formula: kernel programs for each row's counterfactual mean."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from bayesmed.effects.estimands import Intervention
from bayesmed.effects.intervention_plans import plan_intervention, plan_mediator
from bayesmed.formula.factors import Factor, Operation, make_level_indicator
from bayesmed.inference.draws import thin_draws
from bayesmed.likelihood.imputation import Imputer
from bayesmed.likelihood.kernel.records import AxisKind, Task
from bayesmed.likelihood.plan import Axis, Pattern, split_by_arm
from bayesmed.likelihood.program import Program
from bayesmed.likelihood.refinement import Tolerance, refine_quadrature
from bayesmed.specification.graph import Regime, Specification
from bayesmed.specification.submodel import Values

_MAX_MIXTURE_BUFFERS = 24  # mediator levels × outcome levels
_MAX_IMPUTATION_COST = 5_000  # for one draw


@dataclass(frozen=True, eq=False)
class GFormulaInputs:
    """The model, the interventions and the subgroups that the g-formula is evaluated for."""

    spec: Specification
    mean_model: Specification
    interventions: Sequence[Intervention]
    regimes: tuple[Regime, Regime]
    fixed_values: Mapping[str, float]  # mediators and a moderator, set to one value in every row
    by: str | None = None

    @cached_property
    def targets(self) -> tuple[Factor, ...]:
        """The functions of the outcome to average: one for each level if it is nominal."""
        submodel = self.spec.submodels[self.spec.roles.outcome]
        outcome = submodel.variable
        if submodel.family.is_nominal:
            return tuple(make_level_indicator(outcome, code) for code in range(len(outcome.levels)))
        if submodel.family.kernels.mean:
            return (Factor(outcome.name),)
        return (Factor(outcome.name, Operation.TABLE, table=tuple(outcome.scores)),)

    @cached_property
    def subgroups(self) -> np.ndarray:
        """The distinct coded values of ``by``."""
        return (
            np.zeros(1)
            if self.by is None
            else np.unique(self.spec.variables[self.by].observed_values)
        )

    @cached_property
    def imputed_covariates(self) -> list[str]:
        covariates = (name for name in self.spec.roles.covariates if name not in self.fixed_values)
        return [name for name in covariates if self.spec.variables[name].has_missing]

    @cached_property
    def mediator_codes(self) -> range:
        """The level codes of a single labelled mediator; empty if no ``_Mixture`` applies."""
        submodel = self.spec.submodels[self.spec.roles.mediators[0]]
        is_eligible = len(self.spec.roles.downstream) == 2 and submodel.family.has_levels
        count = len(submodel.variable.levels)
        return range(
            count if is_eligible and count * len(self.targets) <= _MAX_MIXTURE_BUFFERS else 0
        )

    @cached_property
    def tolerance(self) -> float:
        """The permitted mean quadrature error: 1% of the outcome's standard error."""
        spec = self.spec
        return float(
            1e-2
            * spec.variables[spec.roles.outcome].observed_values.std()
            / np.sqrt(spec.row_count)
        )

    def build_arm_values(self, fixed_values: Mapping[str, float]) -> list[Values]:
        """Return the data columns under each regime, with ``fixed_values`` substituted."""
        spec = self.spec
        columns = {name: np.full(spec.row_count, value) for name, value in fixed_values.items()}
        return [spec.values | columns | {spec.roles.treatment: arm.values} for arm in self.regimes]


class _Mixture(NamedTuple):
    """Σ P(M = code) E[Y | M = code], as indices of programs that several interventions reuse."""

    probabilities: int  # of every code except the first
    conditional_means: Sequence[int]  # by code


class RowEvaluator:
    """The programs of every intervention on a set of rows, with refined quadrature rules.

    Parameters
    ----------
    rows : ndarray of int
    thetas : ndarray of shape (draw, 2, parameter)
        As in ``compute_counterfactual_means``. The rules are refined at 4 of these draws.
    """

    def __init__(self, inputs: GFormulaInputs, rows: np.ndarray, thetas: np.ndarray) -> None:
        self.inputs, self.rows, spec = inputs, rows, inputs.spec
        self._is_incomplete = np.zeros(len(rows), dtype=bool)
        for name in inputs.imputed_covariates:
            self._is_incomplete |= spec.variables[name].missing_mask[rows]
        incomplete, thetas = np.flatnonzero(self._is_incomplete), thin_draws(thetas, 4)
        self._imputer = Imputer(spec, rows[incomplete], thetas[:, 1]) if len(incomplete) else None
        treatments = [regime.values[rows] for regime in inputs.regimes]
        complete_parts = split_by_arm(spec, np.flatnonzero(~self._is_incomplete), treatments)
        incomplete_parts = split_by_arm(spec, incomplete, treatments)
        # The imputed values are appended to θ in the order of these parts.
        self._imputed_order = np.searchsorted(incomplete, np.concatenate([[], *incomplete_parts]))
        # Each part has row indices, input axes, and a column cache common to all programs.
        self._parts: list[tuple[np.ndarray, list[Axis], dict[tuple[object, ...], np.ndarray]]] = [
            (indices, [], {}) for indices in complete_parts
        ]
        offset = len(spec.parameters)
        for indices in incomplete_parts:
            axes = _make_input_axes(inputs.imputed_covariates, offset, len(incomplete))
            self._parts.append((indices, axes, {}))
            offset += len(indices)
        self._refinement_draws, _ = self.append_imputed_values(thetas, np.random.default_rng(0))
        self.programs: list[Program] = []
        self._program_indices = list(self._plan_interventions())

    def append_imputed_values(
        self, thetas: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return θ followed by a draw of the missing covariates, and each row's subgroup code."""
        inputs = self.inputs
        by = np.zeros(1) if inputs.by is None else inputs.spec.values[inputs.by][self.rows]
        if self._imputer is None:
            return thetas[:, 0], by
        # The covariates add little variance, so adjacent draws share a costly imputation.
        stride = int(np.clip(self._imputer.program.cost // _MAX_IMPUTATION_COST, 1, 8))
        values = self._imputer(thetas[::stride, 1], rng)
        shared = np.arange(len(thetas)) // stride
        values = {name: values[name][shared] for name in inputs.imputed_covariates}
        if inputs.by in inputs.imputed_covariates:
            by = np.tile(by, (len(thetas), 1))
            by[:, self._is_incomplete] = values[str(inputs.by)]
        imputed = (values[name][:, self._imputed_order] for name in inputs.imputed_covariates)
        return np.hstack([thetas[:, 0], *imputed]), by

    def iterate_summands(
        self, index: int, outputs: Sequence[np.ndarray], buffer: np.ndarray
    ) -> Iterator[np.ndarray]:
        """Yield arrays of shape (draw, level, row) that sum to the means of intervention ``index``.

        ``outputs`` holds the result of each program. Each step may overwrite ``buffer``.
        """
        source = self._program_indices[index]
        if isinstance(source, int):
            yield outputs[source]
            return
        first, *others = (outputs[program] for program in source.conditional_means)
        yield first
        for code, mean in enumerate(others):
            np.subtract(mean, first, out=buffer)
            yield np.multiply(buffer, outputs[source.probabilities][:, code, None], out=buffer)

    def _plan_interventions(self) -> Iterator[int | _Mixture]:
        """Add the programs of each intervention, and yield their indices."""
        inputs, spec = self.inputs, self.inputs.mean_model
        mediator, arms = spec.roles.mediators[0], inputs.build_arm_values(inputs.fixed_values)
        arms_by_code = [
            inputs.build_arm_values({**inputs.fixed_values, mediator: float(code)})
            for code in inputs.mediator_codes
        ]

        @cache
        def add_probabilities(arm: int) -> int:
            variable = spec.variables[mediator]
            targets = tuple(
                make_level_indicator(variable, code) for code in inputs.mediator_codes[1:]
            )
            return self._add_program(partial(plan_mediator, spec, arm, arms), targets)

        @cache
        def add_conditional_means(arm: int) -> list[int]:
            plan = partial(plan_intervention, spec, Intervention(arm, ()))
            return [self._add_program(partial(plan, a), inputs.targets) for a in arms_by_code]

        for intervention in inputs.interventions:
            if arms_by_code and intervention.mediators:
                probabilities = add_probabilities(intervention.mediators[0])
                yield _Mixture(probabilities, add_conditional_means(intervention.outcome))
            else:
                plan = partial(plan_intervention, spec, intervention, arms)
                yield self._add_program(plan, inputs.targets)

    def _add_program(
        self, plan: Callable[[Sequence[Axis]], tuple[Axis, ...]], targets: tuple[Factor, ...]
    ) -> int:
        groups, rows, thetas = self.inputs.spec.groups, self.rows, self._refinement_draws
        patterns = [
            Pattern(rows[part], groups[rows[part]], plan(axes), (), targets, (), part, columns)
            for part, axes, columns in self._parts
        ]
        program = Program.create_coarse(patterns, thetas.shape[1], len(rows))
        self.programs.append(
            refine_quadrature(program, thetas, Tolerance(self.inputs.tolerance), Task.EXPECTATION)[
                0
            ]
        )
        return len(self.programs) - 1


def plan_conditional_mean(
    spec: Specification, values: Values, thetas: np.ndarray, groups: np.ndarray
) -> tuple[Program, np.ndarray]:
    """Return the program of E[Y | parents] by row, and its input: θ followed by the 2-D values.

    Parameters
    ----------
    spec : Specification
        Its outcome must have a mean kernel, and auxiliary parameters common to the arms.
    values : dict of ndarray of shape (row,) or (draw, row)
    thetas : ndarray of shape (draw, parameter)
    groups : ndarray of shape (row,)
    """
    outcome, row_count = spec.submodels[spec.roles.outcome], len(groups)
    names = [name for name in outcome.parents if values[name].ndim == 2]
    input_axes = _make_input_axes(names, thetas.shape[1], row_count)
    axes = plan_intervention(spec, Intervention(0, ()), [values], input_axes)
    pattern = Pattern(np.arange(row_count), groups, axes, (), (Factor(outcome.name),))
    extended = np.hstack([thetas, *(values[name] for name in names)])
    return Program.create_coarse([pattern], extended.shape[1], row_count), extended


def _make_input_axes(names: Sequence[str], offset: int, stride: int) -> list[Axis]:
    """Return axes that read variable ``j`` from θ, starting at index ``offset + j * stride``."""
    return [Axis(name, AxisKind.LATENT, None, offset + j * stride) for j, name in enumerate(names)]
