"""Routines: lazy compilation, signatures, records, and pickling."""

import pickle
import subprocess
import sys

import cloudpickle
import numpy as np
import pytest
from numba import TypingError

from bayesmed._jit.arena import Arena
from bayesmed._jit.compiling import Routine
from bayesmed._jit.memory import NULL, Floats, Pointer
from bayesmed._jit.records import Record
from bayesmed.likelihood.kernel.interpreter import run_program

# Like a notebook cell, this has no source file.
CELL = """
from bayesmed._jit.compiling import Routine, helper
from bayesmed._jit.memory import Floats

@helper
def scale_value(x):
    return {factor} * x

@Routine
def scale_first(values: Floats):
    values[0] = scale_value(values[0])
"""


class Polynomial(Record):
    coefficients: Floats = NULL
    is_negated: bool = False
    x: float


@Routine
def evaluate_polynomials(table: Pointer[Polynomial], count: int, out: Floats):
    for i in range(count):
        record = table[i]
        if record.coefficients:
            value = record.coefficients[0] + record.coefficients[1:][0] * record.x
            out[i] = -value if record.is_negated else value


def run_python(code, stdin=b""):
    process = subprocess.run([sys.executable, "-c", code], input=stdin, capture_output=True)
    assert process.returncode == 0, process.stderr.decode()
    return process.stdout.decode().strip()


def define_routine(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return namespace["scale_first"]


def test_kernel_modules_import_no_compiler():
    code = """
import sys, bayesmed._jit.arena, bayesmed._jit.matrices, bayesmed.likelihood.kernel.interpreter
print([name for name in ("numba", "llvmlite", "scipy") if name in sys.modules])
"""
    assert run_python(code) == "[]"


@pytest.mark.parametrize("is_unpickled", [False, True])
def test_routine_reads_records_and_pointer_fields(is_unpickled):
    arena, out, routine = Arena(), np.zeros(3), evaluate_polynomials
    if is_unpickled:
        routine = pickle.loads(pickle.dumps(routine))
    line = arena.store_floats([1.0, 2.0])
    records = [
        Polynomial(coefficients=line, x=3.0),
        Polynomial(x=3.0),
        Polynomial(coefficients=line, is_negated=True, x=0.5),
    ]
    routine(arena.store_records(records), 3, arena.store_floats(out))
    assert out.tolist() == [7.0, 0.0, -2.0]


def test_unpickled_routine_reuses_the_compiled_code():
    address = run_program.address
    duplicate = pickle.loads(pickle.dumps(run_program))
    assert duplicate == run_program and duplicate.address == address


def test_redefined_routine_without_source_file_is_recompiled():
    values = np.ones(1)
    for factor in (2, 3):
        routine = define_routine(CELL.format(factor=factor))
        routine(Arena().store_floats(values))
        assert routine.source_hash is None
    assert values[0] == 6


@pytest.mark.parametrize("header", ["", "from __future__ import annotations"])
def test_routine_without_source_file_runs_in_another_process(header):
    code = """
import pickle, sys, numpy
from bayesmed._jit.arena import Arena
values = numpy.ones(1)
pickle.load(sys.stdin.buffer)(Arena().store_floats(values))
print(values[0])
"""
    routine = define_routine(header + CELL.format(factor=2))
    assert run_python(code, cloudpickle.dumps(routine)) == "2.0"


def test_unannotated_parameter_raises_type_error():
    with pytest.raises(TypeError, match="Annotate values of the routine"):
        Routine(lambda values: None)(0)


def test_strided_slice_raises_typing_error():
    def clear_item(values: Floats):
        values[::2][1] = 0.0

    with pytest.raises(TypingError):
        Routine(clear_item)(0)
