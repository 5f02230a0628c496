"""Read one column, of any type, as numbers or as coded labels."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.io.stata import StataMissingValue

from bayesmed._utils.messages import format_items
from bayesmed.data.label_validation import (
    MAX_TYPICAL_LEVELS,
    raise_if_bytes,
    raise_if_equal_as_numbers,
    raise_if_mixed_spellings,
    raise_if_numbers_as_text,
)
from bayesmed.data.missing_codes import (
    find_nonresponse_labels,
    find_numeric_codes,
    find_placeholder_labels,
    raise_if_undeclared_codes,
)
from bayesmed.data.names import normalize_label
from bayesmed.data.variables import MAX_LEVELS, Variable, convert_to_scalars
from bayesmed.errors import DataError, LimitError

_MAX_MAGNITUDE = 1e50  # its sixth power, the maximum in a formula, is still finite
_MAX_EXACT_INTEGER = 10**15  # normalize_label keeps 15 digits


@dataclass(frozen=True)
class ColumnOptions:
    """How the model uses a column."""

    as_labels: bool  # read the values as categories, even if they are numbers
    is_group: bool
    is_covariate: bool
    is_legacy: bool  # apply the input rules of release 0.2.0
    max_levels: int = MAX_LEVELS


def read_variable(
    column: pd.Series,
    name: str,
    na_values: Iterable[object],
    real_values: Iterable[object],
    options: ColumnOptions,
) -> Variable:
    """Validate ``column`` and convert it to floats.

    Parameters
    ----------
    column : Series
    name : str
        The normalised column name.
    na_values, real_values : iterable
        Values declared to be missing, and values exempt from the detection of missing codes.
    options : ColumnOptions
    """
    na_keys, real_keys = (
        {"", *map(normalize_label, na_values)},
        set(map(normalize_label, real_values)),
    )
    if column.dtype.kind in "mMc":
        raise DataError(
            f"Column {name!r} has type {column.dtype}. Convert it to a number, such as days "
            "since baseline, or to labels."
        )
    if options.as_labels and not options.is_legacy and _has_long_integers(column):
        column = column.astype(object).map(str, na_action="ignore")
    if column.dtype.kind in "iufb":
        variable = Variable(name, _convert_to_floats(column))
    else:
        variable = _read_labels(column, name, na_keys, real_keys, options)
    if not variable.levels:
        is_declared_missing = np.isin(variable.values, _parse_numbers(na_keys))
        variable = Variable(name, np.where(is_declared_missing, np.nan, variable.values))
    elif not variable.has_numeric_levels:
        return variable
    numeric = variable.to_numeric()
    if (is_too_large := np.abs(numeric.values) > _MAX_MAGNITUDE).any():
        raise DataError(
            f"Column {name!r} has infinite or huge values ({numeric.values[is_too_large][0]:g}), "
            f"in rows {format_items(column.index[is_too_large].tolist(), 3)}. "
            "Correct them or set them to NaN."
        )
    if not options.is_group:
        codes = find_numeric_codes(numeric.observed_values)
        raise_if_undeclared_codes(name, [c for c in codes if normalize_label(c) not in real_keys])
    return variable


def coerce_numbers(column: pd.Series) -> np.ndarray:
    """Convert a column of any type to floats, with NaN where a cell is not a finite number."""
    if column.dtype.kind in "iufb":
        numbers = _convert_to_floats(column)
    else:
        codes, labels = factorize_labels(column)
        numbers = np.append(_parse_numbers(map(normalize_label, labels)), np.nan)[codes]
    return np.where(np.abs(numbers) <= _MAX_MAGNITUDE, numbers, np.nan)


def factorize_labels(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Return each row's code (−1 if null) and the distinct labels, in category order if any."""
    try:
        column = _convert_arrow(column)
        if column.dtype == object and StataMissingValue in set(map(type, column.to_numpy())):
            # These objects are unhashable; their text, such as ".a", can go in na_values=.
            cells = [str(v) if isinstance(v, StataMissingValue) else v for v in column]
            column = pd.Series(cells, dtype=object)
        return pd.factorize(column, sort=isinstance(column.dtype, pd.CategoricalDtype))
    except TypeError as error:
        raise DataError(
            f"Column {column.name!r} holds lists or other objects. Put one value in each cell."
        ) from error


def _convert_arrow(column: pd.Series) -> pd.Series:
    if not isinstance(column.dtype, pd.ArrowDtype):
        return column
    return pd.Series(column.array.__arrow_array__().to_pandas(), name=column.name)


def _has_long_integers(column: pd.Series) -> bool:
    """Whether conversion to floats could merge distinct identifiers."""
    _, labels = factorize_labels(column)
    return any(pd.api.types.is_integer(v) and abs(v) >= _MAX_EXACT_INTEGER for v in labels)


def _convert_to_floats(column: pd.Series) -> np.ndarray:
    values = column.to_numpy(dtype=float, na_value=np.nan)
    if column.dtype.kind != "f" or getattr(column.dtype, "itemsize", 8) != 4:
        return values
    # Stata's single-precision 0.1 must equal the 0.1 passed in contrast= or na_values=.
    unique_values, indices = np.unique(values.astype(np.float32), return_inverse=True)
    return unique_values.astype(str).astype(float)[indices]


def _parse_numbers(keys: Iterable[str]) -> np.ndarray:
    parsed = pd.to_numeric(pd.Series(list(keys), dtype=object), errors="coerce")
    return parsed.to_numpy(dtype=float, na_value=np.nan)


def _read_labels(
    column: pd.Series, name: str, na_keys: set[str], real_keys: set[str], options: ColumnOptions
) -> Variable:
    """Read a text, object or categorical column, as numbers if every label is one.

    A key is a normalised label. ``na_keys`` and ``real_keys`` are the keys of ``read_variable``'s
    ``na_values`` and ``real_values``.
    """
    column = _convert_arrow(column)
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    codes, raw_labels = factorize_labels(column)
    raw_keys = [normalize_label(label) for label in raw_labels]
    if not options.is_legacy:
        raise_if_bytes(name, raw_labels)
        if is_categorical and not options.as_labels:
            is_categorical = not _is_labelled_measurement(column.cat.categories, na_keys)
    is_ordered = is_categorical and bool(column.cat.ordered)
    counts = np.bincount(codes[codes >= 0], minlength=len(raw_keys)).tolist()
    spellings: dict[str, Counter[str]] = {}
    for label, key, count in zip(raw_labels.tolist(), raw_keys, counts, strict=True):
        if key not in na_keys:
            spellings.setdefault(key, Counter())[str(label).strip()] += count
    keys = list(spellings) if is_categorical else sorted(spellings)

    def broadcast_to_rows(key_values: Iterable[float]) -> np.ndarray:
        value_by_key = dict(zip(keys, key_values, strict=True))
        return np.array([*(value_by_key.get(key, np.nan) for key in raw_keys), np.nan])[codes]

    # A level is displayed with its most frequent spelling.
    labels = {k: min(spellings[k], key=lambda s: (-spellings[k][s], s)) for k in keys}
    numbers = _parse_numbers(keys)
    levels: tuple[str | float, ...] = tuple(labels.values())
    has_levels = options.as_labels or (is_categorical and len(keys) <= MAX_TYPICAL_LEVELS)
    is_numeric = not np.isnan(numbers).any()
    if is_numeric and has_levels:
        is_numeric = not _has_significant_spelling(keys, numbers, options)
    elif is_numeric and not options.is_legacy:
        raise_if_equal_as_numbers(name, keys, numbers)
    if is_numeric:
        if not (keys and is_categorical and has_levels):
            return Variable(name, broadcast_to_rows(numbers))
        levels = tuple(convert_to_scalars(numbers))
    else:
        if not has_levels:
            raise_if_numbers_as_text(name, labels, numbers)
        code_keys = find_placeholder_labels(keys)
        if not options.is_legacy:
            is_nominal = (options.is_covariate or options.is_group) and not is_ordered
            code_keys |= find_nonresponse_labels(keys, is_ordered=is_ordered, is_nominal=is_nominal)
        code_keys -= real_keys
        raise_if_undeclared_codes(name, [labels[k] for k in keys if k in code_keys])
        raise_if_mixed_spellings(name, {k: v for k, v in labels.items() if k not in real_keys})
    if len(keys) > options.max_levels or (
        len(keys) > max(MAX_TYPICAL_LEVELS, sum(counts) / 2) and not options.as_labels
    ):
        raise LimitError(
            f"Column {name!r} has {len(keys):,} distinct labels, such as "
            f"{format_items(levels[:3])}; the limit is {MAX_LEVELS:,}, and half the rows. If it is "
            "an identifier, a date or free text, convert it or omit it."
        )
    return Variable(name, broadcast_to_rows(range(len(keys))), levels, is_ordered)


def _is_labelled_measurement(labels: pd.Index, na_keys: set[str]) -> bool:
    """Whether only missing codes have labels, which makes a Stata or SPSS number categorical."""
    keys = [normalize_label(label) for label in labels]
    text_keys = {
        k for k, n in zip(keys, _parse_numbers(keys), strict=True) if k != normalize_label(n)
    }
    return bool(text_keys - {""}) and text_keys <= na_keys


def _has_significant_spelling(keys: list[str], numbers: np.ndarray, options: ColumnOptions) -> bool:
    """Whether categories such as "01" or "1.10" would lose their identity as numbers."""
    if any(re.fullmatch(r"0\d+", key) for key in keys):
        return True
    if options.is_legacy:
        return False
    if options.is_group:
        return keys != [normalize_label(number) for number in numbers]
    return len(set(map(normalize_label, numbers))) < len(keys)
