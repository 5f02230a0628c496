"""Write coded values back into a user's data frame."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayesmed.data.columns import factorize_labels
from bayesmed.data.frame import find_column_index
from bayesmed.data.variables import Variable
from bayesmed.specification.graph import Specification

_MAX_SCALE_STEPS = 100


def round_to_observed_support(spec: Specification, name: str, imputed: np.ndarray) -> np.ndarray:
    """Round and clip a working model's imputations to the grid and range of the observed values."""
    submodel, variable = spec.submodels[name], spec.variables[name]
    if not submodel.family.is_working_model:
        return imputed
    support, low, high = (
        submodel.support,
        variable.observed_values.min(),
        variable.observed_values.max(),
    )
    values, (lower, upper) = support.round_values(imputed), support.bounds
    if support.grid[1] and high - low <= _MAX_SCALE_STEPS * support.grid[1]:
        # A rarely attained bound has no detectable point mass, so use the observed range.
        lower, upper = np.where(np.isfinite(support.bounds), support.bounds, (low, high))
    elif low >= 0 and np.isinf(lower):
        values = np.where(values <= 0, low, values)
    return np.where(variable.missing_mask, np.clip(values, lower, upper), variable.values)


def fill_missing_values(
    frame: pd.DataFrame, spec: Specification, values: Mapping[str, np.ndarray]
) -> pd.DataFrame:
    """Copy ``frame`` with missing values taken from ``values``, each of shape (model row,)."""
    result = frame.copy()
    for name, coded in values.items():
        variable, column_index = spec.variables[name], find_column_index(frame, name)
        column = frame.iloc[:, column_index]
        if variable.levels:
            source = np.arange(len(frame))
            is_missing = variable.missing_mask
            source[spec.rows[is_missing]] = _find_level_rows(column, variable, spec.rows)[
                coded[is_missing].astype(int)
            ]
            result.isetitem(column_index, column.iloc[source].set_axis(frame.index))
        else:
            numbers = np.full(len(frame), np.nan)
            numbers[spec.rows] = coded
            is_excluded = np.isnan(numbers)
            original = pd.to_numeric(column[is_excluded].astype(object), errors="coerce")
            numbers[is_excluded] = original.to_numpy(dtype=float, na_value=np.nan)
            result.isetitem(column_index, _cast_like_column(column, numbers))
    return result


def build_resampled_frame(
    frame: pd.DataFrame, spec: Specification, values: Mapping[str, np.ndarray], rows: np.ndarray
) -> pd.DataFrame:
    """Select the model's ``rows`` and overwrite their columns with ``values``; NaN is missing."""
    result = frame.iloc[spec.rows[rows]].reset_index(drop=True)
    for name, coded in values.items():
        variable, column_index = spec.variables[name], find_column_index(frame, name)
        if variable.levels:
            column = frame.iloc[:, column_index]
            source = np.append(_find_level_rows(column, variable, spec.rows), -1)
            source_rows = source[np.nan_to_num(coded, nan=-1).astype(int)]
            result.isetitem(column_index, column.array.take(source_rows, allow_fill=True))
        else:
            result.isetitem(column_index, coded)
    return result


def _cast_like_column(
    column: pd.Series, numbers: np.ndarray
) -> np.ndarray | pd.api.extensions.ExtensionArray:
    """Cast to the numeric dtype of ``column``, or to float if an integer dtype would be lossy."""
    dtype = column.dtype
    if dtype.kind in "iu":
        limits, observed_values = (
            np.iinfo(getattr(dtype, "numpy_dtype", dtype)),
            numbers[~np.isnan(numbers)],
        )
        is_integral = np.array_equal(
            observed_values, observed_values.round().clip(limits.min, limits.max)
        )
        if isinstance(dtype, np.dtype):
            dtype = (
                dtype if is_integral and len(observed_values) == len(numbers) else np.dtype(float)
            )
        elif not is_integral:
            dtype = "double[pyarrow]" if isinstance(dtype, pd.ArrowDtype) else "Float64"
    elif dtype.kind != "f":
        return numbers
    return pd.Series(numbers).astype(dtype).array


def _find_level_rows(column: pd.Series, variable: Variable, rows: np.ndarray) -> np.ndarray:
    """Return, for each level, the index of a frame row with its most frequent spelling."""
    spelling = factorize_labels(column)[0][rows]
    indices = []
    for code in range(len(variable.levels)):
        members = np.flatnonzero(variable.values == code)
        indices.append(members[np.argmax(np.bincount(spelling[members])[spelling[members]])])
    return rows[indices]
