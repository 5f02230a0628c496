"""Normalise arguments that take one name or several."""

from collections.abc import Mapping
from typing import Any


def to_name_tuple(names: Any) -> tuple[str, ...]:
    """Convert one name, a collection of names or None to a tuple."""
    if names is None:
        return ()
    return tuple(names) if isinstance(names, list | tuple | Mapping) else (names,)
