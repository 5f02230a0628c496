"""With BAYESMED_BOUNDS_CHECK=1, an injected invalid index raises IndexError."""

import os
from dataclasses import replace

import numpy as np
import pytest

import bayesmed as bm
from bayesmed._jit import bounds
from bayesmed._jit.arena import Arena, get_address
from bayesmed._jit.compiling import Routine, helper
from bayesmed._jit.memory import (
    Floats,
    Pointer,
    allocate_words,
    call_routine,
    free_words,
    get_float_pointer,
)
from bayesmed._jit.records import Record
from bayesmed.inference.density import Density
from bayesmed.inference.density_kernel import DensityRecord
from bayesmed.inference.target import TargetRecord
from bayesmed.inference.transport_map import TransportMap, TransportRecord
from bayesmed.likelihood.kernel.records import CoefficientRecord, PatternRecord, SubmodelRecord
from bayesmed.likelihood.observed import build_marginal_program
from bayesmed.likelihood.submodel_packing import SubmodelPacker

pytestmark = pytest.mark.skipif(
    os.environ.get("BAYESMED_BOUNDS_CHECK") != "1", reason="requires BAYESMED_BOUNDS_CHECK=1"
)

CONSTANTS = np.arange(4.0)


class Pair(Record):
    first: int = 0
    second: float = 0.0


@helper
def copy_item(source, source_index, target, target_index):
    target[target_index] = source[source_index:][0]


@Routine
def copy_between_arrays(source: Floats, source_index: int, target: Floats, target_index: int):
    copy_item(source, source_index, target, target_index)


@Routine
def read_record(table: Pointer[Pair], index: int, out: Floats):
    out[0] = table[index].second


@Routine
def read_constant(index: int, out: Floats):
    out[0] = CONSTANTS[index]


@Routine
def write_scratch(size: int, offset: int, index: int, is_freed: bool):
    scratch = allocate_words(size)
    if is_freed:
        free_words(scratch)
    get_float_pointer(scratch, offset)[index] = 1.0
    if not is_freed:
        free_words(scratch)


@Routine
def call_address(address: int):
    call_routine(address, (0,))


@pytest.fixture(scope="module")
def continuous_model():
    return bm.simulate("C.III", 60, random_seed=1).model()


def inject_error(monkeypatch, dtype, field, increment):
    """Add ``increment`` to ``field`` in each record of ``dtype`` that is packed from now on."""
    store_array = Arena._store_array

    def store_corrupted_array(arena, values, array_dtype):
        if array_dtype is dtype:
            values = np.array(values, dtype)
            values[field] += increment
        return store_array(arena, values, array_dtype)

    monkeypatch.setattr(Arena, "_store_array", store_corrupted_array)


def evaluate_gradient(density):
    return density(np.full(density.free_count, 0.1), gradient=True)


@pytest.mark.parametrize("index", [-1, 4, 10**6, -(2**63)])
def test_out_of_range_write_raises_and_modifies_nothing(index):
    memory, source = np.zeros(12), Arena().store_floats([7.0])
    target = get_address("target", memory[4:8], (4,))
    with pytest.raises(IndexError, match=rf"write at test_bounds_check.py:\d+: index {index} .* 4"):
        copy_between_arrays(source, 0, target, index)
    assert not memory.any()
    copy_between_arrays(source, 0, target, 3)
    assert memory[7] == 7.0


@pytest.mark.parametrize("index", [-1, 4])
def test_out_of_range_read_raises(index):
    arena = Arena()
    out, table = arena.store_floats([0.0]), arena.store_records([Pair()] * 4)
    for routine, arguments in (
        (copy_between_arrays, lambda i: (arena.store_floats(CONSTANTS), i, out, 0)),
        (read_record, lambda i: (table, i, out)),
        (read_constant, lambda i: (i, out)),
    ):
        routine(*arguments(3))
        with pytest.raises(IndexError):
            routine(*arguments(index))


def test_null_raw_and_dangling_addresses_raise():
    out, dangling = Arena().store_floats([0.0]), int(Arena().store_floats([1.0]))
    for address in (0, 8, dangling):
        with pytest.raises(IndexError):
            copy_between_arrays(address, 0, out, 0)
    with pytest.raises(IndexError):
        copy_between_arrays(CONSTANTS.ctypes.data, 0, out, 0)
    with pytest.raises(IndexError, match="null routine"):
        call_address(0)
    with pytest.raises(IndexError):
        write_scratch(8, 0, 0, True)


def test_overrun_into_the_adjacent_scratch_buffer_raises():
    arena = Arena()
    first = arena.declare_buffers(0, 8, count=2)
    second = first + arena.get_buffer_stride(8)
    for offset in (first, second):
        write_scratch(16, offset, 7, False)
    for size, offset, index in ((16, first, 8), (16, second, -1), (12, second, 4), (16, 0, 16)):
        with pytest.raises(IndexError):
            write_scratch(size, offset, index, False)


@pytest.mark.parametrize(
    ("dtype", "field", "increment", "source_file"),
    [
        (CoefficientRecord.dtype, "index", 1000, r"predictors\.py"),
        (PatternRecord.dtype, "axis_count", 1, r"interpreter\.py"),
        (SubmodelRecord.dtype, "grad", 10**6, r"flexible\.py"),
        (DensityRecord.dtype, "nonzero_count", 1, r"density_kernel\.py"),
    ],
    ids=["likelihood", "record table", "family", "posterior"],
)
def test_invalid_record_raises(monkeypatch, continuous_model, dtype, field, increment, source_file):
    evaluate_gradient(Density.from_specification(continuous_model.spec))
    inject_error(monkeypatch, dtype, field, increment)
    with pytest.raises(IndexError, match=source_file):
        evaluate_gradient(Density.from_specification(continuous_model.spec))


def test_undersized_scratch_buffers_raise(monkeypatch, continuous_model):
    reserve = SubmodelPacker.reserve_buffer
    monkeypatch.setattr(
        SubmodelPacker,
        "reserve_buffer",
        lambda self, size, *rest: reserve(self, max(size - 1, 0), *rest),
    )
    program = build_marginal_program(continuous_model.spec)
    with pytest.raises(IndexError):
        program.evaluate_rows(np.ones((1, program.theta_size)))


def test_invalid_transport_map_raises(monkeypatch, continuous_model):
    density = Density.from_specification(continuous_model.spec)
    axes, curves = np.eye(density.free_count), np.zeros((2, density.free_count + 1))
    transport_map = TransportMap(
        axes[0], 0 * axes[0], axes[1:2], axes[1:2], np.arange(2.0), curves, curves
    )
    evaluate_gradient(replace(density, transport_maps=(transport_map,)))
    inject_error(monkeypatch, TransportRecord.dtype, "rank", 1)
    with pytest.raises(IndexError, match=r"transport_map\.py"):
        evaluate_gradient(replace(density, transport_maps=(transport_map,)))


def test_sampler_fault_raises_and_leaks_no_frame(monkeypatch, continuous_model):
    with monkeypatch.context() as patch:
        inject_error(patch, TargetRecord.dtype, "covariance_factor", 8)
        with pytest.raises(IndexError, match=r"matrices\.py"):
            continuous_model.fit(50, random_seed=1, progressbar=False)
    assert continuous_model.fit(50, random_seed=1, progressbar=False).method == "hmc"
    assert not bounds.TABLES["frames"].any()


@pytest.mark.filterwarnings("ignore:Numba will use object mode")
def test_pymc_model_fault_raises(monkeypatch, continuous_model):
    pymc_model = continuous_model.to_pymc()
    inject_error(monkeypatch, CoefficientRecord.dtype, "index", 1000)
    with pytest.raises(IndexError):
        pymc_model.compile_logp()(pymc_model.initial_point())
