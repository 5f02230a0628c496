"""The compiled callbacks through which nutpie evaluates the target."""

from bayesmed._jit.compiling import Routine
from bayesmed._jit.memory import (
    get_float_pointer,
    get_integer_pointer,
    has_bounds_fault,
    register_memory,
    unregister_memory,
)
from bayesmed._jit.records import get_record
from bayesmed.inference.target import TargetRecord, evaluate_target

_DIVERGENCE_STATUS = 4  # defined by nutpie


def _evaluate_log_density(
    size: int, raw_u: int, raw_grad_u: int, raw_out: int, raw_user_data: int
) -> int:
    """nutpie's ``logp`` callback. The user data is the address of a ``TargetRecord``."""
    u, grad_u = register_memory(raw_u, size), register_memory(raw_grad_u, size)
    out, user_data = register_memory(raw_out, 1), register_memory(raw_user_data, 1)
    target = get_record(TargetRecord, get_integer_pointer(user_data, 0)[0])
    is_finite = evaluate_target(
        target,
        size,
        get_float_pointer(u, 0),
        get_float_pointer(grad_u, 0),
        get_float_pointer(out, 0),
    )
    if has_bounds_fault():
        # On an error nutpie returns while other chains still run, and their faults would be raised
        # by an unrelated call. A standard normal lets every chain finish first.
        is_finite, get_float_pointer(out, 0)[0] = True, 0.0
        for i in range(size):
            get_float_pointer(grad_u, 0)[i] = -get_float_pointer(u, 0)[i]
            get_float_pointer(out, 0)[0] -= (
                0.5 * get_float_pointer(u, 0)[i] * get_float_pointer(u, 0)[i]
            )
    for address in (u, grad_u, out, user_data):
        unregister_memory(address)
    return 0 if is_finite else _DIVERGENCE_STATUS


def _copy_point(size: int, out_size: int, raw_u: int, raw_out: int, raw_user_data: int) -> int:
    """nutpie's ``expand`` callback, which stores each draw untransformed."""
    u, out = register_memory(raw_u, size), register_memory(raw_out, out_size)
    for i in range(out_size):
        get_float_pointer(out, 0)[i] = get_float_pointer(u, 0)[i]
    unregister_memory(u)
    unregister_memory(out)
    return 0


LOG_DENSITY_CALLBACK = Routine(_evaluate_log_density)
EXPAND_CALLBACK = Routine(_copy_point)
