"""A thread-safe limit on the thread count of BLAS libraries."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock

from threadpoolctl import LibController, ThreadpoolController


@cache
def _find_blas_libraries() -> list[LibController]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_thread_count(library: LibController, thread_count: int) -> None:
    library.set_num_threads(thread_count)
    # threadpoolctl ignores other threads' calls to OpenBLAS until this one releases control.
    if hasattr(library, "clear_controlling_thread"):
        library.clear_controlling_thread()


def _has_thread_local_limit(library: LibController) -> bool:
    return library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp"


class _BlasLimit:
    """A reference-counted limit of one thread for each BLAS library.

    If each caller saved and restored a process-wide count, a second thread would save the first's
    limit of 1 as the original value.
    """

    def __init__(self) -> None:
        self._lock, self._holder_count = Lock(), 0
        self._original_counts: dict[LibController, int] = {}

    def acquire_limit(self) -> dict[LibController, int]:
        """Apply the limit, and return the calling thread's counts for ``release``."""
        with self._lock:
            counts = {library: library.num_threads for library in _find_blas_libraries()}
            if self._holder_count == 0:
                self._original_counts = counts
            self._holder_count += 1
            for library in counts:
                _set_thread_count(library, 1)
            return counts

    def release_limit(self, counts: dict[LibController, int]) -> None:
        with self._lock:
            self._holder_count -= 1
            for library, count in counts.items():
                if library.num_threads != 1:  # the user has set another limit since
                    continue
                if _has_thread_local_limit(library):
                    _set_thread_count(library, count)
                elif self._holder_count == 0:
                    _set_thread_count(library, self._original_counts[library])


_BLAS_LIMIT = _BlasLimit()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, so that parallel chains do not oversubscribe the cores."""
    counts = _BLAS_LIMIT.acquire_limit()
    try:
        yield
    finally:
        _BLAS_LIMIT.release_limit(counts)
