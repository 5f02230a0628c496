"""Addresses of NumPy arrays, which own the memory that they point to.

This is the only module that takes an array's address for a kernel.
"""

from collections.abc import Callable, Sequence
from threading import Lock
from typing import Any, NoReturn, Self, SupportsIndex, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from bayesmed._jit import bounds
from bayesmed._jit.memory import NULL, Floats, Integers, Pointer
from bayesmed._jit.records import Record


class _Address(int):
    """An address that keeps its ``owner`` alive, and cannot be pickled or copied."""

    owner: object

    def __new__(cls, value: int, owner: object) -> Self:
        address = super().__new__(cls, value)
        address.owner = owner
        return address

    def __reduce_ex__(self, protocol: SupportsIndex) -> NoReturn:
        raise TypeError("An address is valid in one process only. Store it with cached_tables.")


def _take_address(array: np.ndarray) -> tuple[int, object]:
    """Return the address of a contiguous array, and the object that keeps it valid."""
    if not bounds.ENABLED:
        return array.ctypes.data, array
    region = bounds.Regions(bounds.ARRAY, array.ctypes.data, array.nbytes // 8)
    return region.handle, (array, region)


def get_address(
    name: str, array: np.ndarray | None, shape: tuple[int, ...], *, writable: bool = False
) -> Any:
    """Validate the float64 argument ``name`` of a routine and return its address; null for None.

    The result serves both as an ``int`` and as ``Floats``.
    """
    if array is None:
        return NULL
    if array.dtype != np.float64:
        raise TypeError(f"{name} has dtype={array.dtype}; the kernel requires float64.")
    if array.shape != shape:
        raise ValueError(f"{name} has shape={array.shape}; the kernel requires {shape}.")
    flags = array.flags
    if not (flags.c_contiguous and flags.aligned):
        raise ValueError(f"{name} must be C-contiguous and aligned; it has {array.strides=}.")
    if writable and not flags.writeable:
        raise ValueError(f"{name} is read-only; the kernel writes to it.")
    return _Address(*_take_address(array))


class Arena:
    """Owns the arrays whose addresses are written into records. Each address owns the arena."""

    def __init__(self) -> None:
        self._owned: list[object] = []

    def store_floats(self, values: ArrayLike) -> Floats:
        """Return the address of ``values`` as a contiguous float64 array."""
        return self._store_array(values, np.float64)

    def store_integers(self, values: ArrayLike) -> Integers:
        """Return the address of ``values`` as a contiguous int64 array."""
        return self._store_array(values, np.int64)

    def store_records[R: Record](self, records: Sequence[R]) -> Pointer[R]:
        """Return the address of a table of records of one class; null if there are none."""
        if not records:
            return NULL
        rows = [tuple(vars(record).values()) for record in records]
        return self._store_rows(rows, type(records[0]).dtype)

    def store_record(self, record: Record) -> int:
        """Return the address of one record, for ``get_record``."""
        return cast(int, self.store_records([record]))

    def store_table(self, table: np.ndarray) -> Any:
        """Return the address of a structured array that has the ``dtype`` of a record class."""
        return self._store_array(table, table.dtype)

    def _store_rows(self, rows: list[tuple[object, ...]], dtype: DTypeLike) -> Any:
        self._owned += [
            value
            for row in rows
            for value in row
            if type(value) is _Address and value.owner is not self
        ]
        return self._store_array(rows, dtype)

    def _store_array(self, values: Any, dtype: DTypeLike) -> Any:
        address, owner = _take_address(np.ascontiguousarray(values, dtype=dtype))
        self._owned.append(owner)
        return _Address(address, self)

    def declare_buffers(self, offset: int, size: int, count: int = 1) -> int:
        """Declare ``count`` adjacent scratch buffers of ``size`` words, starting at ``offset``.

        Returns the offset to store in a record, to be added to an address from ``allocate``.
        """
        if not bounds.ENABLED:
            return offset
        regions = bounds.Regions(bounds.BUFFER, 8 * offset, size, count)
        self._owned.append(regions)
        return regions.handle // 8

    @staticmethod
    def get_buffer_stride(size: int) -> int:
        """Return the difference between the offsets of adjacent buffers of ``size`` words."""
        return (1 << bounds.OFFSET_BITS) // 8 if bounds.ENABLED else size

    def __reduce_ex__(self, protocol: SupportsIndex) -> NoReturn:
        raise TypeError("An Arena is valid in one process only. Store it with cached_tables.")


class _TableCache:
    """One lazily built value. Pickling and deep copying produce an empty cache."""

    def __init__(self) -> None:
        self.lock = Lock()
        self.value: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _TableCache, ()


class cached_tables[T]:
    """A thread-safe ``cached_property`` for addresses, which a copy of the instance rebuilds."""

    def __init__(self, build: Callable[[Any], T]) -> None:
        self._build, self._key, self.__doc__ = build, f"_{build.__name__}_cache", build.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        attributes = vars(instance)
        cache = attributes.get(self._key) or attributes.setdefault(self._key, _TableCache())
        with cache.lock:
            if cache.value is None:
                cache.value = self._build(instance)
            return cache.value
