"""Records: C structs that Python fills and compiled code reads.

A model reaches the kernels as tables of records, so one compilation serves every model. Tables
refer to each other by address, which is also all that nutpie can pass to a log density.
"""

from dataclasses import dataclass
from inspect import get_annotations
from typing import dataclass_transform

import numpy as np


@dataclass_transform(kw_only_default=True)
class RecordMeta(type):
    """Makes each record class a keyword-only dataclass, and derives its memory layout."""

    field_types: dict[str, object]
    dtype: np.dtype[np.void]

    def __init__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, object]) -> None:
        super().__init__(name, bases, namespace)
        cls.field_types = get_annotations(cls, eval_str=True)
        if cls.field_types:
            dataclass(kw_only=True, eq=False, repr=False)(cls)  # type: ignore[arg-type]
            formats = [(n, "f8" if t is float else "i8") for n, t in cls.field_types.items()]
            cls.dtype = np.dtype(formats, align=True)


class Record(metaclass=RecordMeta):
    """The base class of records.

    Each field occupies one word, and is annotated ``float``, ``int``, ``bool``, an ``IntEnum`` or
    a ``Pointer``. ``Arena.store_records`` writes instances to memory.
    """


def get_record[R: Record](record_class: type[R], address: int) -> R:
    """Return the record at ``address``. This is a stub, which ``intrinsics.py`` implements."""
    raise NotImplementedError("get_record can be called only from a Routine or a helper.")
