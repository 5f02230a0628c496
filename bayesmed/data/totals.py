"""Detect a spreadsheet's totals rows, which would otherwise be fitted as observations."""

import re
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pandas as pd

from bayesmed._utils.messages import format_items
from bayesmed.data.columns import coerce_numbers
from bayesmed.data.frame import find_column_index
from bayesmed.data.names import normalize_label
from bayesmed.errors import DataError

_FOOTER_LABEL = re.compile(
    r"((grand |sub-?)?total[se]?|sum|summe|gesamt|somme|totaal|mean|average|avg|median):?"
)
_SUBTOTAL_LABEL = re.compile(r".*\b(sub)?totals?\b.*")
_FOOTER_ROW_COUNT = 5
_MAX_OUTLIER_COUNT = 100
_MIN_SUMMAND_COUNT = 10
# A spreadsheet exports the displayed digits, but sums the unrounded values.
_SUM_TOLERANCE = 1e-3


def validate_no_totals(frame: pd.DataFrame, real_values: Mapping[str, Iterable[object]]) -> None:
    """Raise if a row summarises the others. ``real_values`` has a key for each model column."""
    raw_columns = {name: frame.iloc[:, find_column_index(frame, name)] for name in real_values}
    columns = {name: coerce_numbers(column) for name, column in raw_columns.items()}
    nonempty_rows = np.flatnonzero(np.any([c.notna() for c in raw_columns.values()], axis=0))

    def get_cells(row: int) -> Mapping[str, float | str]:
        """Return the row's numbers, largest first, or its text if it has no number."""
        numbers = {n: float(v[row]) for n, v in columns.items() if not np.isnan(v[row])}
        text = {n: str(c.iloc[row]) for n, c in raw_columns.items() if pd.notna(c.iloc[row])}
        return dict(sorted(numbers.items(), key=lambda item: -abs(item[1]))) or text

    evidence = {
        row: reason
        for row, reason in _find_totals(frame, columns, nonempty_rows)
        if not any(
            normalize_label(value) in map(normalize_label, real_values[name])
            for name, value in get_cells(row).items()
        )
    }
    if not evidence:
        return
    rows = sorted(evidence)
    name, value = next(iter(get_cells(rows[0]).items()))
    example = f", as in data.drop(index={frame.index[rows].tolist()})"
    raise DataError(
        f"data seems to have a totals row at row index {format_items(rows)}: {evidence[rows[0]]}. "
        f"Remove it{example if frame.index.is_unique else ''}. If it is an observation, pass "
        f"real_values={{{name!r}: [{value!r}]}}."
    )


def _find_totals(
    frame: pd.DataFrame, columns: Mapping[str, np.ndarray], nonempty_rows: np.ndarray
) -> Iterator[tuple[int, str]]:
    """Yield the index of each totals row, with the evidence for it.

    Parameters
    ----------
    frame : DataFrame
        All columns and index levels are searched for labels such as "Total".
    columns : mapping of ndarray of shape (rows,)
        The numeric values of the model's columns.
    nonempty_rows : ndarray of int
    """
    if len(nonempty_rows) <= _MIN_SUMMAND_COUNT:
        return
    boundary_rows = {int(nonempty_rows[0]), *nonempty_rows[-_FOOTER_ROW_COUNT:].tolist()}
    outliers = {name: _find_outliers(values) for name, values in columns.items()}
    sums = {name: np.nansum(values) for name, values in columns.items()}
    for row in boundary_rows.union(*outliers.values()):
        cells = {name: v[row] for name, v in columns.items() if np.nan_to_num(v[row])}
        sum_columns = [
            n for n, c in cells.items() if abs(sums[n] - 2 * c) <= _SUM_TOLERANCE * abs(c)
        ]
        outlier_columns = [name for name in cells if row in outliers[name]]
        outlier_sum_count = len(set(sum_columns) & set(outlier_columns))
        # One match can be a coincidence, unless the row is the first or in the footer.
        if outlier_sum_count >= 2 or (
            row in boundary_rows and (outlier_sum_count or len(sum_columns) == len(cells) >= 2)
        ):
            yield row, f"it holds the sum of the other rows in {format_items(sum_columns)}"
            continue
        for column, label in _get_text_cells(frame, row):
            is_footer = row in boundary_rows and _FOOTER_LABEL.fullmatch(normalize_label(label))
            if not (
                is_footer or (outlier_columns and _SUBTOTAL_LABEL.fullmatch(normalize_label(label)))
            ):
                continue
            # "Total" may be a category, such as a type of surgery; ordinary rows then have it too.
            labelled_rows = {i for i, cell in enumerate(column) if str(cell) == label}
            if (is_footer and len(labelled_rows) == 1) or any(
                labelled_rows <= outliers[name] for name in outlier_columns
            ):
                yield row, f"it is labelled {label!r}"


def _find_outliers(values: np.ndarray) -> set[int]:
    """Return the indices of the few values over twice the magnitude of all remaining values."""
    magnitudes = np.abs(np.nan_to_num(values))
    count = min(_MAX_OUTLIER_COUNT, int(np.count_nonzero(magnitudes)) - _MIN_SUMMAND_COUNT)
    if count < 1:
        return set()
    largest = np.sort(np.partition(magnitudes, -count - 1)[-count - 1 :])
    thresholds = largest[1:][largest[1:] > 2 * largest[:-1]]
    return set(np.flatnonzero(magnitudes >= thresholds[0]).tolist()) if len(thresholds) else set()


def _get_text_cells(frame: pd.DataFrame, row: int) -> Iterator[tuple[pd.Series | pd.Index, str]]:
    """Yield each column or index level that holds text at index ``row``, with that text."""
    levels = map(frame.index.get_level_values, range(frame.index.nlevels))
    for column in (*levels, *(column for _, column in frame.items())):
        is_text = pd.api.types.is_string_dtype(column.dtype) or column.dtype == "category"
        if is_text and isinstance(cell := column.array[row], str):
            yield column, cell
