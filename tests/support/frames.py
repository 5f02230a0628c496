"""Encodings of the trial in ``tests.support.trial`` that must all produce the same model."""

import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from tests.support.trial import label_binary_values


def _make_round_trip(writer_name, read):
    def round_trip(frame):
        file = io.BytesIO()
        getattr(frame, writer_name)(file)
        file.seek(0)
        return read(file)

    return round_trip


def label_binary_columns(d):
    return d.assign(
        t=label_binary_values(d.t), m=label_binary_values(d.m), y=label_binary_values(d.y)
    )


FRAME_ENCODINGS = {
    "nullable": lambda d: d.convert_dtypes(),
    "arrow": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "arrow labels": lambda d: label_binary_columns(d).convert_dtypes(dtype_backend="pyarrow"),
    "object with None": lambda d: d.astype(object).where(d.notna(), None),
    "object with NA": lambda d: d.astype(object).where(d.notna(), pd.NA),
    "string": lambda d: d.astype("string"),
    "blank strings": lambda d: d.astype("string").fillna(" "),
    "boolean": lambda d: d.astype({"t": bool, "m": "boolean", "y": "boolean"}),
    "object bool": lambda d: d.assign(y=label_binary_values(d.y, False, True)),
    "true and false": lambda d: d.assign(t=label_binary_values(d.t, "FALSE", "TRUE")),
    "yes and no": label_binary_columns,
    "categorical": lambda d: d.astype("category"),
    "categorical text": lambda d: d.astype("string").astype("category"),
    "reversed and unused levels": lambda d: d.assign(
        y=pd.Categorical(label_binary_values(d.y), ["Yes", "Maybe", "No"], ordered=True)
    ),
    "case and padding": lambda d: d.assign(
        y=label_binary_values(d.y).where(d.x < 1, label_binary_values(d.y, "no ", " YES")),
        g=d.g.where(d.x < 1, d.g.str.upper() + "\xa0"),
    ),
    "small types": lambda d: d.astype({"t": "uint8", "x": "float32", "m": "float16"}),
    "sparse": lambda d: d.astype({"m": "Sparse[float]"}),
    "decimals": lambda d: d.assign(x=[Decimal(str(x)) for x in d.x]),
    "duplicate index": lambda d: d.set_axis([7] * len(d)),
    "MultiIndex": lambda d: d.set_index(["site", "person"]),
    "index named as a column": lambda d: d.set_index("t", drop=False),
    "mixed index": lambda d: d.set_axis(pd.MultiIndex.from_arrays([[1, "a"] * (len(d) // 2), d.w])),
    "dated index": lambda d: d.set_axis(pd.date_range("2020", periods=len(d), tz="UTC")),
    "empty rows": lambda d: d.reindex(np.arange(-2, len(d) + 2)),
    "padded names": lambda d: d.rename(columns={"t": "\ufefft", "x": " x\n"}),
    "unsupported unused columns": lambda d: d.assign(w=[[1]] * len(d)).rename(
        columns={"z": 3, "k": 3}
    ),
    "polars": pl.from_pandas,
    "polars types": lambda d: pl.from_pandas(d).cast(
        {"y": pl.Boolean, "m": pl.Int8, "g": pl.Enum(["east", "north", "south", "west"])}
    ),
    "arrow table": pa.Table.from_pandas,
    "stata": _make_round_trip("to_stata", pd.read_stata),
    "stata labels": lambda d: _make_round_trip("to_stata", pd.read_stata)(
        label_binary_columns(d).astype({"t": "category", "y": "category"})
    ),
    "excel": lambda d: _make_round_trip("to_excel", pd.read_excel)(label_binary_columns(d)),
}
