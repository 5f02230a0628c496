"""Finished replicates on disk, and the digests of the inputs that identify them."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesmed._utils.atomic import write_atomically
from bayesmed._utils.hashing import compute_digest
from bayesmed.api.model import Model
from bayesmed.priors.parsing import is_distribution
from bayesmed.storage.encoding import encode_value
from bayesmed.storage.model_config import encode_model_config

_DIGEST_LENGTH = 20


def write_replicate(table: pd.DataFrame, path: Path) -> None:
    """Write a Parquet file whose metadata holds the checksum of its contents."""
    stored = table.copy()
    stored.attrs["checksum"] = _compute_checksum(table)
    write_atomically(path, stored.to_parquet(), create_parents=True)


def read_replicate(path: Path) -> pd.DataFrame | None:
    """Return the stored replicate, or None if its file is absent or corrupt."""
    try:
        table = pd.read_parquet(path)
        return table if table.attrs.pop("checksum") == _compute_checksum(table) else None
    except (OSError, ValueError, LookupError, TypeError, pa.ArrowException):
        return None


def _compute_checksum(table: pd.DataFrame) -> str:
    # CSV text is unaffected by the dtype conversions of a Parquet round trip.
    return compute_digest([table.to_csv(index=False)])


def hash_inputs(inputs: Mapping[str, object]) -> str:
    """Hash a study's inputs. All functions hash equally; see ``hash_function_results``."""
    return compute_digest(_serialize_value(inputs))[:_DIGEST_LENGTH]


def hash_function_results(
    functions: Sequence[Callable[[pd.DataFrame], object]], frames: Sequence[pd.DataFrame]
) -> str:
    """Hash each function's result on each frame, which reflects any state that it reads."""
    results = []
    for function in functions:
        for frame in frames:
            try:
                results.append(function(frame.copy()))
            except Exception as error:  # the replicate records it as a failure
                results.append(repr(error))
    return hash_inputs({"results": results})


def _serialize_value(value: object) -> Iterator[str | np.ndarray]:
    if isinstance(value, Model):
        # `model=` and contrast functions can read any column, so the whole frame is hashed.
        regimes = [regime.values for regime in value.spec.contrast]
        parts = [
            json.dumps(encode_model_config(value._built)),
            value._built.is_restored,
            value.data,
            regimes,
        ]
        yield from _serialize_value(parts)
    elif isinstance(value, pd.DataFrame):
        yield from _serialize_value(list(value.items()))
    elif isinstance(value, pd.Series):
        if isinstance(value.dtype, pd.CategoricalDtype):  # its order sets the reference level
            yield repr((value.cat.categories.tolist(), value.cat.ordered))
        yield from _serialize_value([str(value.dtype), value.to_numpy()])
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype}{value.shape}"
        yield repr(value.tolist()) if value.dtype == object else value
    elif isinstance(value, Mapping | list | tuple):
        yield "["
        for entry in value.items() if isinstance(value, Mapping) else value:
            yield from _serialize_value(entry)
        yield "]"
    elif hasattr(value, "to_pandas"):  # the repr of a polars object omits most rows
        yield from _serialize_value(value.to_pandas())
    else:
        is_function = callable(value) and not is_distribution(value)
        yield "function," if is_function else f"{json.dumps(encode_value(value))},"
