"""Run independent tasks serially, in local processes, or on a user's executor."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, as_completed
from contextvars import copy_context
from time import perf_counter

from bayesmed._utils.blas import limit_blas_threads
from bayesmed._utils.interrupts import CAN_DEFER_INTERRUPT
from bayesmed._utils.threads import THREAD_LIMIT
from bayesmed.errors import SpecificationError

# Minimum estimated seconds of remaining work, since each worker process spends seconds on imports.
_MIN_SECONDS_FOR_PROCESSES = 30.0

type _Arguments = tuple[object, ...]


def run_tasks[T](
    function: Callable[..., T], tasks: Sequence[_Arguments], executor: Executor | None
) -> Iterator[tuple[int, T]]:
    """Yield ``(index, function(*tasks[index]))`` in order of completion.

    Parameters
    ----------
    function : callable
        Must be picklable, as must the tasks and the results.
    tasks : sequence of tuple
        The positional arguments of each call.
    executor : Executor, Dask client or None
        If None, start serially, and switch to local processes if enough work remains.
    """
    if executor is not None:
        yield from _run_on_executor(function, tasks, executor)
        return
    durations: list[float] = []
    for index, task in enumerate(tasks):
        # The first duration includes imports and compilation, so time at least two tasks.
        if (
            index > 1
            and THREAD_LIMIT.get() > 1
            and min(durations) * (len(tasks) - index) > _MIN_SECONDS_FOR_PROCESSES
        ):
            yield from _run_in_processes(function, tasks, index)
            return
        start_time = perf_counter()
        result = _run_task(function, task, THREAD_LIMIT.get())
        durations.append(perf_counter() - start_time)
        yield index, result


def _run_single_threaded[T](
    index: int, function: Callable[..., T], arguments: _Arguments
) -> tuple[int, T]:
    return index, _run_task(function, arguments, thread_limit=1)


def _run_task[T](function: Callable[..., T], arguments: _Arguments, thread_limit: int) -> T:
    context = copy_context()
    context.run(THREAD_LIMIT.set, thread_limit)
    context.run(CAN_DEFER_INTERRUPT.set, False)
    with limit_blas_threads():
        return context.run(function, *arguments)


def _run_in_processes[T](
    function: Callable[..., T], tasks: Sequence[_Arguments], start_index: int
) -> Iterator[tuple[int, T]]:
    # Unlike multiprocessing's, these workers do not rerun a script that has no main guard.
    from joblib import Parallel, delayed

    calls = (
        delayed(_run_single_threaded)(i, function, tasks[i]) for i in range(start_index, len(tasks))
    )
    yield from Parallel(THREAD_LIMIT.get(), return_as="generator_unordered", max_nbytes=None)(calls)


def _run_on_executor[T](
    function: Callable[..., T], tasks: Sequence[_Arguments], executor: Executor
) -> Iterator[tuple[int, T]]:
    if not hasattr(executor, "submit"):
        raise SpecificationError(f"executor={executor!r} must be a concurrent.futures.Executor.")
    # A Dask client's futures are incompatible with concurrent.futures.as_completed.
    adapted = executor.get_executor() if hasattr(executor, "get_executor") else executor
    futures = [adapted.submit(_run_single_threaded, i, function, t) for i, t in enumerate(tasks)]
    try:
        for future in as_completed(futures):
            yield future.result()
    finally:
        for future in futures:
            future.cancel()
