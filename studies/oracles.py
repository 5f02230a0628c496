"""Estimators of the NIE and the NDE that assume no error distribution, in plain NumPy.

All fit ``m ~ t + x`` and ``y ~ t * m + x``.
"""

import numpy as np
import pandas as pd
from scipy.optimize import least_squares
from scipy.special import expit

Contrast = tuple[float, float]


def _fit_weighted_least_squares(
    design: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Return coefficients, shape (k,), and influences, (k, rows). Rows of weight 0 may be NaN."""
    design, y = np.nan_to_num(design), np.nan_to_num(y)
    projection = np.linalg.solve(design.T * weights @ design, design.T * weights)
    coefficients = projection @ y
    return coefficients, projection * (y - design @ coefficients)


def estimate_least_squares(
    data: pd.DataFrame,
    contrast: Contrast = (0, 1),
    mediator_weights: np.ndarray | float = 1.0,
    outcome_weights: np.ndarray | float = 1.0,
) -> pd.DataFrame:
    """Fit each regression to its complete rows; return ``estimate`` and sandwich ``se``."""
    t, x, m, y = (data[name].to_numpy(dtype=float) for name in "txmy")
    ones, (control, treated) = np.ones(len(t)), contrast
    a, a_influence = _fit_weighted_least_squares(
        np.column_stack([ones, t, x]), m, mediator_weights * ~np.isnan(m)
    )
    design = np.column_stack([ones, t, x, m, t * m])
    b, b_influence = _fit_weighted_least_squares(design, y, outcome_weights * ~np.isnan(m + y))
    treatment_difference, slope, control_row = (
        treated - control,
        b[3] + treated * b[4],
        np.array([1, control, x.mean()]),
    )
    mean_influence = control_row @ a_influence + a[2] * (x - x.mean()) / len(x)
    estimates = treatment_difference * np.array([a[1] * slope, b[1] + b[4] * (control_row @ a)])
    influences = treatment_difference * np.array(
        [
            slope * a_influence[1] + a[1] * (b_influence[3] + treated * b_influence[4]),
            b_influence[1] + (control_row @ a) * b_influence[4] + b[4] * mean_influence,
        ]
    )
    columns = {"estimate": estimates, "se": np.linalg.norm(influences, axis=1)}
    return pd.DataFrame(columns, ["nie", "nde"])


def _solve_response_weights(
    values: np.ndarray, shadow: np.ndarray, baseline: np.ndarray, row_weights: np.ndarray | float
) -> np.ndarray:
    """Solve Σ (R / π − 1)(baseline, shadow) = 0 for a logistic π in (baseline, values).

    R indicates where ``values`` is not NaN. ``baseline`` has shape (rows, covariates); the other
    arguments and the returned weights R / π have shape (rows,).
    """

    def standardize_columns(values: np.ndarray) -> np.ndarray:
        return np.nan_to_num((values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0))

    design, instruments = (
        np.column_stack(
            [np.ones(len(values)), standardize_columns(np.column_stack([baseline, column]))]
        )
        for column in (values, shadow)
    )

    def compute_weights(coefficients: np.ndarray) -> np.ndarray:
        return ~np.isnan(values) / expit(np.clip(design @ coefficients, -30, 30))

    start = np.eye(design.shape[1])[0]
    solution = least_squares(lambda c: (compute_weights(c) - 1) * row_weights @ instruments, start)
    return compute_weights(solution.x)


def estimate_inverse_probability(
    data: pd.DataFrame, assumption: str, contrast: Contrast
) -> pd.Series:
    """Fit inverse-probability weighted least squares, with the moment equations of A2 or A3."""
    m, y, baseline = data["m"].to_numpy(), data["y"].to_numpy(), data[["t", "x"]].to_numpy()
    m_response, y_response = 1.0 * ~np.isnan(m), 1.0 * ~np.isnan(y)
    outcome_weights = np.ones(len(m))
    if assumption == "A3":
        outcome_weights = _solve_response_weights(y, m, baseline, m_response)
    else:  # under A2, whether y is observed depends on whether m is
        y_response *= _solve_response_weights(
            np.where(y_response, m_response, np.nan), m_response, baseline, 1.0
        )
    mediator_weights = _solve_response_weights(m, y, baseline, y_response)
    # Weighting the outcome's rows by both keeps the projection's target if its mean is not linear.
    joint_weights = mediator_weights * (outcome_weights if assumption == "A3" else y_response)
    return estimate_least_squares(data, contrast, mediator_weights, joint_weights)["estimate"]
