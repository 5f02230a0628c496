"""A data frame as Arrow IPC bytes."""

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

# The results of `infer_dtype` for which Arrow has a type.
_ARROW_TYPES = ("string", "integer", "floating", "mixed-integer-float", "boolean", "date", "empty")


def serialize_frame(frame: pd.DataFrame) -> np.ndarray:
    """Return a ``uint8`` array that preserves the index and every dtype that Arrow supports."""
    converted = pd.DataFrame(
        {str(name): _coerce_dtype(column.reset_index(drop=True)) for name, column in frame.items()}
    )
    levels = [_coerce_dtype(frame.index.get_level_values(i)) for i in range(frame.index.nlevels)]
    converted.index = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0]
    # pa.ipc.serialize_pandas rejects the chunked columns that pd.concat creates.
    table, sink = pa.Table.from_pandas(converted).combine_chunks(), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return np.frombuffer(sink.getvalue(), dtype=np.uint8)


def deserialize_frame(buffer: np.ndarray) -> pd.DataFrame:
    """Invert ``serialize_frame``."""
    return pa.ipc.deserialize_pandas(buffer.tobytes())


def _coerce_dtype(values: pd.Series | pd.Index) -> pd.Series | pd.Index:
    """Make sparse values dense, and convert mixed types and ``pd.cut`` intervals to strings."""
    if isinstance(values.dtype, pd.SparseDtype):
        return values.astype(values.dtype.subtype)
    if isinstance(values.dtype, pd.CategoricalDtype):
        is_supported = infer_dtype(values.dtype.categories) in _ARROW_TYPES
    else:
        is_supported = values.dtype != object or infer_dtype(values) in _ARROW_TYPES
    return values if is_supported else values.map(str, na_action="ignore")
