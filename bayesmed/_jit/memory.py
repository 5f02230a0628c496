"""Pointers, allocation and indirect calls for compiled code.

The functions are typed stubs, which ``intrinsics.py`` implements. An *address* is an ``int`` in
bytes, and a *word* has 8 bytes.
"""

from typing import Any, Protocol, Self, overload

_COMPILED_ONLY = "This function can be called only from a Routine or a helper."


class Pointer[T](Protocol):
    """A pointer to floats, integers or records. It is false if it is null.

    ``pointer[start:]`` is a pointer to item ``start``, like a view of a NumPy vector. A pointer has
    no length, so a negative index does not wrap around and a slice's stop is ignored. Outside
    compiled code, its value is an address from an ``Arena``.
    """

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __setitem__(self, index: int, value: T) -> None: ...


Floats = Pointer[float]
Integers = Pointer[int]
NULL: Any = 0  # the default of an optional pointer field


def get_float_pointer(address: int, index: int) -> Floats:
    """Return a pointer to item ``index`` of the float64 array at ``address``."""
    raise NotImplementedError(_COMPILED_ONLY)


def get_integer_pointer(address: int, index: int) -> Integers:
    """Return a pointer to item ``index`` of the int64 array at ``address``."""
    raise NotImplementedError(_COMPILED_ONLY)


def call_routine(address: int, arguments: tuple[object, ...]) -> None:
    """Call the routine at ``address``. The types of ``arguments`` are not checked."""
    raise NotImplementedError(_COMPILED_ONLY)


def allocate_words(word_count: int) -> int:
    """Return the address of uninitialised, cache-aligned words. Pair with ``free``."""
    raise NotImplementedError(_COMPILED_ONLY)


def free_words(address: int) -> None:
    """Free memory from ``allocate``."""
    raise NotImplementedError(_COMPILED_ONLY)


def register_memory(raw_address: int, word_count: int) -> int:
    """Return a usable address for words that another library owns."""
    raise NotImplementedError(_COMPILED_ONLY)


def unregister_memory(address: int) -> None:
    """Invalidate an address from ``register_memory``."""
    raise NotImplementedError(_COMPILED_ONLY)


def has_bounds_fault() -> bool:
    """Return whether the bounds-checked mode has recorded a fault that Python has not raised."""
    raise NotImplementedError(_COMPILED_ONLY)
