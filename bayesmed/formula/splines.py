"""Cubic spline bases as piecewise polynomials, which the kernel evaluates too."""

import numpy as np


def make_spline_tables(
    observed_values: np.ndarray, df: int, is_natural: bool
) -> tuple[int, list[tuple[float, ...]]]:
    """Tabulate a natural cubic spline basis or a cubic B-spline basis.

    Both extrapolate linearly, because a cubic would dominate an integral over the tails.

    Parameters
    ----------
    observed_values : ndarray of shape (rows,)
        The knots are quantiles of the distinct values.
    df : int
        The number of basis functions, excluding the intercept.
    is_natural : bool

    Returns
    -------
    knot_count : int
    tables : list of tuple
        For each basis function, the knots, then four coefficients (the cubic one first) for each
        of the ``knot_count + 1`` pieces.

    References
    ----------
    de Boor (1978). A Practical Guide to Splines. Springer.
    """
    from scipy.interpolate import BSpline, CubicSpline

    knot_count = df + 1 if is_natural else df - 1
    knots = np.quantile(np.unique(observed_values), np.linspace(0, 1, knot_count))
    values = np.eye(df + 1)[:, 1:]  # the intercept replaces the first function
    if is_natural:
        basis = CubicSpline(knots, values, bc_type="natural")
    else:
        basis = BSpline(np.pad(knots, 3, mode="edge"), values, 3)
    origins = np.append(knots[0], knots)
    pieces = np.array(
        [basis(origins, 3) / 6, basis(origins, 2) / 2, basis(origins, 1), basis(origins)]
    )
    pieces[:2, [0, -1]] = 0  # the two outer pieces are linear
    return knot_count, [tuple(np.append(knots, coefficients).tolist()) for coefficients in pieces.T]


def evaluate_spline(table: tuple[float, ...], knot_count: int, values: np.ndarray) -> np.ndarray:
    """Evaluate one table from ``make_spline_tables`` at ``values`` of any shape."""
    knots, pieces = np.array(table[:knot_count]), np.reshape(table[knot_count:], (-1, 4))
    index = np.searchsorted(knots, values, side="right")
    distance = values - knots[np.maximum(index - 1, 0)]
    return np.polynomial.polynomial.polyval(distance, pieces.T[::-1, index], tensor=False)
