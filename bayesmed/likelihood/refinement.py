"""Adaptive refinement of quadrature rules, with errors estimated against a finer rule."""

from dataclasses import dataclass, field, replace

import numpy as np

from bayesmed.likelihood.discretization import STATE_BUDGET
from bayesmed.likelihood.kernel.records import Task
from bayesmed.likelihood.plan import SAMPLE_KEY, Pattern
from bayesmed.likelihood.program import Program
from bayesmed.likelihood.rules import MAX_REFINEMENT_LEVEL, QUADRATURE_SIZES

_MAX_CHECKED_ROWS = 2_000
# A provisional rule stops at this many states for a row, or lanes for a pattern if that is more.
_PROVISIONAL_STATES, _PROVISIONAL_LANES = 400, 20_000
_SAMPLED_STATE_BUDGET, _SAMPLED_TOLERANCE_MULTIPLIER = 1_024, 5
_TOTAL_TOLERANCE = 0.008  # nats; the Monte Carlo error at an ESS of 400 is 0.05 SD
# In posterior SDs. A larger inconsistency of gradient and density reduces MCMC's step size.
_GRADIENT_TOLERANCE = 0.25

type _Levels = dict[str, int]  # refinement levels by axis key


@dataclass(frozen=True)
class Tolerance:
    """The permitted quadrature error.

    Attributes
    ----------
    value : float
        By default, of the mean absolute error in a row.
    is_total : bool
        If True, ``value`` limits instead the SD over the draws of the rows' total error. To first
        order, no posterior mean then moves by more than that many posterior SDs.
    metric : ndarray of shape (theta_size, directions), optional
        Steps of one posterior SD, along which the gradient is checked too.
    """

    value: float
    is_total: bool = False
    metric: np.ndarray | None = None


def refine_quadrature(
    program: Program,
    thetas: np.ndarray,
    tolerance: Tolerance,
    task: Task = Task.LOG_DENSITY,
    max_steps: int = len(QUADRATURE_SIZES),
    is_provisional: bool = False,
) -> tuple[Program, float]:
    """Raise refinement levels until the error is within ``tolerance``.

    Parameters
    ----------
    thetas : (draws, theta_size)
        The parameters at which to estimate the error.
    max_steps
        The maximum increase of any axis's refinement level.
    is_provisional
        If True, use a smaller budget of states.

    Returns
    -------
    program : Program
        The same object, if no level has changed.
    error_ratio : float
        The last error estimate divided by its tolerance, maximised over the axes.
    """
    max_error_ratio, all_levels = 0.0, dict(program.refinement_levels)
    refinable = {
        i: p for i, p in enumerate(program.patterns) if any(a.is_refinable for a in p.axes)
    }
    row_counts = [len(pattern.rows) for pattern in refinable.values()]
    for index, pattern in refinable.items():
        row_count = len(pattern.rows)
        allocated = _allocate_tolerance(tolerance, task, pattern, row_counts, program.row_count)
        refiner = _PatternRefiner(pattern, thetas, task, allocated)
        levels = {
            axis.key: all_levels[index, axis.key] for axis in pattern.axes if axis.is_refinable
        }
        budget = _SAMPLED_STATE_BUDGET if pattern.is_sampled else STATE_BUDGET
        if is_provisional:
            budget = min(budget, max(_PROVISIONAL_STATES, _PROVISIONAL_LANES // row_count))
        levels, error_ratio = refiner.refine_levels(levels, max_steps, budget)
        all_levels |= {(index, key): level for key, level in levels.items()}
        max_error_ratio = max(max_error_ratio, error_ratio)
    is_unchanged = all_levels == program.refinement_levels
    return (
        program if is_unchanged else replace(program, refinement_levels=all_levels)
    ), max_error_ratio


def _allocate_tolerance(
    tolerance: Tolerance, task: Task, pattern: Pattern, row_counts: list[int], total_count: int
) -> Tolerance:
    """Return one pattern's tolerance. The patterns have ``row_counts``, and their errors add."""
    weight = len(pattern.rows) / sum(row_counts)
    if tolerance.is_total:
        value = tolerance.value * np.sqrt((weight + 1 / len(row_counts)) / 2)
    else:
        value = tolerance.value / np.sqrt(weight)
    if not pattern.is_sampled:
        return replace(tolerance, value=value)
    # A sampling error is random, so only a small part of it affects any one parameter or contrast.
    if tolerance.is_total or task == Task.EXPECTATION:
        return Tolerance(_SAMPLED_TOLERANCE_MULTIPLIER * value, tolerance.is_total)
    return Tolerance(max(value, min(0.03 * np.sqrt(total_count / sum(row_counts)), 0.1)))


def _subsample_rows(pattern: Pattern) -> Pattern:
    if len(pattern.rows) > _MAX_CHECKED_ROWS and not any(axis.theta_index for axis in pattern.axes):
        indices = np.linspace(0, len(pattern.rows) - 1, _MAX_CHECKED_ROWS).astype(int)
        pattern = pattern.select_rows(indices)
    return replace(pattern, output_indices=np.arange(len(pattern.rows)))


@dataclass
class _PatternRefiner:
    """Compares rules on one pattern."""

    pattern: Pattern
    thetas: np.ndarray
    task: Task
    tolerance: Tolerance
    results: dict[tuple[int, ...], tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    def _make_program(self, levels: _Levels) -> Program:
        """Return a program over a subsample of the rows. It is cached, as packing is costly."""
        programs, key = self.pattern.cached_programs, tuple(levels.values())
        if key not in programs:
            checked = next((p.patterns[0] for p in programs.values()), None) or _subsample_rows(
                self.pattern
            )
            by_axis = {(0, name): level for name, level in levels.items()}
            programs[key] = Program([checked], self.thetas.shape[1], len(checked.rows), by_axis)
        return programs[key]

    def _evaluate_rules(self, levels: _Levels) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows' values, and the derivatives of their sum along the metric."""
        if (key := tuple(levels.values())) not in self.results:
            program, metric = self._make_program(levels), self.tolerance.metric
            if metric is None:
                self.results[key] = program.evaluate_rows(self.thetas, self.task), np.zeros((1, 1))
            else:
                values, gradients = program.compute_gradient(self.thetas)
                self.results[key] = values, gradients @ metric
        return self.results[key]

    def _estimate_error_ratio(self, levels: _Levels, key: str) -> float:
        finer = levels | {key: min(levels[key] + 2, MAX_REFINEMENT_LEVEL)}
        pairs = zip(self._evaluate_rules(finer), self._evaluate_rules(levels), strict=True)
        values, derivatives = (np.nan_to_num(fine - coarse) for fine, coarse in pairs)
        row_count, checked_count = len(self.pattern.rows), self._make_program(levels).row_count
        if self.tolerance.is_total:
            error = row_count * values.mean(axis=1).std()
        elif key == SAMPLE_KEY and self.task == Task.EXPECTATION:
            means = values.reshape(len(values), -1, checked_count).mean(axis=2)
            error = np.abs(means).mean()  # the rows' errors cancel
        else:
            error = np.abs(values).mean()
        gradient_error = np.linalg.norm(derivatives, axis=1).mean()
        gradient_error *= row_count / checked_count
        return max(error / self.tolerance.value, gradient_error / _GRADIENT_TOLERANCE)

    def refine_levels(self, levels: _Levels, max_steps: int, budget: int) -> tuple[_Levels, float]:
        """Return levels with at most ``budget`` states, and the last maximum error ratio."""
        for _ in range(max_steps):
            ratios = {key: self._estimate_error_ratio(levels, key) for key in levels}
            previous = levels
            for key in sorted(ratios, key=ratios.__getitem__, reverse=True):
                if ratios[key] > 1 and levels[key] < MAX_REFINEMENT_LEVEL - 1:
                    finer = levels | {key: levels[key] + 1}
                    levels = (
                        finer if self._make_program(finer).count_states(0) <= budget else levels
                    )
            if levels is previous:
                break
        return levels, max(ratios.values())


def compute_likelihood_tolerance(program: Program, *, is_total: bool) -> float:
    """Return the default ``Tolerance.value`` of a log likelihood."""
    # A working model only imputes, so its posterior needs less accuracy.
    generators = [a.generator for pattern in program.patterns for a in pattern.axes if a.generator]
    multiplier = 5 if any(g.submodel.family.is_working_model for g in generators) else 1
    if is_total:
        return multiplier * _TOTAL_TOLERANCE
    # The total error grows like n, and the posterior precision like √n.
    indices = {index for index, _ in program.refinement_levels}
    row_count = sum(len(program.patterns[index].rows) for index in indices)
    return multiplier * min(2e-4, 1e-2 / np.sqrt(row_count + 1))
