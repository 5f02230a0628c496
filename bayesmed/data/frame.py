"""Convert a user's data frame to pandas, and look up its columns."""

import re
from contextlib import suppress
from enum import IntEnum
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmed._utils.messages import suggest_choices
from bayesmed.data.names import normalize_name
from bayesmed.errors import DataError, LimitError

if TYPE_CHECKING:
    import narwhals

MAX_ROWS = 10_000_000
# pandas.read_sas reads an XPORT file's 0 as the smallest positive IBM float, 5.4e-79.
_XPORT_ZERO = 16.0**-65


class InputRules(IntEnum):
    """The version of the rules that validate and code a frame. Saved files store the number."""

    LEGACY = 1  # bayesmed 0.2.0
    CURRENT = 2


def to_pandas(data: Any, input_rules: InputRules = InputRules.CURRENT) -> pd.DataFrame:
    """Copy any eager data frame to pandas."""
    if not isinstance(data, pd.DataFrame):
        import narwhals

        wrapped = narwhals.from_native(data, eager_only=True, pass_through=True)
        if not isinstance(wrapped, narwhals.DataFrame):
            raise DataError(
                f"data is a {type(data).__name__}, not a data frame. Pass a pandas or polars "
                "DataFrame; read a file with pandas.read_csv, and collect a lazy frame."
            )
        data = _convert_frame(wrapped)
    if len(data) > MAX_ROWS:
        raise LimitError(f"data has {len(data):,} rows; the limit is {MAX_ROWS:,}. Take a sample.")
    if data.empty:
        raise DataError("data has no rows or no columns.")
    frame = data.copy()
    if input_rules != InputRules.LEGACY:
        _restore_xport_zeros(frame)
    return frame


def _convert_frame(frame: "narwhals.DataFrame") -> pd.DataFrame:
    """Convert a narwhals frame. A column that Arrow cannot convert becomes Python objects."""
    from pyarrow import ArrowException

    with suppress(ArrowException):
        return frame.to_pandas()
    columns = {}
    for name in frame.columns:
        try:
            columns[name] = frame[name].to_pandas()
        except ArrowException:
            columns[name] = pd.Series(frame[name].to_list(), dtype=object)
    return pd.DataFrame(columns)


def _restore_xport_zeros(frame: pd.DataFrame) -> None:
    """Correct every column in place, since a contrast function may read any of them."""
    for index, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pd.CategoricalDtype):
            if _XPORT_ZERO in dtype.categories.tolist() and 0 not in dtype.categories:
                column = frame.iloc[:, index]
                frame.isetitem(index, column.cat.rename_categories({_XPORT_ZERO: 0.0}))
        elif dtype.kind == "f":
            column = frame.iloc[:, index]
            if (is_zero := column.to_numpy(dtype=float, na_value=np.nan) == _XPORT_ZERO).any():
                frame.isetitem(index, column.mask(is_zero, 0.0))


def find_column_index(frame: pd.DataFrame, name: str) -> int:
    """Return the index of column ``name``; raise ``DataError`` unless it occurs exactly once."""
    names = [normalize_name(column) for column in frame.columns]
    if names.count(name) == 1:
        return names.index(name)
    if name in names:
        raise DataError(f"The data have {names.count(name)} columns named {name!r}. Rename one.")
    raise DataError(f"Column {name!r} is not in the data. {_diagnose_absent_column(frame, name)}")


def _diagnose_absent_column(frame: pd.DataFrame, name: str) -> str:
    """Return the probable cause and its remedy."""
    if name in frame.index.names:
        return "It is the index: call data.reset_index()."
    if frame.columns.nlevels > 1:
        return "The header has several rows: use one name for each column."
    header = [str(column) for column in frame.columns]
    cells = [str(cell) for cell in frame.head(20).reset_index(allow_duplicates=True).values.flat]
    if name in map(normalize_name, cells):
        return (
            "The name appears among the values, so the header row was misread: read the file "
            "again with header= or skiprows=."
        )
    for separator, text in product(";\t,|", header + cells):
        if name in (normalize_name(part).strip('"') for part in text.split(separator)):
            return (
                f"It is part of {text!r}, so the separator was misread: read the file again with "
                f"sep={separator!r}{'' if text in header else ' and skiprows='}."
            )
    names, cause = list(map(normalize_name, header)), ""
    if sum(bool(re.fullmatch(r"Unnamed:.*|[-\d.,]+", n)) for n in names) > len(names) / 2:
        cause = "The names look like a misread header row: check header= and skiprows=. "
    elif len(names) == 1:
        cause = "The data have one column: for a workbook, check sheet_name=. "
    return cause + suggest_choices(name, names)
