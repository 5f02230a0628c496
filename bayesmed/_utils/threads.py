"""Run compiled code, which releases the GIL, in chunks on a thread pool."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

import numba

# Worker threads and worker processes set this to 1, which prevents nested parallelism.
THREAD_LIMIT: ContextVar[int] = ContextVar("cores", default=vars(numba.config)["NUMBA_NUM_THREADS"])

_MIN_COST_PER_THREAD = 100_000
_MAX_COST_PER_CHUNK = 20_000_000  # KeyboardInterrupt is handled only between chunks


def run_in_chunks(compute: Callable[[slice], object], item_count: int, item_cost: int) -> None:
    """Call ``compute`` on slices that partition ``range(item_count)``, possibly concurrently.

    Parameters
    ----------
    compute : callable
        Writes the results of one slice. Its return value is ignored.
    item_count : int
    item_cost : int
        The work for one item, as rows times quadrature states.
    """
    thread_count = max(min(THREAD_LIMIT.get(), item_count * item_cost // _MIN_COST_PER_THREAD), 1)
    size = max(min(-(-item_count // thread_count), _MAX_COST_PER_CHUNK // max(item_cost, 1)), 1)
    chunks = [slice(start, min(start + size, item_count)) for start in range(0, item_count, size)]
    if thread_count == 1 or len(chunks) == 1:
        for chunk in chunks:
            compute(chunk)
        return
    with ThreadPoolExecutor(thread_count, initializer=THREAD_LIMIT.set, initargs=(1,)) as pool:
        list(pool.map(compute, chunks))
