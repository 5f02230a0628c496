"""Every use of ``numba.core``, which is private and may change in a minor release.

The reduced pipeline and the unoptimised library shorten compilation and do not affect run time.
``tests/_jit/test_numba_contract.py`` lists what this module assumes about Numba.
"""

import re
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import (
    caching,
    ccallback,
    cgutils,
    codegen,
    compiler,
    compiler_lock,
    compiler_machinery,
    lowering,
    registry,
    typed_passes,
    untyped_passes,
)

from bayesmed._jit import bounds
from bayesmed._jit.checked_access import check_index

COMPILER_LOCK = compiler_lock.global_compiler_lock


def compile_cfunc(
    function: Callable[..., object],
    signature: Any,
    options: Mapping[str, object],
    cache_key: str | None,
) -> Any:
    """Do what ``numba.cfunc`` does, with the reduced pipeline and a cache under ``cache_key``."""
    pipeline: Any = _Pipeline
    compiled: Any = ccallback.CFunc(
        function, (signature.args, signature.return_type), {}, dict(options), pipeline
    )
    if cache_key:
        with suppress(RuntimeError, OSError):  # no cache directory is writable
            compiled._cache = _RoutineCache(function, cache_key)
    compiled.compile()
    return compiled


def compile_helper(
    function: Callable[..., object], argument_types: tuple[Any, ...], options: Mapping[str, object]
) -> Any:
    """Lower a function to unoptimised LLVM IR, and return Numba's ``CompileResult``."""
    target = registry.cpu_target
    flags: Any = compiler.Flags()
    target.options.parse_as_flags(
        flags, {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, **options}
    )
    flags.no_compile = True
    contexts = target.typing_context, target.target_context
    library = _UnoptimizedLibrary(target.target_context.codegen(), function.__name__)
    return compiler.compile_extra(
        *contexts, function, argument_types, None, flags, {}, library, _Pipeline
    )


def emit_helper_call(context: Any, builder: ir.IRBuilder, result: Any, args: Any) -> Any:
    """Emit a call to a ``result`` of ``compile_helper``, and link its IR into the caller."""
    context.add_linking_libs(dict.fromkeys([result.library, *result.library.dependencies]))
    # Helpers raise nothing, and without a test of their status loops around them vectorise.
    return context.call_internal_no_propagate(builder, result.fndesc, result.signature, args)[1]


class _Pipeline(compiler.CompilerBase):
    """Numba's compiler without its passes for arrays, closures and literals."""

    def define_pipelines(self) -> list[compiler_machinery.PassManager]:
        manager = compiler_machinery.PassManager("loops")
        for step in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            typed_passes.NopythonTypeInference,
            typed_passes.IRLegalization,
            typed_passes.AnnotateTypes,
            _CheckedLowering if bounds.ENABLED else typed_passes.NativeLowering,
            typed_passes.NoPythonBackend,
        ):
            manager.add_pass(step)
        manager.finalize()
        return [manager]


class _UnoptimizedLibrary(codegen.CPUCodeLibrary):
    """Code that is only ever linked into a routine, and optimised there.

    Numba's own library would optimise a helper and generate its machine code, then do both again
    in every caller up the call chain.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.dependencies: list[Any] = []

    def add_linking_library(self, library: Any) -> None:
        self.dependencies.append(library)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        # One call covers a block of rows, and each inlined copy of a loop is vectorised anew.
        for function in (f for f in module.functions if not f.is_declaration):
            if b"alwaysinline" not in b" ".join(function.attributes):
                function.add_function_attribute("noinline")

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _RoutineCache(caching.FunctionCache):
    """A cache whose I/O failures cost a compilation and raise nothing."""

    def __init__(self, function: Callable[..., Any], key: str) -> None:
        super().__init__(function)
        # The key is in the file name, not in the index: Numba writes the index first, so an
        # interrupted save would pair a new index with old machine code.
        qualified_name = function.__qualname__.removesuffix(".function")  # see Routine.__reduce__
        name = re.sub(r"[<>]", "", f"{function.__module__}.{qualified_name}")
        variant = "checked" if bounds.ENABLED else "unchecked"
        self._prefix = f"{name}-{variant}-{sys.implementation.cache_tag}-"
        self._stem = self._prefix + key
        self._cache_file = caching.IndexDataCacheFile(self.cache_path, self._stem, key)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(signature, target_context)
        except Exception:  # unpickling a damaged file can raise any exception
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, result)
            for path in Path(self.cache_path).glob(f"{self._prefix}*.nb[ic]"):
                if not path.name.startswith(self._stem):
                    path.unlink()


class _CheckedLower(lowering.Lower):
    """Tracks the source line for fault messages, and checks reads of constant vectors."""

    def lower_inst(self, instruction: Any) -> Any:
        builder: Any = self.builder
        builder.source_location = f"{Path(instruction.loc.filename).name}:{instruction.loc.line}"
        return super().lower_inst(instruction)

    def lower_getitem(
        self, result_type: Any, expression: Any, value: Any, index: Any, signature: Any
    ) -> Any:
        arguments = result_type, expression, value, index, signature
        array_type, index_type = self.typeof(value.name), self.typeof(index.name)
        if not (isinstance(array_type, types.Array) and isinstance(index_type, types.Integer)):
            return super().lower_getitem(*arguments)
        # Numba's own check raises an exception, which helpers and routines do not propagate.
        context, builder = self.context, self.builder
        array = context.make_array(array_type)(context, builder, self.loadvar(value.name))
        length = builder.extract_value(array.shape, 0)
        offset = context.cast(builder, self.loadvar(index.name), index_type, types.int64)
        result = cgutils.alloca_once(builder, context.get_value_type(result_type), zfill=True)
        with builder.if_then(check_index(context, builder, "read", offset, length)):
            builder.store(super().lower_getitem(*arguments), result)
        return builder.load(result)


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _CheckedLowering(typed_passes.NativeLowering):
    """Replaces Numba's lowering pass in the bounds-checked mode."""

    _name = "bayesmed_checked_lowering"

    @property
    def lowering_class(self) -> Any:
        return _CheckedLower
