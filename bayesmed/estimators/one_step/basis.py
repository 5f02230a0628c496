"""The basis of the penalised models: additive splines, and interactions.

References
----------
Wood (2017). Generalized Additive Models: An Introduction with R, 2nd edition, chapter 5.
"""

from itertools import combinations

import numpy as np
from scipy.interpolate import CubicSpline

# Group 0 has a fixed, negligible penalty. Group 1 has the covariates' linear terms.
FIXED_GROUP, LINEAR_GROUP = 0, 1
_MIN_KNOTS, _MAX_KNOTS = 5, 10
_MAX_TOTAL_KNOTS = 120  # over all columns, because a fit's cost is quadratic in the basis's size
_ARM_SPLINE_COUNT = 3  # the number of a spline's smoothest functions that may differ by arm
_MAX_PAIRED_COLUMNS, _MAX_TRIPLE_COLUMNS = 10, 4
_MAX_PRODUCT_FACTOR = 4.0  # in SDs; a product of two outliers would extrapolate quadratically


class _NaturalSpline:
    """The nonlinear eigenfunctions of a natural cubic spline's penalty, the smoothest first.

    They are scaled so that a ridge penalty on their coefficients is the curvature penalty.
    """

    def __init__(self, knots: np.ndarray) -> None:
        gaps = np.diff(knots)
        derivatives = np.diff(np.eye(len(knots)), axis=0) / gaps[:, None]
        curvature = np.diff(derivatives, axis=0) / np.sqrt(gaps[1:] + gaps[:-1])[:, None]
        _, singular_values, vectors = np.linalg.svd(curvature, full_matrices=False)
        values = (vectors.T * singular_values[-1] / singular_values)[:, ::-1] * np.sqrt(len(knots))
        self.function_count = values.shape[1]
        self._limits = knots[0], knots[-1]
        self._spline = CubicSpline(knots, values, bc_type="natural")

    def evaluate_functions(self, values: np.ndarray) -> np.ndarray:
        """Return shape (functions, rows). Beyond the knots each function is linear."""
        clipped = np.clip(values, *self._limits)
        result = self._spline(clipped)
        outside = np.flatnonzero(clipped != values)
        result[outside] += self._spline(clipped[outside], 1) * (values - clipped)[outside, None]
        return result.T


class SplineBasis:
    """An intercept, linear terms, splines, and products with the treatment and between columns.

    Parameters
    ----------
    matrix : ndarray of shape (rows, columns)
        The rows that determine the scales and the knots.
    treatment_count, path_count : int
        As in ``Features``. The linear terms of the first ``path_count`` columns are not shrunk,
        because a standard error would vanish with the coefficient of a mediator.
    is_linear : bool
        If True, there are only an intercept and linear terms, and none is shrunk.

    Attributes
    ----------
    groups : ndarray of int, shape (functions,)
        Functions in one group share a penalty.
    """

    def __init__(
        self, matrix: np.ndarray, treatment_count: int, path_count: int, is_linear: bool = False
    ) -> None:
        row_count, column_count = matrix.shape
        is_indicator = ((matrix == 0) | (matrix == 1)).all(axis=0)
        sd = matrix.std(axis=0)
        self._center = matrix.mean(axis=0)
        self._scale = np.where(is_indicator | (sd < 1e-9), 0.5, sd)
        self._treatment_count = 0 if is_linear else treatment_count
        self._splines: dict[int, _NaturalSpline] = {}
        self._products: list[tuple[int, ...]] = []
        fixed_count = 1 + (column_count if is_linear else path_count)
        sizes = [fixed_count, 1 + column_count - fixed_count]
        if not is_linear:
            knot_budget = _MAX_TOTAL_KNOTS / max(np.sum(~is_indicator), 1)
            knot_count = int(np.clip(min(2 + row_count**0.25, knot_budget), _MIN_KNOTS, _MAX_KNOTS))
            for j in np.flatnonzero(~is_indicator).tolist():
                values = (matrix[:, j] - self._center[j]) / self._scale[j]
                knots = np.quantile(values, np.linspace(0.01, 0.99, knot_count), method="nearest")
                if len(knots := np.unique(knots.round(3))) > 2:
                    self._splines[j] = _NaturalSpline(knots)
            self._products = _list_products(treatment_count, column_count)
        for j, spline in self._splines.items():
            arm_size = min(spline.function_count, _ARM_SPLINE_COUNT)
            sizes += [spline.function_count, *[arm_size] * len(self._list_modifiers(j))]
        sizes += [1] * len(self._products)
        self.groups = np.repeat(np.arange(len(sizes)), sizes)

    def _list_modifiers(self, column_index: int) -> range:
        return range(self._treatment_count if column_index >= self._treatment_count else 0)

    def evaluate_functions(self, matrix: np.ndarray) -> np.ndarray:
        """Return shape (rows, functions)."""
        result = np.empty((len(self.groups), len(matrix)))
        index = 1 + matrix.shape[1]
        result[0], result[1:index] = 1.0, ((matrix - self._center) / self._scale).T
        linear = result[1:index]
        bounded = np.clip(linear, -_MAX_PRODUCT_FACTOR, _MAX_PRODUCT_FACTOR)
        for j, spline in self._splines.items():
            functions = spline.evaluate_functions(linear[j])
            by_arm = (functions[:_ARM_SPLINE_COUNT] * bounded[k] for k in self._list_modifiers(j))
            for block in (functions, *by_arm):
                result[index : index + len(block)] = block
                index += len(block)
        for row, (first, *others) in zip(result[index:], self._products, strict=True):
            is_by_arm = len(others) == 1 and first < self._treatment_count
            row[:] = bounded[first]
            for other in others:
                row *= linear[other] if is_by_arm else bounded[other]
        return result.T


def _list_products(treatment_count: int, column_count: int) -> list[tuple[int, ...]]:
    """The column indices of each product: with the treatment, in pairs, and both."""
    treatment, others = range(treatment_count), range(treatment_count, column_count)
    pairs = list(combinations(others[:_MAX_PAIRED_COLUMNS], 2))
    products: list[tuple[int, ...]] = [*((t, j) for t in treatment for j in others), *pairs]
    if len(others) <= _MAX_TRIPLE_COLUMNS:
        products += [(t, *pair) for t in treatment for pair in pairs]
    return products
