"""Compile routines, and register the helpers that they call."""

import ctypes
import gc
import inspect
from collections import deque
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable

from bayesmed._jit import intrinsics, numba_internals
from bayesmed._jit.memory import Floats, Integers
from bayesmed._jit.source_hash import hash_compiler

# Infinities and NaNs keep their meaning; sums may be reordered so that they vectorise.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz", "arcp"}}
_INLINE_OPTIONS = _OPTIONS | {"forceinline": True, "fastmath": {"contract"}}
_C_TYPES = {types.void: None, types.int64: ctypes.c_int64, types.float64: ctypes.c_double}
# A function that cloudpickle has copied lacks the globals that only its annotations use.
_POINTER_ALIASES = {"Floats": Floats, "Integers": Integers}
# This module is imported late, so its files may be newer than a routine's source hash.
_COMPILER_HASH = hash_compiler()


def compile_routine(
    function: Callable[..., object],
    source_hash: str | None,
    pending_helpers: deque[tuple[Callable[..., object], bool]],
) -> Any:
    """Return ``function`` as a ``numba.cfunc`` object, the same one in every call and thread.

    Parameters
    ----------
    source_hash : str or None
        The key of the on-disk cache; None bypasses the cache.
    pending_helpers : deque of (function, is_inline)
        Helpers to register first. The queue is emptied.
    """
    with numba_internals.COMPILER_LOCK:
        while pending_helpers:
            _register_helper(*pending_helpers.popleft())
        return _compile_once(function, _read_signature(function), source_hash)


@cache
def _compile_once(function: Callable[..., object], signature: Any, source_hash: str | None) -> Any:
    cache_key = source_hash and source_hash + _COMPILER_HASH
    # Numba creates millions of objects, and garbage collection would take a tenth of its time.
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        compiled = numba_internals.compile_cfunc(function, signature, _OPTIONS, cache_key)
    finally:
        if was_enabled:
            gc.enable()
    # Numba's own prototype would reject an integer address for a pointer parameter.
    c_types = [_C_TYPES.get(t, ctypes.c_void_p) for t in (signature.return_type, *signature.args)]
    compiled.ctypes = ctypes.CFUNCTYPE(*c_types)(compiled.address)  # type: ignore[arg-type]
    return compiled


def _read_signature(function: Callable[..., object]) -> Any:
    """Return the Numba signature that a function's annotations describe."""
    signature = inspect.signature(function, locals=_POINTER_ALIASES, eval_str=True)

    def convert_annotation(name: str, annotation: object) -> Any:
        if (numba_type := intrinsics.get_numba_type(annotation)) is None:
            raise TypeError(
                f"Annotate {name} of the routine {function.__name__} with int, float, Floats, "
                f"Integers or a Pointer to a Record; got {annotation!r}."
            )
        return numba_type

    result = signature.return_annotation
    is_void = result in (None, signature.empty)
    return (types.void if is_void else convert_annotation("the result", result))(
        *[convert_annotation(name, p.annotation) for name, p in signature.parameters.items()]
    )


def _register_helper(function: Callable[..., object], is_inline: bool) -> None:
    """Define typing and code generation for calls of ``function``."""

    @cache
    def compile_for(*argument_types: Any) -> Any:
        options = _INLINE_OPTIONS if is_inline else _OPTIONS
        return numba_internals.compile_helper(function, argument_types, options)

    @type_callable(function)
    def type_call(context: Any) -> Any:
        return wraps(function)(lambda *args: compile_for(*map(types.unliteral, args)).signature)

    @lower_builtin(function, types.VarArg(types.Any))
    def lower_call(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        return numba_internals.emit_helper_call(
            context, builder, compile_for(*signature.args), args
        )
