"""Ownership of addresses, validation at kernel entries, and the BLAS thread limit."""

import copy
import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from threading import Event, Thread

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import bayesmed as bm
from bayesmed._jit.arena import Arena
from bayesmed._jit.memory import Floats
from bayesmed._jit.records import Record
from bayesmed._utils.blas import limit_blas_threads
from bayesmed.inference.density import Density
from bayesmed.likelihood.observed import build_marginal_program


class Vector(Record):
    values: Floats


def test_table_keeps_referenced_arrays_alive():
    array = np.ones(3)
    reference = weakref.ref(array)
    table = Arena().store_records([Vector(values=Arena().store_floats(array))])
    del array
    gc.collect()
    assert reference() is not None
    del table
    assert reference() is None


@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.copy, copy.deepcopy])
def test_addresses_and_arenas_cannot_be_duplicated(duplicate):
    for value in (Arena(), Arena().store_floats([1.0])):
        with pytest.raises(TypeError, match="one process only"):
            duplicate(value)


def test_copied_density_packs_new_tables(model):
    density = Density.from_specification(model.spec)
    point = np.full(density.free_count, 0.1)
    expected = density(point).log_posterior
    duplicate = copy.deepcopy(density)
    assert duplicate.entry_point[1] != density.entry_point[1]
    assert duplicate.program.address != density.program.address
    assert duplicate(point).log_posterior == expected


def test_kernel_entry_points_validate_arrays(model):
    program, density = build_marginal_program(model.spec), Density.from_specification(model.spec)
    thetas, row_count = np.ones((2, program.theta_size)), program.row_count
    read_only = np.zeros((2, row_count))
    read_only.flags.writeable = False
    with pytest.raises(TypeError, match="thetas has dtype=float32"):
        program.evaluate_rows(thetas.astype(np.float32))
    for message, call_kernel in {
        "thetas has shape": lambda: program.evaluate_rows(thetas[:, 1:]),
        "row_outputs has shape": lambda: program.evaluate_rows(
            thetas, out=np.zeros((1, row_count))
        ),
        "C-contiguous": lambda: program.evaluate_rows(
            thetas, out=np.zeros((2, 2 * row_count))[:, ::2]
        ),
        "read-only": lambda: program.evaluate_rows(thetas, out=read_only),
        "row_weights has shape": lambda: program.compute_gradient(thetas, np.ones(row_count - 1)),
        "points has shape": lambda: density(np.zeros(density.free_count - 1)),
    }.items():
        with pytest.raises(ValueError, match=message):
            call_kernel()


def get_blas_thread_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture
def two_blas_threads():
    with threadpool_limits(limits=None):
        # threadpoolctl ignores other threads while the one that set a limit is alive.
        thread = Thread(target=threadpool_limits, args=(2, "blas"))
        thread.start()
        thread.join()
        yield


def test_overlapping_threads_restore_the_blas_thread_count(two_blas_threads):
    has_entered, may_exit = Event(), Event()

    def hold_limit():
        with limit_blas_threads():
            has_entered.set()
            may_exit.wait(timeout=60)

    with ThreadPoolExecutor(1) as pool:
        with limit_blas_threads():
            future = pool.submit(hold_limit)
            has_entered.wait(timeout=60)
        during = get_blas_thread_counts()
        may_exit.set()
        future.result()
        assert during == {1}
        assert get_blas_thread_counts() == {2}


def test_threaded_fits_restore_the_blas_thread_count(two_blas_threads):
    def fit_model(draws):
        model = bm.simulate("A.I", 100, random_seed=1).model()
        return model.fit(draws, method="laplace", random_seed=1, progressbar=False)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(fit_model, (50, 1000)))
        assert get_blas_thread_counts() == {2}
