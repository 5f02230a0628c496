"""Numba types for pointers and records, and LLVM code for the stubs that operate on them."""

import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, get_args, get_origin

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable, typeof_impl

from bayesmed._jit import bounds, checked_access, memory
from bayesmed._jit.records import RecordMeta, get_record

_WORD = ir.IntType(64)
_ALIGNMENT = 64


class _PointerType(types.CPointer):
    """The type of a ``Pointer``. In the bounds-checked mode its value is a handle."""

    def __init__(self, dtype: Any) -> None:
        super().__init__(dtype)
        self.name = f"bayesmed_{self.name}"


class _RecordType(types.Record):
    """The type of a ``Record``. Numba's own class rejects pointer fields."""

    def __init__(self, record_class: RecordMeta) -> None:
        self._dtype = record_class.dtype
        fields: Any = [
            (name, {"type": get_numba_type(annotation), "offset": 8 * index})
            for index, (name, annotation) in enumerate(record_class.field_types.items())
        ]
        super().__init__(fields, self._dtype.itemsize, aligned=True)
        # Error messages show the name. The default, which lists every field, remains the key.
        self._description, self.name = self.name, record_class.__name__

    @property
    def key(self) -> str:
        return self.name + self._description

    @property
    def dtype(self) -> np.dtype[np.void]:
        return self._dtype


register_model(_PointerType)(models.PointerModel)
register_model(_RecordType)(models.RecordModel)


@cache
def get_numba_type(annotation: Any) -> Any:
    """Return the type of a routine's parameter or a record's field; None if it is unsupported."""
    if get_origin(annotation) is memory.Pointer:
        (item,) = get_args(annotation)
        item_type = _RecordType(item) if isinstance(item, RecordMeta) else get_numba_type(item)
        return None if item_type is None else _PointerType(item_type)
    if isinstance(annotation, type) and issubclass(annotation, int):
        return types.int64
    return types.float64 if annotation is float else None


@typeof_impl.register(RecordMeta)
def _type_record_class(record_class: RecordMeta, context: Any) -> Any:
    return types.TypeRef(_RecordType(record_class))


def _register_overload(stub: Any, get_signature: Callable[..., Any]) -> Callable[[Any], Any]:
    """Register a code generator for ``stub``; ``get_signature`` maps argument types to its own."""
    type_callable(stub)(lambda context: get_signature)
    return lower_builtin(stub, types.VarArg(types.Any))


def _get_item_pointer(
    context: Any,
    builder: ir.IRBuilder,
    operation: str,
    address: ir.Value,
    index: Any,
    item_type: Any,
) -> Any:
    """Return an LLVM pointer to item ``index`` of the table at ``address``."""
    pointer_type = context.get_data_type(item_type).as_pointer()
    if not bounds.ENABLED:
        return builder.gep(builder.inttoptr(address, pointer_type), [index])
    word_count = item_type.size // 8 if isinstance(item_type, types.Record) else 1
    first_word = builder.mul(index, _WORD(word_count))
    address = checked_access.resolve_access(
        context, builder, operation, address, first_word, word_count
    )
    return builder.inttoptr(address, pointer_type)


def _index_pointer(
    context: Any, builder: ir.IRBuilder, operation: str, signature: Any, args: Sequence[ir.Value]
) -> ir.Value:
    index = context.cast(builder, args[1], signature.args[1], types.int64)
    if not bounds.ENABLED:
        return builder.gep(args[0], [index])
    address = builder.ptrtoint(args[0], _WORD)
    return _get_item_pointer(context, builder, operation, address, index, signature.args[0].dtype)


@lower_builtin(operator.getitem, _PointerType, types.Integer)
def _read_item(
    context: Any, builder: ir.IRBuilder, signature: Any, args: Sequence[ir.Value]
) -> ir.Value:
    item = _index_pointer(context, builder, "read", signature, args)
    # Numba represents a record by a pointer to it.
    return item if isinstance(signature.return_type, types.Record) else builder.load(item)


@lower_builtin(operator.setitem, _PointerType, types.Integer, types.Any)
def _write_item(
    context: Any, builder: ir.IRBuilder, signature: Any, args: Sequence[ir.Value]
) -> None:
    builder.store(args[2], _index_pointer(context, builder, "write", signature, args))


@type_callable(operator.getitem)
def _type_slice(context: Any) -> Any:
    def get_result_type(pointer: Any, index: Any) -> Any:
        is_slice = isinstance(index, types.SliceType) and not index.has_step
        is_numeric = isinstance(pointer, _PointerType) and isinstance(pointer.dtype, types.Number)
        return pointer if is_slice and is_numeric else None

    return get_result_type


@lower_builtin(operator.getitem, _PointerType, types.SliceType)
def _slice_pointer(
    context: Any, builder: ir.IRBuilder, signature: Any, args: Sequence[ir.Value]
) -> ir.Value:
    return builder.gep(args[0], [builder.extract_value(args[1], 0)])


@type_callable(bool)
@type_callable(operator.not_)
def _type_truth_test(context: Any) -> Any:
    return lambda value: types.boolean if isinstance(value, _PointerType) else None


@lower_builtin(operator.not_, _PointerType)
def _is_null(
    context: Any, builder: ir.IRBuilder, signature: Any, args: Sequence[ir.Value]
) -> ir.Value:
    return builder.icmp_unsigned("==", args[0], args[0].type(None))


@lower_builtin(bool, _PointerType)
def _is_not_null(
    context: Any, builder: ir.IRBuilder, signature: Any, args: Sequence[ir.Value]
) -> ir.Value:
    return builder.icmp_unsigned("!=", args[0], args[0].type(None))


@_register_overload(get_record, lambda cls, address: cls.instance_type(cls, types.int64))
def _get_record(
    context: Any, builder: ir.IRBuilder, signature: Any, args: Sequence[ir.Value]
) -> ir.Value:
    return _get_item_pointer(context, builder, "read", args[1], _WORD(0), signature.return_type)


@_register_overload(
    memory.get_float_pointer, lambda a, i: _PointerType(types.float64)(types.int64, types.int64)
)
@_register_overload(
    memory.get_integer_pointer, lambda a, i: _PointerType(types.int64)(types.int64, types.int64)
)
def _make_pointer(
    context: Any, builder: ir.IRBuilder, signature: Any, args: Sequence[ir.Value]
) -> ir.Value:
    start = builder.inttoptr(args[0], context.get_value_type(signature.return_type))
    return builder.gep(start, [args[1]])


@_register_overload(
    memory.call_routine, lambda address, args: types.void(types.int64, types.unliteral(args))
)
def _emit_call(
    context: Any, builder: ir.IRBuilder, signature: Any, args: Sequence[ir.Value]
) -> ir.Value:
    values = [builder.extract_value(args[1], i) for i in range(len(signature.args[1]))]
    function = ir.FunctionType(ir.VoidType(), [value.type for value in values])
    is_callable = ir.IntType(1)(1)
    if bounds.ENABLED:
        is_callable = checked_access.check_callee(context, builder, args[0])
    with builder.if_then(is_callable):
        builder.call(builder.inttoptr(args[0], function.as_pointer()), values)
    return context.get_dummy_value()


@_register_overload(memory.allocate_words, lambda word_count: types.int64(types.int64))
def _emit_malloc(
    context: Any, builder: ir.IRBuilder, signature: Any, args: Sequence[ir.Value]
) -> ir.Value:
    size = builder.add(builder.mul(args[0], _WORD(8)), _WORD(_ALIGNMENT))
    allocation = builder.ptrtoint(context.nrt.allocate(builder, size), _WORD)
    address = builder.and_(builder.add(allocation, _WORD(_ALIGNMENT)), _WORD(-_ALIGNMENT))
    builder.store(allocation, _get_allocation_header(builder, address))
    return checked_access.register_frame(builder, address, args[0]) if bounds.ENABLED else address


@_register_overload(memory.free_words, lambda address: types.void(types.int64))
def _emit_free(
    context: Any, builder: ir.IRBuilder, signature: Any, args: Sequence[ir.Value]
) -> ir.Value:
    start = checked_access.unregister_frame(builder, args[0]) if bounds.ENABLED else args[0]
    with builder.if_then(builder.icmp_unsigned("!=", start, _WORD(0))):
        allocation = builder.load(_get_allocation_header(builder, start))
        context.nrt.free(builder, builder.inttoptr(allocation, ir.IntType(8).as_pointer()))
    return context.get_dummy_value()


def _get_allocation_header(builder: ir.IRBuilder, address: ir.Value) -> Any:
    """Return a pointer to the word before an aligned address, which holds the unaligned one."""
    return builder.inttoptr(builder.sub(address, _WORD(8)), _WORD.as_pointer())


@_register_overload(
    memory.register_memory, lambda address, count: types.int64(types.int64, types.int64)
)
def _register_memory(
    context: Any, builder: ir.IRBuilder, signature: Any, args: Sequence[ir.Value]
) -> ir.Value:
    return checked_access.register_frame(builder, *args) if bounds.ENABLED else args[0]


@_register_overload(memory.unregister_memory, lambda address: types.void(types.int64))
def _unregister_memory(
    context: Any, builder: ir.IRBuilder, signature: Any, args: Sequence[ir.Value]
) -> ir.Value:
    if bounds.ENABLED:
        checked_access.unregister_frame(builder, args[0])
    return context.get_dummy_value()


@_register_overload(memory.has_bounds_fault, lambda: types.boolean())
def _has_bounds_fault(
    context: Any, builder: ir.IRBuilder, signature: Any, args: Sequence[ir.Value]
) -> ir.Value:
    return checked_access.load_fault_flag(builder) if bounds.ENABLED else ir.IntType(1)(0)
