"""Code generation for the bounds-checked mode; ``bounds.py`` describes its handles and tables."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from llvmlite import binding, ir

from bayesmed._jit import bounds
from bayesmed._jit.bounds import FRAME_BITS, KIND, OFFSET_BITS, REGION_BITS, START, WORD_COUNT

_WORD = ir.IntType(64)

# Cached machine code refers to the tables by symbol, since their addresses differ by process.
for _name, _table in bounds.TABLES.items():
    binding.add_symbol(f"bayesmed_{_name}", _table.ctypes.data)


def _get_entry(
    builder: ir.IRBuilder, table: str, row: ir.Value | None = None, column: int = 0
) -> ir.Value:
    """Return a pointer to an entry of ``bounds.TABLES[table]``."""
    name, row_type = f"bayesmed_{table}", ir.ArrayType(_WORD, bounds.TABLES[table].shape[1])
    symbol = builder.module.globals.get(name) or ir.GlobalVariable(
        builder.module, ir.ArrayType(row_type, 0), name
    )
    return builder.gep(symbol, [_WORD(0), row or _WORD(0), _WORD(column)])


def _define_subroutine(return_type: ir.Type, *attributes: str) -> Callable[[Any], Any]:
    """Emit ``generate(builder, *words)`` once for each module, and call it at each use."""

    def wrap_generator(generate: Any) -> Any:
        @wraps(generate)
        def emit_call(builder: ir.IRBuilder, *words: ir.Value) -> Any:
            signature = ir.FunctionType(return_type, [_WORD] * len(words))
            if (function := builder.module.globals.get(generate.__name__)) is None:
                function = ir.Function(builder.module, signature, generate.__name__)
                function.linkage = "internal"
                # `add` rejects attributes that LLVM supports but llvmlite does not list.
                function.attributes.update(("noinline", "nounwind", *attributes))
                generate(ir.IRBuilder(function.append_basic_block()), *function.args)
            return builder.call(function, words)

        return emit_call

    return wrap_generator


def _extract_field(builder: ir.IRBuilder, handle: ir.Value, shift: int, bit_count: int) -> ir.Value:
    biased = builder.add(handle, _WORD(1 << (OFFSET_BITS - 1)))  # the offset is signed
    return builder.and_(builder.lshr(biased, _WORD(shift)), _WORD((1 << bit_count) - 1))


# A live handle's rows are constant. Declaring the lookup pure lets LLVM hoist it out of loops.
@_define_subroutine(ir.ArrayType(_WORD, 3), "readnone", "speculatable")
def _resolve_handle(builder: ir.IRBuilder, handle: ir.Value) -> None:
    """Return the start address of a handle's array, its index in it, and the array's length."""
    region = _extract_field(builder, handle, OFFSET_BITS, REGION_BITS)
    frame = _extract_field(builder, handle, OFFSET_BITS + REGION_BITS, FRAME_BITS)
    start, length, kind = (
        builder.load(_get_entry(builder, "regions", region, c)) for c in (START, WORD_COUNT, KIND)
    )
    frame_start, frame_length = (
        builder.load(_get_entry(builder, "frames", frame, c)) for c in (START, WORD_COUNT)
    )
    capacity = builder.select(
        builder.icmp_signed("==", kind, _WORD(bounds.BUFFER)),
        builder.sub(frame_length, builder.ashr(start, _WORD(3))),
        builder.select(builder.icmp_signed("==", frame, _WORD(0)), length, _WORD(0)),
    )
    length = builder.select(builder.icmp_signed("<", capacity, length), capacity, length)
    length = builder.select(builder.icmp_signed("<", length, _WORD(0)), _WORD(0), length)
    offset = builder.sext(builder.trunc(handle, ir.IntType(OFFSET_BITS)), _WORD)
    result = ir.ArrayType(_WORD, 3)(None)
    fields = builder.add(frame_start, start), builder.ashr(offset, _WORD(3)), length
    for i, field in enumerate(fields):
        result = builder.insert_value(result, field, i)
    builder.ret(result)


def _try_claim(builder: ir.IRBuilder, entry: ir.Value, value: ir.Value) -> ir.Value:
    """Atomically replace a zero with ``value``, and return whether that succeeded."""
    return builder.extract_value(builder.cmpxchg(entry, _WORD(0), value, "seq_cst"), 1)


@_define_subroutine(ir.VoidType(), "cold")
def _store_fault(
    builder: ir.IRBuilder, index: ir.Value, length: ir.Value, description: ir.Value
) -> None:
    with builder.if_then(_try_claim(builder, _get_entry(builder, "fault"), _WORD(1))):
        for column, value in enumerate((index, length, description), 1):
            builder.store_atomic(value, _get_entry(builder, "fault", None, column), "release", 8)
    builder.ret_void()


def check_index(
    context: Any, builder: ir.IRBuilder, operation: str, index: ir.Value, length: ir.Value
) -> ir.Value:
    """Record a fault unless ``0 <= index < length``, and return whether that holds."""
    is_valid = builder.icmp_unsigned("<", index, length)
    with builder.if_then(builder.not_(is_valid), likely=False):
        text = f"{operation} at {getattr(builder, 'source_location', 'an unknown line')}"
        description = builder.ptrtoint(context.insert_const_string(builder.module, text), _WORD)
        _store_fault(builder, index, length, description)
    return is_valid


def resolve_access(
    context: Any,
    builder: ir.IRBuilder,
    operation: str,
    handle: ir.Value,
    index: ir.Value,
    word_count: int = 1,
) -> ir.Value:
    """Return the address of ``word_count`` words at ``handle[index]``; on a fault, of a dummy."""
    fields = _resolve_handle(builder, handle)
    start, base_index, length = (builder.extract_value(fields, i) for i in range(3))
    index = builder.add(base_index, index)
    is_valid = check_index(context, builder, operation, index, length)
    if word_count > 1:
        last_index = builder.add(index, _WORD(word_count - 1))
        is_valid = builder.and_(
            is_valid, check_index(context, builder, operation, last_index, length)
        )
    dummy = _get_entry(builder, "discarded" if operation == "write" else "zeros")
    address = builder.add(start, builder.mul(index, _WORD(8)))
    return builder.select(is_valid, address, builder.ptrtoint(dummy, _WORD))


def check_callee(context: Any, builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    """Record a fault if a routine's address is null, and return whether it can be called."""
    return check_index(context, builder, "call of a null routine", _WORD(0), address)


def load_fault_flag(builder: ir.IRBuilder) -> ir.Value:
    """Return whether a fault is pending."""
    claimed = builder.load_atomic(_get_entry(builder, "fault"), "monotonic", 8)
    return builder.icmp_unsigned("!=", claimed, _WORD(0))


@_define_subroutine(_WORD)
def register_frame(builder: ir.IRBuilder, address: ir.Value, word_count: ir.Value) -> None:
    """Return a handle for memory. If the table is full it is null, and every access faults."""
    first_block, loop_block = builder.block, builder.append_basic_block()
    builder.branch(loop_block)
    builder.position_at_end(loop_block)
    frame = builder.phi(_WORD)
    frame.add_incoming(_WORD(1), first_block)
    with builder.if_then(_try_claim(builder, _get_entry(builder, "frames", frame, START), address)):
        builder.store(word_count, _get_entry(builder, "frames", frame, WORD_COUNT))
        builder.ret(builder.shl(frame, _WORD(OFFSET_BITS + REGION_BITS)))
    next_frame, exit_block = builder.add(frame, _WORD(1)), builder.append_basic_block()
    frame.add_incoming(next_frame, builder.block)
    has_next = builder.icmp_unsigned("<", next_frame, _WORD(1 << FRAME_BITS))
    builder.cbranch(has_next, loop_block, exit_block)
    builder.position_at_end(exit_block)
    builder.ret(_WORD(0))


@_define_subroutine(_WORD)
def unregister_frame(builder: ir.IRBuilder, handle: ir.Value) -> None:
    """Invalidate a handle from ``register_frame``, and return its address."""
    frame = _extract_field(builder, handle, OFFSET_BITS + REGION_BITS, FRAME_BITS)
    builder.store(_WORD(0), _get_entry(builder, "frames", frame, WORD_COUNT))
    start = _get_entry(builder, "frames", frame, START)
    builder.ret(builder.atomic_rmw("xchg", start, _WORD(0), "seq_cst"))
