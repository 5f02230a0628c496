"""Decorators that mark functions for compilation. Numba is imported on the first use of one."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from bayesmed._jit import bounds
from bayesmed._jit.source_hash import hash_sources

_PENDING_HELPERS: deque[tuple[Callable[..., object], bool]] = deque()


@dataclass(unsafe_hash=True)
class Routine:
    """A function that Python calls without the GIL, and compiled code calls by its address.

    It is compiled on first use. A call by address keeps the callee out of the caller's
    compilation, so a model compiles only the routines that it uses. The package's routines are
    cached on disk; any other is compiled once in each process.

    Parameters
    ----------
    function : callable
        Each parameter is annotated ``int``, ``float``, ``Floats``, ``Integers`` or ``Pointer[R]``
        for a record class ``R``. It returns None, ``int`` or ``float``.
    """

    function: Callable[..., object]

    def __post_init__(self) -> None:
        # Hashed now: by the first use, the files may differ from the loaded modules.
        self.source_hash = hash_sources(self.function)

    @cached_property
    def compiled(self) -> Any:
        """The ``numba.cfunc`` object."""
        from bayesmed._jit.compiler import compile_routine

        return compile_routine(self.function, self.source_hash, _PENDING_HELPERS)

    @property
    def address(self) -> int:
        return self.compiled.address

    def __call__(self, *arguments: object) -> None:
        self.compiled.ctypes(*arguments)
        bounds.raise_if_out_of_bounds()

    def __reduce__(self) -> tuple[Any, ...]:
        function = self.function
        if function.__globals__.get(function.__qualname__) is self:
            # As a decorator, this object has taken the name by which pickle finds the function.
            function.__qualname__ += ".function"
        return Routine, (function,)


class _Registration:
    """Queues a helper for the compiler, and does so again in a process that unpickles it."""

    def __init__(self, function: Callable[..., object], is_inline: bool) -> None:
        self._arguments = function, is_inline
        _PENDING_HELPERS.append(self._arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Registration, self._arguments


def helper[F: Callable[..., object]](function: F) -> F:
    """Make a function callable from routines and from other helpers."""
    vars(function)["_registration"] = _Registration(function, is_inline=False)
    return function


def inline[F: Callable[..., object]](function: F) -> F:
    """Make a helper that is inlined into vectorised loops, and whose sums are never reordered."""
    vars(function)["_registration"] = _Registration(function, is_inline=True)
    return function
